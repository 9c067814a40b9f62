"""One real policy node, with the test as its robot and its neighbours."""

import hashlib
import json
import math
import signal

import psutil
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Twist
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from std_msgs.msg import String
from visualization_msgs.msg import Marker, MarkerArray

from robot_base import Base, set_parameter

LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@pytest.mark.parametrize("qos", [1, qos_profile_sensor_data], ids=["reliable", "best_effort"])
def test_it_drives_on_its_own_odometry_alone_in_the_body_frame(peer, start, qos):
    """Facing +y, moving forward is +y, and the policy's +x is to the right."""
    start(guard=False)  # this base reports a speed, yet stays put
    base = Base(peer, "me", yaw=math.pi / 2, forward=1.0, qos=qos)
    base.expect(0.1, -0.5)
    assert base.commands[-1].header.stamp.sec == 1000
    assert base.commands[-1].header.frame_id == "me/base_link"


def test_a_rover_gets_a_plain_twist_and_turns_instead_of_sliding(peer, start):
    start(body="rover", stamped=False, speed=2)
    base = Base(peer, "me", yaw=math.pi / 3, kind=Twist)
    base.expect(0.5, 0.0, -3.0)


def test_neighbours_come_and_go(peer, start):
    start()
    me = Base(peer, "me")
    me.expect(0.5)
    roster = peer.record(String, "/fleet/roster", LATCHED)
    start("/other3", body="rover")
    other = Base(peer, "other3", x=1.0, yaw=math.pi / 2, forward=1.0)
    me.expect(0.6, 0.1)
    other.timer.cancel()
    me.expect(0.5)
    other.timer.reset()
    me.expect(0.6, 0.1)
    other.odometry.pose.pose.position.x = math.nan
    me.expect(0.5)
    peer.until(lambda: len(roster) == 2)
    entry = {"role": "agent", "index": 3, "body": "rover", "radius": 0.15, "speed": 0.5}
    entry |= {"name": "other3", "parameters": {}}
    assert entry in [json.loads(message.data) for message in roster]


def test_it_hears_listed_neighbours_and_objects_within_range(peer, start, probe_policy):
    node = start(neighbors=["near", "far:agent", "absent"], range=3)
    me = Base(peer, "me")
    Base(peer, "near", x=1.0, qos=qos_profile_sensor_data)
    far = Base(peer, "far", x=2.0)
    me.expect(0.8)
    far.odometry.pose.pose.position.x = 3.5
    me.expect(0.6)
    markers = [Marker(ns=role) for role in ("landmark", "of_another_task")]
    for marker in markers:
        marker.pose.position.y = 2.0
    peer.node.create_publisher(MarkerArray, "/world/entities", LATCHED).publish(
        MarkerArray(markers=markers)
    )
    peer.node.create_publisher(String, "/fleet/roster", LATCHED).publish(String(data="{"))
    node.wait_for_output("ignoring a message on /fleet/roster")
    peer.node.create_publisher(String, "/world/tick", LATCHED).publish(String(data="hello"))
    node.wait_for_output("ignoring a message on /world/tick")
    clash = {
        "name": "duplicate",
        "role": "agent",
        "index": 0,
        "body": "uav",
        "radius": 1,
        "speed": 1,
    }
    clash["source"] = {"odom": "/near/odom", "odom_type": "pose"}
    peer.node.create_publisher(String, "/fleet/roster", LATCHED).publish(
        String(data=json.dumps(clash))
    )
    node.wait_for_output("cannot subscribe to /near/odom")
    me.expect(0.6, 0.2)
    blind = str(probe_policy("blind.onnx", roles=["agent", "goal"]))
    assert "lack 'landmark'" in set_parameter(peer, "policy", blind).reason
    reports = peer.record(DiagnosticArray, "/diagnostics")
    peer.until(
        lambda: (
            reports and {v.key: v.value for v in reports[-1].status[0].values}["neighbors"] == "1"
        )
    )


def test_it_stops_while_its_odometry_is_stale_or_unusable(peer, start):
    start()
    base = Base(peer, "me")
    reports = peer.record(DiagnosticArray, "/diagnostics")

    def expect_stop(reason):
        base.expect(0.0)
        reports.clear()
        peer.until(lambda: reports and reason in reports[-1].status[0].message)
        assert base.last() == (0, 0, 0)

    base.expect(0.5)
    base.timer.cancel()
    expect_stop("has stopped")
    base.timer.reset()
    pose, twist = base.odometry.pose.pose, base.odometry.twist.twist
    for part, field, bad in [
        (pose.position, "x", math.nan),
        (twist.linear, "y", math.inf),
        (pose.orientation, "w", 0.0),
    ]:
        base.expect(0.5)
        good = getattr(part, field)
        setattr(part, field, bad)
        expect_stop("not finite")
        setattr(part, field, good)
    base.expect(0.5)


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGTSTP], ids=lambda s: s.name
)
def test_its_last_command_is_zero(peer, start, number):
    node, base = start(), Base(peer, "me")
    base.expect(0.5)
    node.signal(number)
    peer.until(lambda: node.process.poll() is not None)
    peer.until(lambda: base.last() == (0, 0, 0))
    peer.listen(0.3)
    assert base.last() == (0, 0, 0)
    assert node.wait() == 0
    assert "Traceback" not in node.output


