"""The simulated world's side of the topics."""

import math
import time
from typing import TYPE_CHECKING, Any

import numpy as np
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from std_msgs.msg import ColorRGBA, String
from visualization_msgs.msg import Marker, MarkerArray

from marl_core.arrays import Floats
from marl_core.dynamics.rotations import compute_rotation_matrix, rotate_to_body
from marl_core.env.batched_env import BatchedEnv
from marl_core.fleet.cdr import pack_odometry, unpack_twist_stamped
from marl_core.fleet.odometry import OdometrySensors
from marl_core.fleet.polled_subscription import PolledSubscription, SubscriptionWaitSet
from marl_core.fleet.protocol import ENTITIES_TOPIC, SHARED_FRAME, TICK_TOPIC, Tick
from marl_core.fleet.visualization_messages import TRUTH_TOPIC, PublishThrottle, Scene
from marl_core.state import SOLID_ROLE
from sim_bridge.bodies.group import QUATERNION, SPIN, VELOCITY
from sim_bridge.ground_truth import build_scene

if TYPE_CHECKING:
    from sim_bridge.recorder import Recorder

PILLAR_HEIGHT = 2.0  # m, as drawn
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
NEVER_WAITING = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


class WorldTopics:
    """Publishes odometry, objects, clock and ticks, and keeps each robot's newest command."""

    def __init__(self, node: Node, names: list[str], recorder: "Recorder | None") -> None:
        self.names, self._recorder = names, recorder
        self.twist = np.zeros((len(names), 3))
        self.answered = np.full(len(names), -1)  # the stamp of each command
        self.commanded_at = np.full(len(names), -np.inf)  # monotonic seconds
        self._entities_stamp = 0
        quiet = PublisherEventCallbacks(use_default_callbacks=False)
        self._odometry = [
            node.create_publisher(Odometry, f"/{name}/odom", LATCHED, event_callbacks=quiet)
            for name in names
        ]
        events = SubscriptionEventCallbacks(use_default_callbacks=False)
        self._commands = [
            PolledSubscription(node, TwistStamped, f"/{n}/cmd_vel", 1, events) for n in names
        ]
        self._wait_set = SubscriptionWaitSet(node, rclpy_implementation.WaitSet, 1)
        self._entities = node.create_publisher(MarkerArray, ENTITIES_TOPIC, LATCHED)
        self._ticks = node.create_publisher(String, TICK_TOPIC, LATCHED)
        self._clock = node.create_publisher(Clock, "/clock", 1)
        self._truth = node.create_publisher(String, TRUTH_TOPIC, NEVER_WAITING)
        self._watchers = PublishThrottle(self._truth)

    def unheard(self, listeners: int) -> list[str]:
        """Robots whose odometry has fewer subscribers than that."""
        return [
            name
            for name, publisher in zip(self.names, self._odometry, strict=True)
            if publisher.get_subscription_count() < listeners
        ]

    def collect(self, robot: int) -> None:
        """Take a robot's command, if one has come. One that is not finite means stop."""
        if taken := self._commands[robot].take():
            if self._recorder:
                self._recorder.note(f"/{self.names[robot]}/cmd_vel", *taken)
            self.answered[robot], twist = unpack_twist_stamped(taken[0])
            self.twist[robot] = twist if math.isfinite(sum(twist)) else 0.0
            self.commanded_at[robot] = time.monotonic()

    def await_command(self, robot: int, seconds: float) -> None:
        if self._wait_set.wait([self._commands[robot].subscription], seconds):
            self.collect(robot)

    def collect_all(self) -> None:
        for robot in range(len(self.names)):
            self.collect(robot)

    def begin(self, episodes: BatchedEnv) -> None:
        """Start an episode, which the next `publish` is the first tick of."""
        self.twist[:] = 0.0
        self._episodes = episodes
        self._sensors = OdometrySensors(self.names, episodes.draws)
        self._start = 0
        self._shown = b""

    def _publish_entities(self, stamp: int) -> None:
        episodes, objects = self._episodes, self._episodes.state.objects
        markers = [Marker(action=Marker.DELETEALL)]
        for slot in np.flatnonzero(objects.present[0]):
            marker = Marker(
                ns=episodes.scenario.roles[objects.role[slot]],
                id=int(objects.index[slot]),
                type=Marker.CYLINDER,
                color=ColorRGBA(r=1.0, g=0.75, b=0.1, a=0.8),
            )
            marker.pose.position.x, marker.pose.position.y = objects.position[0, slot].tolist()
            marker.scale.x = marker.scale.y = 2 * float(objects.radius[slot])
            marker.scale.z = PILLAR_HEIGHT if marker.ns == SOLID_ROLE else 0.01
            marker.pose.position.z = PILLAR_HEIGHT / 2 * (marker.ns == SOLID_ROLE)
            markers.append(marker)
        for marker in markers:
            marker.header.frame_id = SHARED_FRAME
            marker.header.stamp = Time(nanoseconds=stamp).to_msg()
        self._entities_stamp = stamp
        self._send(self._entities, MarkerArray(markers=markers))

    def publish(self, motion: Floats, stamp: int) -> None:
        """Publish one tick, with its sensor faults. `motion` is [robot, 13] in the shared frame."""
        episodes = self._episodes
        self._start = self._start or stamp
        objects = episodes.state.objects
        shown = b"objects" + objects.position.tobytes() + objects.present.tobytes()
        if shown != self._shown:
            self._shown = shown
            self._publish_entities(stamp)
        rotation = compute_rotation_matrix(motion[:, QUATERNION])
        twist = [rotate_to_body(rotation, motion[:, part]) for part in (VELOCITY, SPIN)]
        truth = np.concatenate([motion[:, :7], *twist], axis=1)
        reported, sent = self._sensors.read(truth, episodes.active_faults, episodes.tick)
        self._poses = truth[:, :7], np.where(sent[:, None], reported, truth)[:, :7]
        self.publishing = sent & episodes.state.robots.present[0]
        slots = np.flatnonzero(self.publishing).tolist()
        self._tick = Tick(
            seed=episodes.draws.seed,
            episode=int(episodes.draws.episodes[0]),
            step=episodes.tick,
            stamp=stamp,
            start=self._start,
            entities_stamp=self._entities_stamp,
            arena=float(episodes.state.arena[0]),
            robots=[self.names[slot] for slot in slots],
        )
        self._rows = dict(zip(slots, reported[slots].tolist(), strict=True))
        self._send(self._clock, Clock(clock=Time(nanoseconds=stamp).to_msg()))
        self.send_tick(again=False)

    def truth(self, paused: bool = False) -> Scene:
        """The tick that was published last, as it really is."""
        return build_scene(self._episodes, *self._poses, paused)

    def offer_truth(self, paused: bool) -> None:
        """Publish it, if anyone watches."""
        if self._watchers.is_due():
            self._truth.publish(String(data=self.truth(paused).model_dump_json()))

    def send_tick(self, again: bool = True) -> None:
        """Send the tick and its odometry; `again` in case some of that, or an answer, was lost."""
        tick, messages = self._tick, []
        for slot, row in self._rows.items():
            raw = pack_odometry(tick.stamp, SHARED_FRAME, f"{self.names[slot]}/base_link", row)
            messages.append((self._odometry[slot], raw))
        # A first tick goes ahead of its odometry, or nodes would take the new start for a jump.
        place = len(messages) if tick.step else 0
        messages.insert(place, (self._ticks, String(data=tick.model_dump_json())))
        for publisher, message in messages:
            self._send(publisher, message, record=not again)

    def _send(self, publisher: Any, message: Any, record: bool = True) -> None:
        if self._recorder and record:
            self._recorder.note(publisher.topic_name, message)
        publisher.publish(message)
