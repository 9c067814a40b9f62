"""`python -m sim_bridge` and `ros2 run sim_bridge sim_node`."""

import sys

import rclpy

from marl_core.fleet.process import run_node
from sim_bridge.node import SimNode


def main() -> int:
    return run_node(rclpy, SimNode)


if __name__ == "__main__":
    sys.exit(main())