def test_zeroed_odometry_stops_it_and_masks_a_neighbour_until_it_recovers(peer, start):
    start(neighbors=["other"])
    me, other = Base(peer, "me", y=1.0), Base(peer, "other", x=1.0)
    for base, axis, command in ((me, "y", 0.0), (other, "x", 0.5)):
        me.expect(0.6)
        position, noise, base.noise = base.odometry.pose.pose.position, base.noise, 0.0
        setattr(position, axis, 0.0)
        me.expect(command)
        peer.listen(2.0)
        assert me.last() == pytest.approx((command, 0, 0), abs=1e-5)
        setattr(position, axis, 1.0)
        base.noise = noise
    me.expect(0.6)


def test_it_commands_only_while_armed(peer, start):
    node, base = start(armed=None, arm=True), Base(peer, "me")
    reports = peer.record(DiagnosticArray, "/diagnostics")
    peer.until(lambda: reports and reports[-1].status[0].message == "not armed")
    assert not base.commands
    assert "Did you mean 'armed'?" in node.output
    assert set_parameter(peer, "armed", True).successful
    base.expect(0.5)
    assert set_parameter(peer, "armed", False).successful
    peer.until(lambda: base.last() == (0, 0, 0))


def test_setting_policy_swaps_it_and_a_bad_file_is_refused(peer, start, probe_policy, tmp_path):
    start()
    base = Base(peer, "me")
    base.expect(0.5)
    (tmp_path / "corrupt.onnx").write_bytes(probe_policy("whole.onnx").read_bytes()[:100])
    for value, cause in [
        ("missing.onnx", "No such file"),
        ("corrupt.onnx", "not a whole"),
        (str(probe_policy("tag.onnx", task="tag")), "'tag'"),
        (str(probe_policy("fast.onnx", control_rate_hz=20)), "20 Hz"),
        (str(probe_policy("role.onnx", acts_for=["landmark"])), "not 'agent'"),
        (3, "string"),
    ]:
        result = set_parameter(peer, "policy", value)
        assert not result.successful
        assert cause in result.reason
    assert not set_parameter(peer, "body", "rover").successful
    base.expect(0.5)

    other = probe_policy("other.onnx", bias=(0.0, -0.25))
    assert set_parameter(peer, "policy", str(other)).successful
    base.expect(0.0, -0.25)
    reports = peer.record(DiagnosticArray, "/diagnostics")
    values = {pair.key: pair.value for pair in peer.until(lambda: reports)[0].status[0].values}
    assert values["policy"] == hashlib.sha256(other.read_bytes()).hexdigest()


def test_it_reads_no_ground_truth_and_loads_no_heavy_library(peer, start):
    node = start(neighbors=["other"])
    Base(peer, "other", x=1.0)
    Base(peer, "me").expect(0.6)

    def topics():
        if ("policy_node", "/me") not in peer.node.get_node_names_and_namespaces():
            return set()
        found = peer.node.get_subscriber_names_and_types_by_node("policy_node", "/me")
        return {name for name, _ in found} - {"/parameter_events"}

    expected = {"/me/odom", "/other/odom", "/fleet/roster", "/world/entities", "/world/tick"}
    expected |= {"/fleet/policy", "/fleet/request", "/fleet/stop", "/fleet/heartbeat"}
    peer.until(lambda: topics() >= expected)
    assert topics() == expected
    mapped = "\n".join(area.path for area in psutil.Process(node.process.pid).memory_maps())
    assert "/onnxruntime/" in mapped
    for library in ("/torch/", "/pybullet.", "/scipy/"):
        assert library not in mapped


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"policy": None}, "policy"),
        ({"policy": "missing.onnx"}, "missing.onnx"),
        ({"body": "boat"}, "boat"),
        ({"role": "pursuer"}, "pursuer"),
        ({"speed": -1}, "speed"),
        ({"origin": [0, 0.5]}, "origin"),
        ({"loss": 2}, "loss"),
        ({"neighbors": ["no good"]}, "no good"),
        ({"namespace": "/"}, "namespace"),
    ],
)
def test_bad_parameters_are_named(start, given, cause):
    node = start(**given)
    assert node.wait() == 2
    assert cause in node.output
    assert "Traceback" not in node.output
