"""A process's subscriptions, which its nodes share."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from marl_core.fleet.json_topic import subscribe_json
from marl_core.fleet.polled_subscription import (
    PolledSubscription,
    SubscriptionWaitSet,
    UnscheduledCallbackGroup,
    dispatch_message,
)
from marl_core.fleet.protocol import ENTITIES_TOPIC, ROSTER_DEPTH, ROSTER_TOPIC, Member
from marl_policy_node.inputs.clock import WallClock
from marl_policy_node.inputs.topic_cache import TopicCache

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LATCHED_BY_ALL = QoSProfile(depth=ROSTER_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
ANY_PUBLISHER = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
NO_EVENTS = SubscriptionEventCallbacks(use_default_callbacks=False)
MESSAGE_TYPES = {"odometry": Odometry, "pose": PoseStamped}
MAX_CALLBACKS = 8
ARRIVAL_POLL_SECONDS = 0.02  # bounds the error of an age, if the middleware has no receive times


class FleetSubscriptions:
    """Fills `cache` from the roster, the objects and each robot's odometry.

    `members` are known in advance, and `hosted` names those whose nodes run in this process.
    Outside lockstep, a hosted robot's odometry ends a `wait`. Arrival times are on `clock`.
    """

    def __init__(
        self,
        node: Node,
        cache: TopicCache,
        members: Sequence[Member],
        hosted: Collection[str] = (),
        lockstep: bool = False,
        clock: WallClock | None = None,
    ) -> None:
        self.clock = clock or WallClock()
        cache.clock_offset = self.clock.offset
        self.cache, self._node, self._hosted = cache, node, hosted
        self.peers = set(hosted)  # robots with a policy node
        self.departed: set[str] = set()  # robots whose node has exited cleanly
        capacity = len(hosted) + MAX_CALLBACKS
        self.wait_set = SubscriptionWaitSet(node, rclpy_implementation.WaitSet, capacity)
        self._odometry: dict[str, PolledSubscription] = {}
        self._callbacks = UnscheduledCallbackGroup()
        self._polled = self._lacks_receive_times = False
        self._next_poll_time = 0.0
        self.subscribe_json(ROSTER_TOPIC, Member, self._on_roster, LATCHED_BY_ALL)
        # LATCHED gets a set that was published earlier, and ANY_PUBLISHER matches all other QoS.
        for qos in [LATCHED] if lockstep else [LATCHED, ANY_PUBLISHER]:
            self.subscribe(
                ENTITIES_TOPIC, MarkerArray, lambda m: cache.receive_entities(m.markers), qos
            )
        for member in members:
            if member.name not in cache.members:
                self._add_member(member)
        triggers = [] if lockstep else self._odometry.keys() & set(hosted)
        self._triggers = {self._odometry[name].subscription: name for name in triggers}

    def subscribe(
        self, topic: str, message_type: type, callback: Any, qos: Any, raw: bool = False
    ) -> None:
        """Have `wait` call `callback` on each message."""
        self._node.create_subscription(
            message_type,
            topic,
            callback,
            qos,
            callback_group=self._callbacks,
            event_callbacks=NO_EVENTS,
            raw=raw,
        )

    def subscribe_json(
        self, topic: str, model: Any, callback: Callable[[Any], None], qos: Any
    ) -> None:
        subscribe_json(self._node, String, topic, model, callback, qos, NO_EVENTS, self._callbacks)

    def wait(self, timeout: float) -> bool:
        """Take one message from each topic that has any. Returns False after `timeout` seconds."""
        self._polled = False
        polls_arrivals = self._lacks_receive_times and self._triggers
        if polls_arrivals:
            timeout = min(timeout, self._next_poll_time - time.monotonic())
        subscriptions = [*self._callbacks.subscriptions, *self._triggers]
        ready = self.wait_set.wait(subscriptions, min(timeout, self.clock.poll_seconds))
        self.clock.update()
        self.cache.clock_offset = self.clock.offset
        if polls_arrivals and time.monotonic() >= self._next_poll_time:
            self._next_poll_time = time.monotonic() + ARRIVAL_POLL_SECONDS
            self.poll_odometry()
        for subscription in ready:
            if subscription in self._triggers:
                self._take_odometry([self._triggers[subscription]])
            else:
                dispatch_message(subscription)
        return bool(ready)

    def poll_odometry(self) -> None:
        """Take every robot's latest odometry, once after each `wait`."""
        if not self._polled:
            self._polled = True
            self._take_odometry(list(self._odometry))

    def get_odometry_age(self, name: str) -> float:
        """Return the seconds since a robot's latest odometry arrived."""
        return self.clock.get_time() - self.cache.get_arrival_time(name)

    def find_problems(self, max_age: float) -> Iterator[str]:
        """Describe the topics that are silent, or in a frame other than the shared one."""
        cache = self.cache
        expected = f"not in the shared frame {cache.frame!r}"
        for name, member in cache.members.items():
            if name in self.departed:
                continue
            if self.get_odometry_age(name) > max_age:
                yield f"{member.topic} is silent{self._diagnose_silence(member)}"
            elif cache.readers[name].lost:
                yield (
                    f"{member.topic} jumped to zero: if the driver has restarted, move {name} to "
                    "its origin, and restart the driver and the nodes"
                )
            elif frame := cache.readers[name].wrong_frame:
                yield f"{member.topic} is in frame {frame!r}, {expected}: give {name} an origin"
        if cache.wrong_frame:
            yield f"{ENTITIES_TOPIC} is in frame {cache.wrong_frame!r}, {expected}"

    def close(self) -> None:
        for polled in self._odometry.values():
            polled.close()
        for subscription in self._callbacks.subscriptions:
            self._node.destroy_subscription(subscription)

    def _take_odometry(self, names: Sequence[str]) -> None:
        """Ages count from arrival, so the senders' clocks do not matter."""
        for name in names:
            if message := self._odometry[name].take():
                raw, received_at = message
                self._lacks_receive_times = not self._odometry[name].has_receive_times
                self.cache.receive_odometry(name, raw, self.clock.convert_system_time(received_at))

    def _add_member(self, member: Member) -> None:
        name, previous = member.name, self.cache.members.get(member.name)
        self.cache.add_member(member)
        if name in self._odometry:
            if previous and previous.source == member.source:
                return
            self._odometry.pop(name).close()
        message_type = MESSAGE_TYPES[member.source.odom_type]
        try:
            self._odometry[name] = PolledSubscription(
                self._node, message_type, member.topic, ANY_PUBLISHER, NO_EVENTS
            )
        except RuntimeError as error:  # another robot has that topic, with another type
            self._node.get_logger().warning(f"cannot subscribe to {member.topic}: {error}")

    def _diagnose_silence(self, member: Member) -> str:
        types = {p.topic_type for p in self._node.get_publishers_info_by_topic(member.topic)}
        expected = MESSAGE_TYPES[member.source.odom_type].__name__
        if others := [name for name in types if not name.endswith(f"/{expected}")]:
            return f": it carries {others[0]}, not {expected}. Set odom_type"
        return "" if types else ": nothing publishes it"

    def _on_roster(self, member: Member) -> None:
        if member.name in self._hosted:
            return
        (self.departed.add if member.left else self.departed.discard)(member.name)
        (self.peers.discard if member.left else self.peers.add)(member.name)
        self._add_member(member)
