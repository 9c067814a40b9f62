"""A robot's control loop: when it acts, when it halts, and what it publishes."""

import math
import time
from collections.abc import Iterator, Sequence

from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header

from marl_core.errors import RunError
from marl_core.fleet.cdr import SECOND
from marl_core.fleet.protocol import TICK_TOPIC, Tick
from marl_core.perception.guard import get_stale_timeout
from marl_core.state import SOLID_ROLE
from marl_policy_node.fleet_monitor import FleetMonitor
from marl_policy_node.inputs.subscriptions import FleetSubscriptions
from marl_policy_node.outputs.attention import AttentionPublisher
from marl_policy_node.outputs.commands import (
    HEARTBEAT_SECONDS,
    HEARTBEAT_TOPIC,
    WATCHDOG,
    ZERO_TWIST,
    CommandPublisher,
)
from marl_policy_node.policy_runner import PolicyRunner
from marl_policy_node.settings import NodeSettings

LOCKSTEP_POLL_SECONDS = 0.001  # while a tick's data is incomplete
REACTION_SECONDS = 0.05  # it halts this long before its odometry is stale
BRAKING_SECONDS = 0.35  # of zero commands after it is disarmed
GRAPH_POLL_SECONDS = 1.0  # between ROS graph queries, while the subscriber count is constant
NO_WATCHDOG = "its watchdog is not running"


