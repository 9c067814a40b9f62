"""The fault relay, with the test as the real robot."""

import json
import math

import pytest
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from std_msgs.msg import String

LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def test_it_passes_odometry_on_and_applies_faults_on_request(peer, start_node):
    start_node("marl_policy_node.relay", "/real0", fault="bias=0.25@0")
    sent = []

    def odometry():
        message = Odometry(child_frame_id="base_footprint")
        message.header.stamp.sec = len(sent)
        pose = message.pose.pose
        pose.position.x, message.twist.twist.linear.x = 1.0 + len(sent), 0.4
        pose.orientation.z = pose.orientation.w = math.sqrt(0.5)
        message.pose.covariance[0] = 0.01
        sent.append(message)
        return message

    def offset(message):
        position = message.pose.pose.position
        return math.hypot(position.x - 1 - message.header.stamp.sec, position.y)

    peer.repeat(Odometry, "/real0/odom_raw", odometry, qos_profile_sensor_data)
    heard = peer.record(Odometry, "/real0/odom")
    statuses = peer.record(String, "/fleet/faults", LATCHED)

    def request(what, faults):
        timer = peer.repeat(String, "/fleet/fault_request", lambda: String(data=f"real0:{what}"))
        peer.until(lambda: statuses and json.loads(statuses[-1].data)["faults"]["real0"] == faults)
        timer.cancel()
        return len(sent)

    def after(count):
        peer.until(lambda: heard and heard[-1].header.stamp.sec > count + 2)
        return heard[-1]

    biased = after(0)
    assert offset(biased) == pytest.approx(0.25)
    assert biased.twist.twist.linear.x == pytest.approx(0.4)
    clean = after(request("clear", []))
    assert clean == sent[clean.header.stamp.sec]
    zeroed = after(request("zero", ["real0:zero"]))
    assert (zeroed.pose.pose, zeroed.twist) == (Odometry().pose.pose, Odometry().twist)
    assert zeroed.child_frame_id == "base_footprint" and zeroed.pose.covariance[0] == 0.01
    request("clear", [])
    frozen = after(request("freeze", ["real0:freeze"]))
    assert after(frozen.header.stamp.sec).pose == frozen.pose
    silenced = request("silence", ["real0:freeze", "real0:silence"])
    peer.until(lambda: len(sent) > silenced + 10)
    assert heard[-1].header.stamp.sec <= silenced


def test_it_refuses_a_fault_that_is_not_a_sensors(start_node):
    relay = start_node("marl_policy_node.relay", "/real0", fault="motor")
    assert relay.wait() == 2
    assert "bias, freeze, noise, silence, zero" in relay.output
