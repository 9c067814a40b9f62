"""Policy nodes and watchdogs for real robots: no simulator, the wall clock, and disarmed."""

import runpy
from pathlib import Path

from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    shared = runpy.run_path(str(Path(__file__).with_name("fleet_description.py")))
    return shared["describe_robots"]()