class ControlLoop:
    """Acts when its own odometry arrives or, in lockstep, when all of a tick's data has."""

    def __init__(
        self,
        node: Node,
        settings: NodeSettings,
        subscriptions: FleetSubscriptions,
        runner: PolicyRunner,
        monitor: FleetMonitor,
    ) -> None:
        self._monitor, self._clock = monitor, subscriptions.clock
        self.armed, self.stopped = False, False
        self.problem = "waiting for its own odometry"
        self.latency = 0.0
        self.subscriptions, self._cache = subscriptions, subscriptions.cache
        self._node, self._settings, self._name = node, settings, runner.member.name
        self._runner, self._inputs, self._pipeline = runner, runner.inputs, runner.pipeline
        self._handled_arrival_time = -math.inf  # of its own odometry
        self._tick_pending = self._shutting_down = False
        self._answered_tick = -1, -1  # its start and step
        self._last_twist: Sequence[float] = ZERO_TWIST
        self._odometry_timeout = get_stale_timeout(runner.period) - REACTION_SECONDS
        self._next_heartbeat_time = self._last_command_time = self._braking_until = 0.0
        self._watchdog_check = 0, -math.inf  # subscriber count, and when one was a watchdog

        self.commands = CommandPublisher(node, settings.cmd_vel, settings.stamped)
        self._preview = CommandPublisher(node, "cmd_vel_preview", settings.stamped)
        self._heartbeat = node.create_publisher(Header, HEARTBEAT_TOPIC, 1)
        self._attention = AttentionPublisher(node)

    @property
    def watchdog_missing(self) -> bool:
        """Whether it needs a watchdog, and has none."""
        if not self._settings.watchdog:
            return False
        count, now = self._heartbeat.get_subscription_count(), time.monotonic()
        if count != self._watchdog_check[0] or now - self._watchdog_check[1] > GRAPH_POLL_SECONDS:
            subscribers = self._node.get_subscriptions_info_by_topic(self._heartbeat.topic_name)
            if all(subscriber.node_name != WATCHDOG for subscriber in subscribers):
                return True
            self._watchdog_check = count, now
        return False

    @property
    def simulated(self) -> bool:
        return self._inputs.tick is not None

    def set_armed(self, armed: bool) -> None:
        if self.armed and not armed:
            self._send_command(ZERO_TWIST)
            self._braking_until = time.monotonic() + BRAKING_SECONDS
        if armed != self.armed:
            self._pipeline.reset_command()
            self.armed, self._next_heartbeat_time = armed, 0.0
            self._send_heartbeat()

    def set_stopped(self, stopped: bool) -> None:
        """An emergency stop sends zeros until it is released, even if the robot is disarmed."""
        self.stopped = stopped
        if stopped:
            self._send_command(ZERO_TWIST)

    def shut_down(self) -> None:
        """In lockstep the last zero matches no tick's stamp, so no score or bag counts it."""
        self._shutting_down = True
        self.set_armed(False)

    def run_once(self) -> float:
        """Do what is due. Returns the maximum seconds until the next call."""
        self._send_heartbeat()
        if self._settings.lockstep:
            self._handle_tick()
            return LOCKSTEP_POLL_SECONDS if self._tick_pending else HEARTBEAT_SECONDS
        self._handle_odometry()
        remaining = self._odometry_timeout - self.subscriptions.get_odometry_age(self._name)
        if remaining <= 0 and not self.problem:
            self._halt("its own odometry has stopped")
        if not self.problem and (problem := self._monitor.get_problem()):
            self._halt(problem)
        now = time.monotonic()
        halted = self.stopped or (self.armed and self._pipeline.has_readings and self.problem)
        braking = not self.armed and now < self._braking_until
        if (halted or braking) and now - self._last_command_time >= HEARTBEAT_SECONDS:
            self._send_command(ZERO_TWIST)  # a single zero may be lost
        return (
            self._clock.get_wall_timeout(remaining)
            if 0 < remaining < HEARTBEAT_SECONDS
            else HEARTBEAT_SECONDS
        )

    def find_problems(self) -> Iterator[str]:
        """Describe what is wrong with the topics that it uses."""
        if self._settings.lockstep:
            return
        self.subscriptions.poll_odometry()
        yield from self.subscriptions.find_problems(2 * get_stale_timeout(self._runner.period))
        topic, expected = self.commands.topic, self.commands.type_name
        types = {s.topic_type for s in self._node.get_subscriptions_info_by_topic(topic)}
        for other in sorted(types - {expected}):
            stamped = str(not self._settings.stamped).lower()
            yield f"a subscriber of {topic} takes {other}, not {expected}: set stamped to {stamped}"
        if not types:
            yield f"nothing subscribes to {topic}"
        if self.watchdog_missing:
            yield NO_WATCHDOG
        if not self._settings.ticks and self._node.count_publishers(TICK_TOPIC):
            yield "a simulator runs in this ROS domain, and its goals and robots count as real"
        if policy := self._runner.policy:
            roles = set(self._pipeline.entities.role_names)
            for role in sorted(roles - {*policy.info.roles, SOLID_ROLE}):
                yield f"its policy does not know the role {role!r}, and sees none of those"

    def on_tick(self, tick: Tick) -> None:
        self._inputs.set_tick(tick)
        self._tick_pending = self._settings.lockstep

    def _handle_odometry(self) -> None:
        if self._cache.get_arrival_time(self._name) == self._handled_arrival_time:
            return
        odometry, arrival_time = self._cache.odometry[self._name]
        if problem := self._clock.find_problem(self._name, odometry.stamp):
            self._handled_arrival_time = arrival_time
            self._halt(problem)
            return
        if due := self._runner.is_due(arrival_time, odometry.stamp if self.simulated else None):
            self.subscriptions.poll_odometry()
        self._handled_arrival_time = self._cache.get_arrival_time(self._name)
        if due:
            self._inputs.update_at_time(self._clock.get_time())
            self._run_policy(time.monotonic() - (self._clock.get_time() - arrival_time))

    def _handle_tick(self) -> None:
        """A repeated tick gets the same command again, since the pipeline has state."""
        if not ((tick := self._inputs.tick) and self._tick_pending):
            return
        start_time = time.monotonic()
        self.subscriptions.poll_odometry()
        if not self._cache.is_complete(tick):
            return
        self._tick_pending = False
        if self._answered_tick == (tick.start, tick.step):
            self._send_command(self._last_twist)
            return
        self._answered_tick = tick.start, tick.step
        self._inputs.update_at_tick()
        self._run_policy(start_time)

    def _run_policy(self, start_time: float) -> None:
        if problem := self._runner.get_odometry_problem():
            self._halt(problem)
            return
        try:
            twist = self._runner.compute_command()
        except RunError as error:
            if self._settings.lockstep:  # the scores of a halted robot would mislead
                raise
            self._halt(str(error))
            return
        real_time = not self._settings.lockstep
        if real_time and (problem := self._monitor.get_problem()):  # last, to catch any stall
            self._halt(problem)
            return
        if not self.armed:
            self._preview.send(twist, *self._get_header())
            self._runner.record_command(None)
            self._send_zero_if_active()
        elif self.watchdog_missing:
            self._halt(NO_WATCHDOG)
            return
        elif real_time and self._monitor.is_starting:
            self._runner.record_command(ZERO_TWIST)
        else:
            self._send_command(twist)
        self.problem, self.latency = "", time.monotonic() - start_time
        self._attention.publish(self._runner.policy, self._pipeline, self._cache.members.values())

    def _halt(self, problem: str) -> None:
        self._send_zero_if_active()
        self._pipeline.reset_command()
        if problem != self.problem:
            self._node.get_logger().warning(f"stopping: {problem}")
        self.problem = problem

    def _send_zero_if_active(self) -> None:
        """A disarmed robot leaves `cmd_vel` to other nodes, unless lockstep waits for it."""
        if self.armed or self.stopped or self._settings.lockstep:
            self._send_command(ZERO_TWIST)

    def _send_command(self, twist: Sequence[float]) -> None:
        self._last_twist, self._last_command_time = twist, time.monotonic()
        self._runner.record_command(twist)
        self.commands.send(twist, *self._get_header(extrapolate=twist is ZERO_TWIST))

    def _send_heartbeat(self) -> None:
        now, next_time = time.monotonic(), self._next_heartbeat_time
        if (self.armed or not next_time) and now >= next_time:
            self._next_heartbeat_time = now + HEARTBEAT_SECONDS / 2
            if self._heartbeat.get_subscription_count():
                nanoseconds, frame = self._get_header(extrapolate=True)
                stamp = Time(nanoseconds=max(nanoseconds, 0)).to_msg()
                self._heartbeat.publish(Header(stamp=stamp, frame_id=frame * self.armed))

    def _get_header(self, extrapolate: bool = False) -> tuple[int, str]:
        """The stamp is on the robot's own clock, because a base drops a command that looks old.

        It is the latest odometry's stamp, advanced to now with `extrapolate`. A pose comes from
        motion capture, which has another clock, so then it is the node's ROS time.
        """
        name, stamp = self._name, self._clock.get_ros_stamp()
        if self._settings.lockstep and (tick := self._inputs.tick):
            stamp = tick.stamp + self._shutting_down
        elif (latest := self._cache.odometry.get(name)) and self._settings.odom_type != "pose":
            age = self.subscriptions.get_odometry_age(name)
            stamp = latest[0].stamp + int(extrapolate * age * SECOND)
        return stamp, f"{name}/base_link"
