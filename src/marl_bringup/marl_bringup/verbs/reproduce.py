"""Run an experiment, and write its tables and plots. Run it again to resume."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from marl_bringup.extras import require_extras
from marl_bringup.verbs.options import add_pool_options, pool, whole_number
from marl_core.errors import InputError

if TYPE_CHECKING:
    from marl_core.env.statistics import Estimate

TRAININGS = ("with-faults", "without-faults")
THESIS = {
    "spread": "Dailey's Tables 5.1 and 5.2: attention, CNN and MLP on Spread",
    "tag": "Dailey's Tables 6.1 to 6.3: self-play, and then three kinds of evader",
    "forgetting": "Dailey's Tables 6.4 and 6.5: obstacles that come and go in training",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = parser.add_subparsers(dest="name", required=True, metavar="NAME")
    for name, text in THESIS.items():
        _add_experiment(names, name, text, _thesis, folder="thesis")
    _add_experiment(names, "rescue", "Huang and Liu's tables and figures", _rescue)
    robustness = _add_experiment(
        names, "robustness", "the rescue rate against faults, loss and delay", _robustness
    )
    robustness.add_argument(
        "--backend", choices=["fast", "pybullet", "ros"], default="fast", help="default: fast"
    )
    robustness.add_argument(
        "--episodes",
        type=whole_number(2, 10**6),
        metavar="K",
        help="for each case (default: 100 on fast, 5 on pybullet, 3 on ros)",
    )
    for training in TRAININGS:
        robustness.add_argument(
            f"--{training}",
            dest=training,
            metavar="P",
            help="a policy file or training folder, to use in place of that training",
        )


def _add_experiment(
    names: "argparse._SubParsersAction[argparse.ArgumentParser]",
    name: str,
    text: str,
    work: object,
    folder: str | None = None,
) -> argparse.ArgumentParser:
    parser = names.add_parser(name, help=text, description=text)
    folder = folder or name
    parser.set_defaults(work=work, folder=folder)
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help=f"default: runs/{folder}, or runs/{folder}-quick"
    )
    parser.add_argument("--quick", action="store_true", help="a trial, too small to mean anything")
    add_pool_options(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    require_extras("train")
    out = options.out or Path("runs", options.folder + "-quick" * options.quick)
    show_report(options.work(options, out))


def show_report(report: Path) -> None:
    print(f"{report.read_text(encoding='utf-8')}\nThis is {report}")


def _thesis(options: argparse.Namespace, out: Path) -> Path:
    require_extras("sim")
    from marl_bringup.shipped import find_scenario
    from marl_core.scenario_file import load_scenario
    from sim_bridge.world import BulletPhysics
    from trainer.experiments.thesis.design import QUICK, Design
    from trainer.experiments.thesis.run import reproduce

    paper = load_scenario(
        find_scenario("spread_paper" if options.name == "spread" else "tag_paper")
    )
    design = QUICK if options.quick else Design()
    return reproduce(options.name, paper, BulletPhysics, out, design, pool(options))


def _rescue(options: argparse.Namespace, out: Path) -> Path:
    from marl_bringup.shipped import find_scenario
    from marl_core.dynamics.fast import FastPhysics
    from marl_core.scenario_file import load_scenario
    from trainer.experiments.rescue.design import QUICK, Design
    from trainer.experiments.rescue.run import reproduce

    paper = load_scenario(find_scenario("rescue_paper"))
    return reproduce(paper, FastPhysics, out, QUICK if options.quick else Design(), pool(options))


def _robustness(options: argparse.Namespace, out: Path) -> Path:
    backend = options.backend
    require_extras("sim", *["ros"] * (backend == "ros"))
    from marl_bringup.job import Job
    from marl_bringup.shipped import find_scenario
    from marl_core.control.policy_options import RANDOM, SCRIPTED
    from marl_core.scenario_file import load_scenario

    ready = {}
    for training in TRAININGS:
        if (source := getattr(options, training)) is not None:
            files = set(Job.create("rescue", policies=[source]).policies.values())
            if len(files) > 1 or files & {RANDOM, SCRIPTED}:
                raise InputError(f"--{training} {source}: give one policy file for every role")
            (ready[training],) = files
            Job.create("rescue", robots=8, policies=[ready[training]])  # one sweep grows the team

    from trainer.experiments.robustness.design import DESIGNS, QUICK
    from trainer.experiments.robustness.run import reproduce

    score = partial(_score, backend)
    design = (QUICK if options.quick else DESIGNS)[backend]
    design = replace(design, episodes=options.episodes or design.episodes)
    rescue = load_scenario(find_scenario("rescue"))
    return reproduce(rescue, backend, score, out, design, ready, options.quick, pool(options))


def _score(backend: str, scenario: Path, policy: str, episodes: int) -> dict[str, "Estimate"]:
    from marl_bringup.evaluation import evaluate
    from marl_bringup.job import Job
    from marl_core.control.policy_options import SCRIPTED

    job = Job.create(str(scenario), policies=[policy], episodes=episodes)
    central = policy == SCRIPTED and backend == "ros"
    return evaluate(job, "pybullet" if central else backend).metrics
