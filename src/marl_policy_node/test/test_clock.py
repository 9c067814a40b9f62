"""`use_sim_time`, and arrival times on a middleware that reports none."""

import time
from types import SimpleNamespace

import pytest
from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from marl_core.fleet import polled_subscription
from marl_core.fleet.cdr import SECOND
from marl_core.fleet.polled_subscription import PolledSubscription
from marl_policy_node.inputs.clock import SimulatedClock, WallClock
from marl_policy_node.inputs.subscriptions import FleetSubscriptions
from marl_policy_node.settings import NodeSettings
from robot_base import Base, set_parameter
from ros_harness import wait_until


def test_simulated_clock_pauses_and_absorbs_jumps_back():
    stamps = [1000, 1002, None, 1002, 5, 6]
    remaining = iter(stamp and stamp * SECOND for stamp in stamps)
    clock, times, ros_times = SimulatedClock(lambda: next(remaining)), [], []
    for _ in stamps:
        clock.update()
        times.append(clock.get_time())
        ros_times.append(clock.get_time() + clock.offset)
    assert [each - times[0] for each in times] == pytest.approx([0, 2, 2, 2, 2, 3], abs=1e-6)
    assert ros_times == pytest.approx([1000, 1002, 1002, 1002, 5, 6])
    assert times == sorted(set(times))


def test_clocks_convert_receive_times(monkeypatch):
    age = time.monotonic() - WallClock().convert_system_time(time.time_ns() - 30 * SECOND)
    assert age == pytest.approx(30, abs=1)
    system_times, stamps = iter([0, 100, 200]), iter([0, 4 * SECOND])
    fake_time = SimpleNamespace(time_ns=lambda: next(system_times))
    monkeypatch.setattr("marl_policy_node.inputs.clock.time", fake_time)
    clock = SimulatedClock(lambda: next(stamps))
    clock.update(), clock.update()
    ages = [clock.get_time() - clock.convert_system_time(each) for each in (-5, 125, 200, 300)]
    assert ages == pytest.approx([4, 3, 0, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("received", "skew", "expected"),
    [(1030, 5000, 1030), (None, 0, 1030), (0, 0, 1030), (None, 5000, 1000), (None, -500, 1000)],
    ids=["fast_dds", "cyclone", "unset", "cyclone_sender_ahead", "cyclone_sender_behind"],
)
def test_arrival_is_not_the_time_of_the_take(monkeypatch, received, skew, expected):
    """The message arrives at 1030, between polls at 1000 and 1100."""
    fake_time = SimpleNamespace(time_ns=lambda: now)
    monkeypatch.setattr("marl_core.fleet.polled_subscription.time", fake_time)
    info = {"source_timestamp": 1030 + skew}
    info["received_timestamp"] = 1100 if received is None else received
    handle = SimpleNamespace(take_message=lambda *_: (b"raw", info) if now == 1100 else None)
    rclpy_subscription = SimpleNamespace(handle=handle, msg_type=None, raw=True)
    node = SimpleNamespace(create_subscription=lambda *_, **__: rclpy_subscription)
    now = 0
    subscription = PolledSubscription(node, None, "odom", 1, None)
    now = 1000
    assert subscription.take() is None
    now = 1100
    assert subscription.take() == (b"raw", expected)
    assert subscription.has_receive_times == bool(received)


def test_neighbour_age_includes_queue_time_without_receive_times(peer, monkeypatch):
    """Message info is rewritten as Cyclone DDS reports it, for a sender whose clock is ahead."""
    take_message = polled_subscription._take_message

    def take_like_cyclone(subscription):
        if message := take_message(subscription):
            message[1]["received_timestamp"] = time.time_ns()
            message[1]["source_timestamp"] += 7 * SECOND
        return message

    monkeypatch.setattr(polled_subscription, "_take_message", take_like_cyclone)
    settings = NodeSettings(policy="random", body="uav", neighbors=["me", "other"])
    cache, members = settings.create_cache(), settings.listed_neighbours()
    subscriptions = FleetSubscriptions(peer.node, cache, members, {"me"})
    publishers = [peer.node.create_publisher(Odometry, member.topic, 1) for member in members]

    def exchange_odometry():
        for publisher in publishers:
            publisher.publish(Odometry())
        subscriptions.wait(0.1)

    wait_until(lambda: len(cache.odometry) == 2, exchange_odometry)
    last = Odometry()
    last.header.stamp.sec = 1
    publishers[1].publish(last)
    sent_time = time.monotonic()
    wait_until(lambda: time.monotonic() > sent_time + 0.4, lambda: subscriptions.wait(0.1))
    subscriptions.poll_odometry()
    assert cache.odometry["other"][0].stamp == SECOND
    assert cache.get_arrival_time("other") < sent_time + 0.05


def test_relay_schedules_faults_on_the_simulated_clock(peer, start_node):
    start_node("marl_policy_node.relay", "/real0", fault="zero@1000", use_sim_time=True)
    odometry, clock = Odometry(), Clock()
    odometry.pose.pose.position.x = 1.0

    def advance_clock():
        clock.clock.sec += 100
        return clock

    peer.repeat(Clock, "/clock", advance_clock)
    peer.repeat(Odometry, "/real0/odom_raw", lambda: odometry)
    relayed = peer.record(Odometry, "/real0/odom")
    peer.until(lambda: relayed and relayed[-1].pose.pose.position.x == 0)


def test_node_timeouts_follow_the_simulated_clock(peer, start):
    node, base = start(use_sim_time=True, guard=False), Base(peer, "me")
    peer.until(lambda: "no message has arrived on /clock" in node.output)
    clock = Clock()

    def advance_clock():
        clock.clock = (Time.from_msg(clock.clock) + Duration(seconds=0.1)).to_msg()
        return clock

    publisher = peer.node.create_publisher(Clock, "/clock", 1)
    timer = peer.node.create_timer(0.1, lambda: publisher.publish(advance_clock()))
    base.expect(0.5)

    timer.cancel(), base.timer.cancel()
    peer.listen(2.0)
    assert "odometry has stopped" not in node.output
    timer.reset()
    peer.until(lambda: "odometry has stopped" in node.output)
    base.timer.reset()
    base.expect(0.5)

    clock.clock = Time().to_msg()
    peer.listen(0.3)
    base.expect(0.5)

    timer.cancel()
    stamp = base.odometry.header.stamp
    peer.node.create_timer(0.1, lambda: setattr(stamp, "sec", stamp.sec + 1))
    peer.until(lambda: "/clock has stopped" in node.output)
    base.expect(0.0)
    assert "at startup" in set_parameter(peer, "use_sim_time", False).reason
