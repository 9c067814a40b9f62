"""Give a robot of a running fleet a fault, or clear its faults."""

import argparse

from marl_bringup.live.daemon_client import run_command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("robot", metavar="ROBOT", help="its name, such as food0")
    parser.add_argument(
        "kind",
        metavar="KIND",
        help="zero, broken, silence, freeze, noise, bias, motor or remove, with =SIZE if wanted; "
        "clear ends the robot's faults",
    )


def run(options: argparse.Namespace) -> None:
    from marl_core.config.faults import parse_request

    robot = options.robot.strip("/")
    parse_request(f"{robot}:{options.kind}")  # rejects an invalid kind before discovery
    faults = run_command("fault", robot=robot, what=options.kind)
    print(f"{robot}: {', '.join(f.partition(':')[2] for f in faults) or 'no fault'}")
