"""Publishing velocity commands to a robot's base, and the watchdog's topic names."""

from collections.abc import Sequence

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.duration import Duration
from rclpy.node import Node

from marl_core.fleet.cdr import pack_twist

ZERO_TWIST = (0.0, 0.0, 0.0)
HEARTBEAT_TOPIC = "policy_heartbeat"
WATCHDOG = "watchdog"  # its node's name
HEARTBEAT_SECONDS = 0.1


class CommandPublisher:
    """Publishes twists of one type. With depth 1, a reconnection replays no older command."""

    def __init__(self, node: Node, topic: str, stamped: bool) -> None:
        self.type_name = f"geometry_msgs/msg/Twist{'Stamped' * stamped}"
        self._stamped = stamped
        self.publisher = node.create_publisher(TwistStamped if stamped else Twist, topic, 1)
        self.topic: str = self.publisher.topic_name

    def send(self, twist: Sequence[float], stamp: int, frame: str) -> None:
        self.publisher.publish(pack_twist(twist, (stamp, frame) if self._stamped else None))

    def flush(self) -> None:
        """Wait up to 1 s until the last command is acknowledged."""
        self.publisher.wait_for_all_acked(Duration(seconds=1))
