"""Tag in PyBullet, with one policy node for each robot."""

import runpy
from pathlib import Path

from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    shared = runpy.run_path(str(Path(__file__).with_name("fleet_description.py")))
    return shared["describe_fleet"]("tag")
