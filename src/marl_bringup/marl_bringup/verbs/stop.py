"""Set an emergency stop on every robot, and on those that join later."""

import argparse

from marl_bringup.live.daemon_client import run_command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--release", action="store_true", help="end it; the robots stay disarmed until `marl arm`"
    )


def run(options: argparse.Namespace) -> None:
    print(run_command("release" if options.release else "stop"))
