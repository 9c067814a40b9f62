"""Send a policy to a running fleet. No robot changes unless all of them are ready."""

import argparse

from marl_bringup.live.daemon_client import run_command
from marl_bringup.verbs.options import add_robots
from marl_core.files import read_policy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("file", nargs="?", metavar="FILE", help="an ONNX policy file")
    what.add_argument("--rollback", action="store_true", help="undo the latest swap")
    who = parser.add_mutually_exclusive_group()
    add_robots(who, "all whose role the file acts for")
    who.add_argument(
        "--skip", action="append", default=[], metavar="NAME", help="leave out; may be repeated"
    )


def run(options: argparse.Namespace) -> None:
    content = b"" if options.rollback else read_policy(options.file)
    named, skipped = ([name.strip("/") for name in each] for each in (options.robot, options.skip))
    print(run_command("swap", content=content, file=options.file, named=named, skipped=skipped))
