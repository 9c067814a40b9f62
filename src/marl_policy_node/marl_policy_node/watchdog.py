"""The watchdog: a process of its own, which stops the robot when its policy node no longer can."""

import sys
import time

import rclpy
from pydantic import Field
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header

from marl_core.fleet.cdr import SECOND
from marl_core.fleet.parameters import declare, robot_name
from marl_core.fleet.process import run_node
from marl_core.fleet.protocol import TopicName
from marl_core.schema import Section
from marl_core.signals import StopRequest
from marl_policy_node.outputs.commands import (
    HEARTBEAT_SECONDS,
    HEARTBEAT_TOPIC,
    WATCHDOG,
    ZERO_TWIST,
    CommandPublisher,
)

BRAKING_SECONDS = 2.0  # of zeros, after which `cmd_vel` is free for a joystick
POLL_SECONDS = 0.05


class WatchdogSettings(Section):
    """Each field is a ROS parameter."""

    stamped: bool = Field(default=True, description="TwistStamped on cmd_vel, or else Twist")
    cmd_vel: TopicName = Field(default="cmd_vel", description="the base's command topic")
    timeout: float = Field(
        default=0.35, ge=2 * HEARTBEAT_SECONDS, description="s without a heartbeat"
    )


class WatchdogNode(Node):
    """A heartbeat has the robot's time and frame. One with no frame says that it is disarmed."""

    def __init__(self) -> None:
        super().__init__(WATCHDOG)
        robot_name(self)
        self._settings = settings = declare(self, WatchdogSettings, ParameterDescriptor)
        self._commands = CommandPublisher(self, settings.cmd_vel, settings.stamped)
        self._heartbeat, self._heartbeat_time, self._braking = Header(), 0.0, False
        self._since = 0.0
        self.create_subscription(Header, HEARTBEAT_TOPIC, self._on_heartbeat, 1)

    def _on_heartbeat(self, heartbeat: Header) -> None:
        self._heartbeat, self._heartbeat_time, self._braking = heartbeat, time.monotonic(), False

    def run(self, stop: StopRequest) -> None:
        """When it is itself asked to end, it stops an armed robot first."""
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        while not stop:
            executor.spin_once(POLL_SECONDS)
            if self._heartbeat.frame_id and (late := self._silence() - self._settings.timeout) > 0:
                self._brake()
                if not self._braking:
                    self._braking, self._since = True, late
                    self.get_logger().error("the policy node has fallen silent: stopping the robot")
                elif late - self._since > BRAKING_SECONDS:
                    self._heartbeat = Header()
        if self._heartbeat.frame_id:
            self._brake()
            self._commands.flush()

    def _silence(self) -> float:
        return time.monotonic() - self._heartbeat_time

    def _brake(self) -> None:
        stamp = Time.from_msg(self._heartbeat.stamp).nanoseconds + int(self._silence() * SECOND)
        self._commands.send(ZERO_TWIST, stamp, self._heartbeat.frame_id)


def main() -> int:
    return run_node(rclpy, WatchdogNode)


if __name__ == "__main__":
    sys.exit(main())
