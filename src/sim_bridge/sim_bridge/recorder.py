"""Recording a simulated fleet from inside the simulator, where no message can be missed."""

import time
from pathlib import Path
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import serialize_message
from std_msgs.msg import String

from marl_core.fleet.control import STATUS_TOPIC
from marl_core.fleet.polled_subscription import PolledSubscription
from marl_core.fleet.protocol import (
    ENTITIES_TOPIC,
    FAULT_STATUS_TOPIC,
    ROSTER_DEPTH,
    ROSTER_TOPIC,
    TICK_TOPIC,
)
from sim_bridge.bag_writer import BagWriter, Topic

FLEET_TOPICS = ROSTER_TOPIC, STATUS_TOPIC, FAULT_STATUS_TOPIC


class Recorder:
    """The bag's times are the wall clock's at the start, and from there on never go back."""

    def __init__(self, node: Node, names: list[str], directory: Path) -> None:
        repeat_counts = {ROSTER_TOPIC: ROSTER_DEPTH, FAULT_STATUS_TOPIC: 1}
        topics = [
            Topic(name, "std_msgs/msg/String", True, repeat_counts.get(name, 0))
            for name in (*FLEET_TOPICS, TICK_TOPIC)
        ]
        topics += [Topic(ENTITIES_TOPIC, "visualization_msgs/msg/MarkerArray", True, 1)]
        topics += [Topic("/clock", "rosgraph_msgs/msg/Clock", False)]
        for name in names:
            topics += [Topic(f"/{name}/odom", "nav_msgs/msg/Odometry", True)]
            topics += [Topic(f"/{name}/cmd_vel", "geometry_msgs/msg/TwistStamped", False)]
        self._bag = BagWriter(directory, topics)
        self._epoch = time.time_ns() - time.monotonic_ns()
        self._robots, self._entries = len(names), 0
        everything = QoSProfile(depth=ROSTER_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._subscriptions = {
            topic: PolledSubscription(node, String, topic, everything, None)
            for topic in FLEET_TOPICS
        }

    @property
    def has_roster(self) -> bool:
        return self._entries >= self._robots

    def poll_topics(self) -> None:
        """Record what other nodes have published on FLEET_TOPICS since the last call."""
        for topic, subscription in self._subscriptions.items():
            while taken := subscription.take():
                self.note(topic, *taken)

    def note(self, topic: str, message: Any, received: int = 0) -> None:
        """`received` is the system time in ns at which a message came, if it has waited since."""
        waited = max(time.time_ns() - received, 0) if received else 0
        raw = message if isinstance(message, bytes) else serialize_message(message)
        self._entries += topic == ROSTER_TOPIC
        self._bag.write(topic, self._epoch + time.monotonic_ns() - waited, raw)

    def close(self) -> None:
        self.poll_topics()
        self._bag.close()
