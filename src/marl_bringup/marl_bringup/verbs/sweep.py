"""Train and score a grid of settings and seeds, and report on it. Run it again to resume."""

import argparse
from pathlib import Path

from marl_bringup.extras import require_extras
from marl_bringup.verbs.evaluate import DEFAULT_EPISODES
from marl_bringup.verbs.options import add_pool_options, add_scenario, pool, whole_number
from marl_bringup.verbs.reproduce import show_report
from marl_bringup.verbs.train import is_builtin_scenario


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scenario(parser)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="a new directory, or an earlier sweep's",
    )
    parser.add_argument(
        "--seeds", type=whole_number(1), default=3, metavar="N", help="0 to N-1 (default: 3)"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=V1,V2",
        help="a dotted scenario key and its YAML values, as in link.loss=0,0.3; may be repeated",
    )
    for option in ("--algo", "--arch"):
        parser.add_argument(
            option,
            action="extend",
            type=lambda text: text.split(","),
            metavar="A,B",
            help="values as in `marl train` (default: the scenario's)",
        )
    parser.add_argument(
        "--steps",
        type=whole_number(1),
        metavar="N",
        help="robot decisions in each training (default: the scenario's)",
    )
    scores = parser.add_argument_group("the final scores")
    scores.add_argument(
        "--backend", choices=["fast", "pybullet"], default="fast", help="default: fast"
    )
    scores.add_argument("--episodes", type=whole_number(1, 10**6), metavar="K", help="default: 200")
    add_pool_options(parser)


def run(options: argparse.Namespace) -> None:
    require_extras("train", *["sim"] * (options.backend == "pybullet"))
    from marl_bringup.shipped import find_scenario

    path, where = find_scenario(options.scenario), pool(options)
    from marl_core.dynamics.fast import FastPhysics
    from trainer.experiments.sweep.grid import make_grid
    from trainer.experiments.sweep.run import sweep
    from trainer.experiments.sweep.scoring import Scoring

    methods = {key: values for key in ("algo", "arch") if (values := getattr(options, key))}
    grid = make_grid(
        path, options.seeds, options.set, methods, options.steps, is_builtin_scenario(path)
    )
    episodes = options.episodes or DEFAULT_EPISODES[options.backend]
    if options.backend == "fast":
        scoring = Scoring("fast", FastPhysics, episodes)
    else:
        from sim_bridge.world import BulletPhysics

        scoring = Scoring("pybullet", BulletPhysics, episodes)
    sweep(grid, scoring, options.out, where, show_report)
