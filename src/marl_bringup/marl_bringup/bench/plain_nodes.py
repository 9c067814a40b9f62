"""The baseline for lockstep: ordinary rclpy nodes with a callback a message, and nothing else.

There is no physics and no policy. A node answers once it has every robot's odometry of a tick.
"""

import sys
import time
from functools import partial
from pathlib import Path

import rclpy
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from marl_core.fleet.parameters import declare
from marl_core.fleet.process import run_node
from marl_core.schema import Section
from marl_core.signals import StopRequest

WARM_TICKS = 10
REPEAT_SECONDS = 2.0


class PlainSettings(Section):
    robots: int
    ticks: int
    result: str  # the file in which the hub writes its ticks a second


class PlainNode(Node):
    """The hub if it has no namespace, and otherwise a robot. A stamp's seconds count the ticks."""

    def __init__(self) -> None:
        super().__init__("plain")
        self._settings = declare(self, PlainSettings, ParameterDescriptor)
        names = [f"/robot{number}" for number in range(self._settings.robots)]
        self._is_hub = self.get_namespace() == "/"
        self._heard = dict.fromkeys(names, -1)
        kind, topic = (TwistStamped, "cmd_vel") if self._is_hub else (Odometry, "odom")
        for name in names:
            self.create_subscription(kind, f"{name}/{topic}", partial(self._hear, name), 10)
        if self._is_hub:
            self._out = [self.create_publisher(Odometry, f"{name}/odom", 10) for name in names]
        else:
            self._out = [self.create_publisher(TwistStamped, "cmd_vel", 10)]

    def _hear(self, name: str, message: Odometry | TwistStamped) -> None:
        tick = self._heard[name] = message.header.stamp.sec
        if not self._is_hub and min(self._heard.values()) == tick:
            self._out[0].publish(TwistStamped(header=message.header))
            self._heard = dict.fromkeys(self._heard, -1)

    def run(self, stop: StopRequest) -> None:
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        if self._is_hub:
            self._lead(executor, stop)
        while not stop:
            executor.spin_once(0.1)

    def _lead(self, executor: SingleThreadedExecutor, stop: StopRequest) -> None:
        message, started = Odometry(), 0.0
        for tick in range(WARM_TICKS + self._settings.ticks):
            started = time.monotonic() if tick == WARM_TICKS else started
            message.header.stamp.sec, due = tick, 0.0
            while min(self._heard.values()) < tick and not stop:
                if time.monotonic() > due:
                    due = time.monotonic() + REPEAT_SECONDS
                    for publisher in self._out:
                        publisher.publish(message)
                executor.spin_once(0.1)
        rate = self._settings.ticks / (time.monotonic() - started)
        Path(self._settings.result).write_text(f"{rate}\n")


if __name__ == "__main__":
    sys.exit(run_node(rclpy, PlainNode))
