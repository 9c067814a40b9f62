"""Let the robots of a running fleet command their bases, or with --off stop them doing so."""

import argparse

from marl_bringup.live.daemon_client import run_command
from marl_bringup.verbs.options import add_robots


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_robots(parser, "all")
    parser.add_argument("--off", action="store_true", help="disarm: stop, then send no commands")


def run(options: argparse.Namespace) -> None:
    named = [name.strip("/") for name in options.robot]
    print(run_command("arm", armed=not options.off, named=named))
