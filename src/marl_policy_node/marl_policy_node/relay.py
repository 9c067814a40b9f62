"""The fault relay: passes a real robot's `odom_raw` on as `odom`, with sensor faults applied."""

import sys
import time
from typing import Any

import numpy as np
import rclpy
from nav_msgs.msg import Odometry
from pydantic import Field
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_msgs.msg import String

from marl_core.config.faults import SENSOR_KINDS, parse_fault, split_faults
from marl_core.draws import Draws
from marl_core.fleet.cdr import SECOND
from marl_core.fleet.fault_server import FaultRequestServer
from marl_core.fleet.odometry import OdometrySensors
from marl_core.fleet.parameters import declare, robot_name
from marl_core.fleet.process import run_node
from marl_core.perception.fault_schedule import FaultSchedule
from marl_core.schema import Section
from marl_core.signals import StopRequest
from marl_policy_node.inputs.subscriptions import ANY_PUBLISHER, LATCHED

SCHEDULE_RATE = 1000  # ticks a second: odometry comes at any rate
IDLE_WAIT = 0.1


class RelaySettings(Section):
    """Each field is a ROS parameter."""

    fault: str = Field(default="", description="KIND[=SIZE][@START-END], separated by commas")
    seed: int = Field(default=0, ge=0, description="of the noise and the bias")


class RelayNode(Node):
    """A fault's times count from the first message, on /clock with `use_sim_time`."""

    def __init__(self) -> None:
        super().__init__("fault_relay")
        settings, name = declare(self, RelaySettings, ParameterDescriptor), robot_name(self)
        faults = [parse_fault(f"{name}:{text}") for text in split_faults(settings.fault)]
        self._schedule = FaultSchedule([name], 1, SCHEDULE_RATE)
        for fault in faults:
            self._schedule.add(fault)
        self._sensors = OdometrySensors([name], Draws(settings.seed, np.zeros(1, dtype=int)))
        self._start_time: float | None = None
        self._count = 0
        FaultRequestServer(
            self, String, LATCHED, [name], SENSOR_KINDS, faults, lambda: self._schedule
        )
        self._out = self.create_publisher(Odometry, "odom", 10)
        self.create_subscription(Odometry, "odom_raw", self._on_odometry, ANY_PUBLISHER)

    def run(self, stop: StopRequest) -> None:
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        while not stop:
            executor.spin_once(IDLE_WAIT)

    def _on_odometry(self, message: Odometry) -> None:
        clock = self.get_clock()
        now = clock.now().nanoseconds / SECOND if clock.ros_time_is_active else time.monotonic()
        self._start_time = min(self._start_time or now, now)  # /clock may jump back
        active = self._schedule.get_active(int((now - self._start_time) * SCHEDULE_RATE))
        fields = _motion_fields(message)
        motion = np.array([[getattr(part, axis) for part, axis in fields]])
        (reported,), (sent,) = self._sensors.read(motion, active, self._count)
        self._count += 1
        for (part, axis), value in zip(fields, reported.tolist(), strict=True):
            setattr(part, axis, value)
        if sent:
            self._out.publish(message)


def _motion_fields(message: Odometry) -> list[tuple[Any, str]]:
    pose, twist = message.pose.pose, message.twist.twist
    parts = [(pose.position, "xyz"), (pose.orientation, "xyzw")]
    parts += [(twist.linear, "xyz"), (twist.angular, "xyz")]
    return [(part, axis) for part, axes in parts for axis in axes]


def main() -> int:
    return run_node(rclpy, RelayNode)


if __name__ == "__main__":
    sys.exit(main())
