"""Robots that publish and listen in other ways than the simulator's, and their safety."""

import json
import math
import signal
import sys
import time

import onnx
import pytest
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from robot_base import Base, set_parameter


def test_each_robots_frames_reach_its_neighbours_through_the_roster(peer, start):
    """The other's own +x is the shared +y, and it reports its twist in its own fixed frame."""
    start(guard=False, origin=[0.0, 0.0, math.pi / 2], arena=2)
    start("/other", origin=[1.0, 0.0, math.pi / 2], twist_frame="world", armed=False)
    me = Base(peer, "me")
    other = Base(peer, "other", x=2.0, yaw=math.pi / 2, forward=0.5)
    other.odometry.header.frame_id = "other/odom"
    me.expect(0.25, -0.6)


def test_motion_capture_on_remapped_topics(peer, spawn, probe_policy):
    node = [sys.executable, "-m", "marl_policy_node", "--ros-args", "-r", "__ns:=/me"]
    node += ["-r", "odom:=/mocap/me", "-r", "cmd_vel:=/base/cmd_vel", "-p", "odom_type:=pose"]
    node += ["-p", "guard:=false"]  # this pose does not follow the commands
    spawn(*node, "-p", f"policy:={probe_policy()}", "-p", "body:=uav", "-p", "armed:=true")
    pose = PoseStamped()
    pose.pose.orientation.z = pose.pose.orientation.w = math.sqrt(0.5)

    def move():
        stamp = pose.header.stamp
        stamp.sec, stamp.nanosec = divmod(stamp.sec * 10**9 + stamp.nanosec + 10**8, 10**9)
        pose.pose.position.y += 0.05
        return pose

    peer.repeat(PoseStamped, "/mocap/me", move, qos_profile_sensor_data)
    Base(peer, "base").expect(0.05, -0.5)


def test_it_names_silent_topics_other_frames_and_the_other_command_type(peer, start):
    node = start(neighbors=["absent", "tracked"], safety=True)
    me = Base(peer, "me", kind=Twist)
    me.odometry.header.frame_id = "me/odom"
    peer.repeat(PoseStamped, "/tracked/odom", PoseStamped)
    marker = Marker(ns="landmark")
    marker.header.frame_id = "camera"
    peer.repeat(MarkerArray, "/world/entities", lambda: MarkerArray(markers=[marker]))
    for text in (
        "/absent/odom is silent: nothing publishes it",
        "/tracked/odom is silent: it carries geometry_msgs/msg/PoseStamped",
        "/me/odom is in frame 'me/odom', not in the shared frame 'map'",
        "/world/entities is in frame 'camera'",
        "takes geometry_msgs/msg/Twist, not geometry_msgs/msg/TwistStamped: set stamped to false",
    ):
        peer.until(lambda text=text: text in node.output)


def test_it_previews_until_armed_and_keeps_to_its_limits_and_goals(peer, start):
    goals = json.dumps([{"role": "landmark", "x": -2, "y": 0}])
    limits = {"max_speed": 0.4, "max_acceleration": 1, "arena": 5}
    start(armed=False, safety=True, guard=False, goals=goals, **limits)
    me, preview = Base(peer, "me", y=1.0), peer.record(TwistStamped, "/me/cmd_vel_preview")
    peer.until(lambda: preview and preview[-1].twist.linear.x == pytest.approx(0.3))
    assert not me.commands
    peer.listen(1.0)
    assert set_parameter(peer, "armed", True).successful
    peer.until(lambda: me.commands)
    assert me.commands[0].twist.linear.x == pytest.approx(0.1)
    peer.repeat(MarkerArray, "/world/entities", MarkerArray, qos_profile_sensor_data)
    me.expect(0.4)
    me.odometry.header.frame_id = "odom"
    me.expect(0.0)


def test_frozen_pose_halts_the_node_until_it_changes(peer, start):
    node, me = start(), Base(peer, "me", x=1.0)
    me.expect(0.5)
    noise, me.noise = me.noise, 0.0
    peer.until(lambda: "the source is frozen" in node.output)
    me.expect(0.0)
    me.noise = noise
    me.expect(0.5)


def test_the_stop_for_stale_odometry_is_stamped_within_half_a_second(peer, start):
    start()
    me = Base(peer, "me")
    for _ in range(5):  # a busy machine may hold the node up
        me.timer.reset()
        me.expect(0.5)
        me.timer.cancel()
        peer.until(lambda: me.last() == (0, 0, 0))
        stop = me.commands[-1].header.stamp
        me.expect(0.0)  # again, since one may be lost
        if on_time := (stop.sec, stop.nanosec) < (1000, 5e8):
            break
    assert on_time


def test_a_policy_that_gives_nan_stops_the_robot_until_it_is_replaced(peer, start, probe_policy):
    model = onnx.load(path := probe_policy("fragile.onnx"))
    model.graph.node[-1].output[0] = "plain"
    guard = ("Add", ["own", "bias"], ["shifted"]), ("Sqrt", ["shifted"], ["root"])
    for node in (*guard, ("Sub", ["root", "root"], ["nan"]), ("Add", ["plain", "nan"], ["action"])):
        model.graph.node.append(onnx.helper.make_node(*node))
    onnx.save(model, path)
    node, me = start(policy=path, guard=False), Base(peer, "me")
    me.expect(0.5)
    me.odometry.twist.twist.linear.y = -1.0
    me.expect(0.0)
    assert "not finite" in set_parameter(peer, "policy", str(path)).reason
    me.odometry.twist.twist.linear.y = 0.0
    peer.listen(0.5)
    assert me.last() == (0, 0, 0) and "gave an action that is not finite" in node.output
    assert set_parameter(peer, "policy", str(probe_policy())).successful
    me.expect(0.5)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=lambda s: s.name)
def test_the_watchdog_stops_a_robot_whose_node_is_gone(peer, start, start_node, number):
    node, me = start(watchdog=True, stamped=False), Base(peer, "me", kind=Twist)
    peer.record(Header, "/me/policy_heartbeat")  # a recorder is no watchdog
    me.expect(0.0)
    watchdog = start_node("marl_policy_node.watchdog", "/me", stamped=False)
    me.expect(0.5)
    peer.until(lambda: peer.node.count_publishers("/me/cmd_vel") == 2)
    time.sleep(0.2)
    node.signal(number)
    me.expect(0.0)
    watchdog.wait_for_output("fallen silent")
    node.signal(signal.SIGKILL)
