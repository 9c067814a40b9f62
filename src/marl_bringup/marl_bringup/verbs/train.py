"""Train a policy on the fast backend, and export it."""

import argparse
from pathlib import Path

from marl_bringup.extras import require_extras
from marl_bringup.verbs.options import add_scenario, positive_number, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scenario(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new directory")
    parser.add_argument("--algo", choices=["poca", "iaac"], help="default: the scenario's")
    parser.add_argument(
        "--arch",
        help="attention; cnn or mlp, which need poca; separate, an actor for each robot, which "
        "needs iaac; or your own network, as FILE.py or an entry point (default: the scenario's)",
    )
    parser.add_argument(
        "--critic",
        choices=["attention", "uniform"],
        help="with iaac, learn the weights on teammates or fix them (default: the scenario's)",
    )
    parser.add_argument("--seed", type=whole_number(0), metavar="S", help="default: 0")
    parser.add_argument(
        "--steps",
        type=whole_number(1),
        metavar="N",
        help="robot decisions (default: the scenario's)",
    )
    parser.add_argument("--minutes", type=positive_number, metavar="M", help="train for this long")
    parser.add_argument("--resume", action="store_true", help="resume from the checkpoint in DIR")
    parser.add_argument(
        "--init", type=Path, metavar="DIR", help="start from this earlier run's weights"
    )
    parser.add_argument(
        "--opponent",
        metavar="P",
        help="a frozen side to train against: FILE, ROLE=FILE or ROLE=scripted",
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="default: cpu")


def is_builtin_scenario(path: Path) -> bool:
    from marl_bringup.shipped import SCENARIOS

    return path.resolve() == (SCENARIOS / path.name).resolve()


def run(options: argparse.Namespace) -> None:
    from marl_bringup.report import describe_policy
    from marl_bringup.shipped import find_scenario
    from marl_core.config.training import validate_architecture
    from marl_core.control.policy_file import Policy
    from marl_core.scenario_file import load_scenario

    path = find_scenario(options.scenario)
    scenario = load_scenario(path)
    if options.arch is not None:
        validate_architecture(options.arch, "--arch")
    require_extras("train")
    from trainer.method import Method
    from trainer.run import train

    method = Method(options.algo, options.arch, options.critic)
    keys = ("seed", "steps", "minutes", "resume", "init", "opponent", "device")
    given = {key: getattr(options, key) for key in keys}
    given["is_builtin"] = is_builtin_scenario(path)
    for policy in train(scenario, path.stem, options.out, method=method, **given):
        print(describe_policy(Policy.load(policy)))
