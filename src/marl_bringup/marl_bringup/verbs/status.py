"""Show each running robot's policy, neighbours, data age, latency and faults."""

import argparse
import json

from marl_bringup.live.daemon_client import run_command
from marl_bringup.live.text import printable, reject_duplicate_nodes, tabulated
from marl_core.errors import RunError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, by robot")


def run(options: argparse.Namespace) -> None:
    robots, duplicate_nodes, policy_conflicts = run_command("status")
    print(json.dumps(robots, indent=2) if options.json else tabulated(robots), flush=True)
    reject_duplicate_nodes(duplicate_nodes)
    if policy_conflicts:
        raise RunError(policy_conflicts)
    if silent := [name for name, status in robots.items() if status is None]:
        raise RunError(f"no answer from {printable(', '.join(silent))}")
