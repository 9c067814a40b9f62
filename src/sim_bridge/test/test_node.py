"""The real simulator node, with the test in place of a policy node."""

import json
import math
import signal

import pytest
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String
from std_srvs.srv import SetBool, Trigger
from visualization_msgs.msg import Marker, MarkerArray

LATCHED = QoSProfile(depth=1000, durability=DurabilityPolicy.TRANSIENT_LOCAL)
PERIOD = 100_000_000  # ns
ROVER = [{"name": "rover", "body": "rover", "role": "agent", "count": 1}]


@pytest.fixture
def start(start_node, scenario_file):
    def start(seconds=600, **given):
        scenario = scenario_file(teams=ROVER, episode_seconds=seconds)
        return start_node("sim_bridge", **{"scenario": scenario, "patience": 0} | given)

    return start


def command(forward, stamp=0):
    message = TwistStamped()
    message.header.stamp = Time(nanoseconds=stamp).to_msg()
    message.twist.linear.x = forward
    return message


def place(odometry):
    return odometry.pose.pose.position.x, odometry.pose.pose.position.y


def await_speed(peer, odometry, speed):
    odometry.clear()
    peer.until(lambda: odometry and abs(odometry[-1].twist.twist.linear.x - speed) < 0.02)


def test_clock_and_odometry_move_forward_by_ticks_across_episodes(peer, start):
    node = start(seconds=0.5)
    clock, ticks = peer.record(Clock, "/clock"), peer.record(String, "/world/tick")
    odometry = peer.record(Odometry, "/rover0/odom")
    peer.until(lambda: len(clock) > 12 and len(odometry) > 12 and ticks)
    times = [Time.from_msg(message.clock).nanoseconds for message in clock]
    assert times == sorted(set(times))
    assert all(time % PERIOD == 0 for time in times)
    assert set(times) & {Time.from_msg(message.header.stamp).nanoseconds for message in odometry}
    assert (odometry[0].header.frame_id, odometry[0].child_frame_id) == ("map", "rover0/base_link")
    peer.until(lambda: json.loads(ticks[-1].data)["episode"] > 1)
    node.signal(signal.SIGTERM)
    assert node.wait() == 0


def test_a_body_stops_when_its_commands_do_or_are_not_finite(peer, start):
    start()
    odometry = peer.record(Odometry, "/rover0/odom")
    message = command(0.4)
    timer = peer.repeat(TwistStamped, "/rover0/cmd_vel", lambda: message)
    await_speed(peer, odometry, 0.4)
    timer.cancel()
    await_speed(peer, odometry, 0.0)
    timer.reset()
    await_speed(peer, odometry, 0.4)
    message.twist.angular.z = math.nan
    await_speed(peer, odometry, 0.0)


def test_pause_holds_the_world_and_reset_starts_the_episode_again(peer, start):
    start()
    odometry, clock = peer.record(Odometry, "/rover0/odom"), peer.record(Clock, "/clock")
    ticks = peer.record(String, "/world/tick")
    first = place(peer.until(lambda: odometry)[0])
    peer.repeat(TwistStamped, "/rover0/cmd_vel", lambda: command(0.5))
    peer.until(lambda: ticks and clock and math.dist(place(odometry[-1]), first) > 0.3)

    def quiet():
        clock.clear()
        peer.listen(0.6)
        return not clock

    assert peer.call(SetBool, "/world/pause", data=True).success
    peer.until(quiet)
    before = json.loads(ticks[-1].data)
    assert peer.call(Trigger, "/world/reset").success
    peer.until(lambda: math.dist(place(odometry[-1]), first) < 0.01)
    peer.until(lambda: json.loads(ticks[-1].data)["step"] == 0)
    after = json.loads(ticks[-1].data)
    assert after["episode"] == before["episode"]
    assert after["stamp"] > before["stamp"]
    peer.until(quiet)
    assert peer.call(SetBool, "/world/pause", data=False).success
    await_speed(peer, odometry, 0.5)


def test_lockstep_steps_only_on_a_command_that_echoes_the_tick(peer, start):
    node = start(seconds=0.3, lockstep=True, episodes=1, seed=7)
    ticks = peer.record(String, "/world/tick", LATCHED)
    peer.until(lambda: ticks)
    entities = peer.record(MarkerArray, "/world/entities", LATCHED)  # a late joiner
    markers = peer.until(lambda: entities)[0].markers
    assert [marker.ns for marker in markers if marker.action == Marker.ADD] == ["landmark"]

    lag = 1
    peer.repeat(
        TwistStamped,
        "/rover0/cmd_vel",
        lambda: command(0.1, json.loads(ticks[-1].data)["stamp"] - lag),
    )
    peer.until(lambda: len(ticks) > 5)
    (tick,) = map(json.loads, {message.data for message in ticks})
    assert tick.items() >= {"seed": 7, "episode": 0, "step": 0, "robots": ["rover0"]}.items()
    lag = 0
    peer.until(lambda: node.process.poll() is not None)
    assert node.wait() == 0
    assert "episode 0: " in node.output


@pytest.mark.parametrize("lockstep", [False, True], ids=["real_time", "lockstep"])
def test_a_robot_that_falls_silent_is_named_however_short_the_episodes(peer, start, lockstep):
    node = start(seconds=0.5, patience=4, lockstep=lockstep)
    odometry = peer.record(Odometry, "/rover0/odom", LATCHED)
    ticks = peer.record(String, "/world/tick", LATCHED)
    peer.until(lambda: ticks and odometry)
    timer = peer.repeat(
        TwistStamped, "/rover0/cmd_vel", lambda: command(0.0, json.loads(ticks[-1].data)["stamp"])
    )
    peer.until(lambda: json.loads(ticks[-1].data)["step"] > 0)
    timer.cancel()
    assert node.wait() == 1
    assert "rover0 sent no cmd_vel for 4 s" in node.output


@pytest.mark.parametrize(
    ("given", "cause"), [({"scenario": "missing.yaml"}, "missing.yaml"), ({"seed": -1}, "seed")]
)
def test_bad_parameters_are_named(start, given, cause):
    node = start(**given)
    assert node.wait() == 2
    assert cause in node.output
    assert "Traceback" not in node.output
