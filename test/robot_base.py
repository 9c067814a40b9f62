"""A mock robot base on the test's own node."""

import copy
import math
import random

import pytest
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter


class Base:
    """A blocked robot's side of `odom` and `cmd_vel`. It publishes `odometry`, plus `noise`.

    The noise is too small to affect a command. Without it, the guard would detect a frozen pose.
    """

    def __init__(self, peer, name, x=0.0, y=0.0, yaw=0.0, forward=0.0, qos=1, kind=TwistStamped):
        self._peer, self._random, self.noise = peer, random.Random(name), 1e-8
        self.odometry = Odometry(child_frame_id=f"{name}/base_footprint")
        self.odometry.header.stamp.sec = 1000
        pose = self.odometry.pose.pose
        pose.position.x, pose.position.y = x, y
        pose.orientation.z, pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
        self.odometry.twist.twist.linear.x = forward
        self.timer = peer.repeat(Odometry, f"/{name}/odom", self._create_message, qos)
        self.commands = peer.record(kind, f"/{name}/cmd_vel")

    def _create_message(self):
        message = copy.deepcopy(self.odometry)
        pose = message.pose.pose
        pose.position.x += self._random.gauss(0, self.noise)
        pose.position.y += self._random.gauss(0, self.noise)
        pose.orientation.z += self._random.gauss(0, self.noise)
        return message

    def last(self):
        twist = getattr(self.commands[-1], "twist", self.commands[-1])
        return twist.linear.x, twist.linear.y, twist.angular.z

    def expect(self, forward, left=0.0, turn=0.0):
        """Wait for a new command of this value."""
        self.commands.clear()
        expected = pytest.approx((forward, left, turn), abs=1e-5)
        self._peer.until(lambda: self.commands and self.last() == expected)


def set_parameter(peer, name, value):
    parameters = [Parameter(name, value=value).to_parameter_msg()]
    response = peer.call(SetParameters, "/me/policy_node/set_parameters", parameters=parameters)
    return response.results[0]
