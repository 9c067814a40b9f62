"""Measure speed beside the peers. It takes half an hour, and wants a quiet machine."""

import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

from marl_bringup.extras import require_extras
from marl_bringup.verbs.options import add_json
from marl_core.errors import InputError, unknown

# Each row is a function of that name, in this module of `marl_bringup.bench`.
ROWS = {
    **dict.fromkeys(("sprint", "best", "thesis"), "learning"),
    **dict.fromkeys(("fast", "pettingzoo", "pybullet"), "steps"),
    **dict.fromkeys(("lockstep", "processes", "latency", "memory"), "fleets"),
    "scale": "scale",
    "commands": "commands",
}
EXTRAS = {"learning": ["train"], "fleets": ["ros", "bags"], "commands": ["ros", "bags", "view"]}
ONLY_BY_NAME = ("memory",)  # it takes half an hour more
NEVER_QUICK = ("sprint", "best", "thesis", "fast")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (default: all but memory)"
    )
    parser.add_argument("--quick", action="store_true", help="a trial, too small to mean anything")
    parser.add_argument(
        "--peers",
        type=Path,
        metavar="DIR",
        help="where `fast` installs VMAS and JaxMARL (default: ~/.cache/marl-fleet/peers)",
    )
    add_json(parser)


def run(options: argparse.Namespace) -> None:
    left_out = ONLY_BY_NAME + NEVER_QUICK * options.quick
    rows = list(dict.fromkeys(options.rows)) or [row for row in ROWS if row not in left_out]
    for row in rows:
        if row not in ROWS:
            raise unknown("row", row, ROWS)
        if options.quick and row in NEVER_QUICK:
            raise InputError(f"--quick: {row} has no quick form")
        require_extras("sim", "bench", *EXTRAS.get(ROWS[row], []))
    from marl_bringup.bench.figures import Setting
    from marl_bringup.report import write_json

    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "marl-fleet/peers")
    peers, results = (options.peers or cache).expanduser().absolute(), {}
    for row in rows:
        print(row, flush=True)
        measure = getattr(import_module(f"marl_bringup.bench.{ROWS[row]}"), row)
        with tempfile.TemporaryDirectory(prefix="marl-bench-") as directory:
            figures = list(measure(Setting(Path(directory), peers, options.quick)))
        print(*(f"  {figure}" for figure in figures), sep="\n", flush=True)
        results[row] = [figure.as_data() for figure in figures]
        write_json(options.json, results)
