"""A stand-in for a TurtleBot3's driver: python toy_base.py NAME LOG.

It starts at the origin of its own frame, and keeps its last velocity for ever. LOG gets a line for
each command: forward speed, the command's age by its stamp, and the base's x and y.
"""

import cmath
import sys
import time
from contextlib import suppress

import rclpy
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.executors import ExternalShutdownException
from rclpy.time import Time

PERIOD = 0.05


def main(name, log):
    rclpy.init()
    node = rclpy.create_node("base", namespace=name)
    odometry = Odometry(child_frame_id=f"{name}/base_footprint")
    odometry.header.frame_id = f"{name}/odom"
    publisher, twist = node.create_publisher(Odometry, "odom", 10), odometry.twist.twist
    place, yaw = 0j, 0.0

    def command(message):
        twist.linear.x, twist.angular.z = message.twist.linear.x, message.twist.angular.z
        age = time.time() - Time.from_msg(message.header.stamp).nanoseconds / 1e9
        print(twist.linear.x, age, place.real, place.imag, file=log, flush=True)

    def move():
        nonlocal place, yaw
        place += cmath.rect(twist.linear.x * PERIOD, yaw)
        yaw += twist.angular.z * PERIOD
        pose, half = odometry.pose.pose, cmath.rect(1, yaw / 2)
        pose.position.x, pose.position.y = place.real, place.imag
        pose.orientation.z, pose.orientation.w = half.imag, half.real
        odometry.header.stamp = Time(nanoseconds=time.time_ns()).to_msg()
        publisher.publish(odometry)

    node.create_subscription(TwistStamped, "cmd_vel", command, 10)
    node.create_timer(PERIOD, move)
    with suppress(ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    with open(sys.argv[2], "w") as file:
        main(sys.argv[1], file)
