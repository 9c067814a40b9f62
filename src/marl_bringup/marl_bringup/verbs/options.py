"""Options that several verbs and the launch files share."""

import argparse
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, override

from marl_bringup.extras import require_extras
from marl_bringup.view.address import DEFAULT_PORT
from marl_core.errors import InputError

if TYPE_CHECKING:
    from trainer.experiments.work import Pool

MAX_INTEGER = 2**63 - 1  # the most that a ROS parameter holds
INPUT_SUFFIXES = {".onnx", ".pt", ".yaml", ".yml", ".py", ".urdf", ".mcap", ".db3", ".zstd"}


class StoreOnce(argparse.Action):
    """Rejects a second, different value, where argparse would drop the first."""

    @override
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        if (previous := getattr(namespace, self.dest)) not in (None, values):
            raise argparse.ArgumentError(self, f"takes one value, not {previous} and {values}")
        setattr(namespace, self.dest, values)


def whole_number(lowest: int, highest: int = MAX_INTEGER) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not lowest <= int(text) <= highest:
            raise argparse.ArgumentTypeError(f"{text} is not from {lowest} to {highest:,}")
        return int(text)

    return integer


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not above zero")
    return float(text)


def output_file(text: str) -> Path:
    """Checked now, so that a long run does not end with nowhere to write."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a file in an existing directory")
    if path.is_file() and (suffix := path.resolve().suffix.lower()) in INPUT_SUFFIXES:
        raise argparse.ArgumentTypeError(f"{text} would overwrite an input file ({suffix})")
    return path


def require_distinct_outputs(options: argparse.Namespace, inputs: Iterable[Path]) -> None:
    """Raise InputError if an output option names one of `inputs`, or another option's output."""
    descriptions = {path: f"the input file {path}" for path in inputs if path.is_file()}
    for name in ("record", "json", "gif"):
        if output := getattr(options, name, None):
            for path, description in descriptions.items():
                if _is_same_file(output, path):
                    raise InputError(f"--{name} {output} would overwrite {description}")
            descriptions[output] = f"the output of --{name}"


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)  # also detects a hard link
    return os.path.realpath(first) == os.path.realpath(second)


def add_scenario(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", help="a shipped name, or a YAML file")


def add_job_options(parser: argparse.ArgumentParser, episodes_help: str) -> None:
    add_scenario(parser)
    parser.add_argument(
        "--robots", type=int, metavar="N", help="resize the teams, at constant density"
    )
    parser.add_argument(
        "--policy",
        action="append",
        default=[],
        metavar="P",
        help="an ONNX file, a training folder, 'scripted' or 'random'; TEAM=P sets one team, "
        "and may be repeated (default: the shipped policy)",
    )
    parser.add_argument("--seed", type=whole_number(0), default=0, metavar="S", help="default: 0")
    parser.add_argument("--episodes", type=whole_number(1, 10**7), metavar="K", help=episodes_help)
    parser.add_argument(
        "--fault",
        action="append",
        default=[],
        metavar="F",
        help="ROBOT:KIND (from 1 s on) or ROBOT:KIND[=SIZE]@START-END; may be repeated",
    )
    parser.add_argument(
        "--no-guard", action="store_true", help="let stale and impossible odometry reach the policy"
    )
    parser.add_argument(
        "--safety", action="store_true", help="filter commands, as on real robots by default"
    )
    link = parser.add_argument_group("the link between robots (default: the scenario's)")
    link.add_argument("--delay", type=float, metavar="SECONDS")
    link.add_argument("--loss", type=float, metavar="SHARE", help="of messages, from 0 to 1")
    link.add_argument("--burst", type=float, metavar="SECONDS", help="that are lost together")


def add_run_options(parser: "argparse._ActionsContainer") -> None:
    """Those that only a fleet of ROS nodes has."""
    parser.add_argument(
        "--record", type=Path, metavar="DIR", help="write a rosbag2 into this new folder"
    )
    parser.add_argument(
        "--processes",
        type=whole_number(1),
        metavar="N",
        help="that the policy nodes share (default: one each up to 16 robots, then one a core)",
    )


def add_robots(parser: "argparse._ActionsContainer", default: str) -> None:
    parser.add_argument(
        "--robot",
        action="append",
        default=[],
        metavar="NAME",
        help=f"may be repeated (default: {default})",
    )


def add_fleet_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fleet", metavar="FLEET", help="a shipped name, or a YAML file")
    add_robots(parser, "the file's only robot; `all` is every one")
    parser.add_argument(
        "--policy", action=StoreOnce, metavar="FILE", help="in place of the fleet file's"
    )
    parser.add_argument(
        "--state-dir",
        metavar="DIR",
        help="keeps swaps and stops over a restart (default: ~/.local/state/marl-fleet/FLEET)",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", type=output_file, metavar="FILE", help="write the scores here too"
    )


def add_port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port",
        type=whole_number(0, 65535),
        default=DEFAULT_PORT,
        metavar="N",
        help=f"of the page, on 127.0.0.1; 0 takes any free one (default: {DEFAULT_PORT})",
    )


def add_pool_options(parser: argparse.ArgumentParser) -> None:
    where = parser.add_argument_group("where the jobs run")
    where.add_argument(
        "--jobs", type=whole_number(1, 1024), metavar="N", help="at once (default: one a core)"
    )
    where.add_argument(
        "--ray",
        metavar="ADDRESS",
        help="a running Ray cluster: HOST:PORT, or ray://HOST:PORT (default: this machine)",
    )
    where.add_argument(
        "--device", choices=["cpu", "cuda"], default="cpu", help="for training (default: cpu)"
    )


def pool(options: argparse.Namespace) -> "Pool":
    """What the options of `add_pool_options` ask for. Raises InputError."""
    from trainer.experiments.work import Pool

    chosen = Pool(options.jobs, options.ray, options.device)
    if chosen.ray:
        require_extras("ray")
    elif chosen.device == "cuda":
        import torch

        if not torch.cuda.device_count():  # `is_available` would spoil CUDA for forked jobs
            raise InputError("--device cuda: torch finds no GPU on this machine")
    return chosen
