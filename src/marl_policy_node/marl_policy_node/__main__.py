"""`python -m marl_policy_node` and `ros2 run marl_policy_node policy_node`."""

import sys

import rclpy

from marl_core.fleet.process import run_node
from marl_policy_node.executor import NodeExecutor
from marl_policy_node.node import PolicyNode


def main() -> int:
    return run_node(rclpy, lambda: NodeExecutor([PolicyNode()]))


if __name__ == "__main__":
    sys.exit(main())
