"""The fleet plan for a launch file, which runs in ROS's own interpreter without our dependencies.

Prints the plan as one line of JSON. Until standard input closes, it then holds the ROS domain and
kills a simulator that hangs. Finally it ends any node that outlives `ros2 launch`.
"""

import argparse
import json
import os
import select
import signal
import sys
import tempfile
import uuid
from dataclasses import asdict
from pathlib import Path

from marl_bringup.cli import report_errors
from marl_bringup.domains import claim_current_domain
from marl_bringup.job import Job
from marl_bringup.plan import NodePlan, OutputOptions, plan_fleet
from marl_bringup.processes import create_node_environment
from marl_bringup.progress import Progress
from marl_bringup.reaper import reap_nodes, signal_nodes
from marl_bringup.robot_plan import plan_robots
from marl_bringup.verbs.options import add_fleet_options, add_job_options, add_port, add_run_options
from marl_bringup.view.layout import rviz_command

POLL_SECONDS = 1.0
MAX_REPORT_BYTES = 2**20


def _parse_boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"{text!r} is not true or false")
    return text.lower() == "true"


def serve_plan() -> None:
    """The first argument is `sim` or `robot`. Only a simulated fleet has its domain to itself."""
    parser = argparse.ArgumentParser(
        prog="launch arguments", usage=argparse.SUPPRESS, conflict_handler="resolve"
    )
    kind, *arguments = sys.argv[1:]
    fleet_id = uuid.uuid4().hex
    try:
        (_serve_robots if kind == "robot" else _serve_simulation)(parser, arguments, fleet_id)
    finally:
        reap_nodes(fleet_id)


def _serve_robots(parser: argparse.ArgumentParser, arguments: list[str], fleet_id: str) -> None:
    add_fleet_options(parser)
    options = parser.parse_args(arguments)
    plan = plan_robots(options.fleet, options.robot, options.policy, options.state_dir)
    _print_plan(plan, [], fleet_id)
    sys.stdin.read()


def _serve_simulation(parser: argparse.ArgumentParser, arguments: list[str], fleet_id: str) -> None:
    add_job_options(parser, episodes_help="default: until stopped")
    add_port(parser)
    add_run_options(parser)
    # Here they take a value.
    for switch in ("--lockstep", "--no-guard", "--safety", "--view", "--rviz"):
        parser.add_argument(switch, type=_parse_boolean, default=False)
    options = parser.parse_args(arguments)
    programs = [rviz_command()] if options.rviz else []
    outputs = OutputOptions(
        options.port if options.view else None, markers=options.rviz, record=options.record
    )
    job = Job.from_options(options, default_episodes=0)
    with tempfile.NamedTemporaryFile("w+", prefix="marl-") as report:
        plan = plan_fleet(job, options.lockstep, Path(report.name), outputs, options.processes)
        with claim_current_domain():
            _print_plan(plan, programs, fleet_id)
            progress = Progress(report.file, len(job.scenario.robots))
            while not select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
                list(progress.read_events())
                if report.tell() > MAX_REPORT_BYTES:
                    report.seek(0)
                    report.truncate()
                stall = progress.describe_stall()
                if stall and signal_nodes(f"{fleet_id}/{plan[0].label}/", signal.SIGKILL):
                    print(stall, file=sys.stderr, flush=True)


def _print_plan(plan: list[NodePlan], programs: list[list[str]], fleet_id: str) -> None:
    def describe_process(label: str, **fields: object) -> dict[str, object]:
        # On SIGTERM, `ros2 launch` exits and stops no node.
        return {**fields, "environment": create_node_environment(fleet_id, label, os.getppid())}

    nodes = [describe_process(node.label) | asdict(node) for node in plan]
    others = [describe_process(command[0], command=command) for command in programs]
    print(json.dumps({"nodes": nodes, "programs": others}), flush=True)


if __name__ == "__main__":
    sys.exit(report_errors(serve_plan))
