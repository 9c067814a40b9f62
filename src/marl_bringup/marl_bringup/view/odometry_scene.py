"""A scene built from the robots' own odometry, for a fleet that has no simulator."""

import math
import time
from collections.abc import Mapping

from rclpy.node import Node

from marl_bringup.fleet_file import Fleet
from marl_core.fleet.protocol import SHARED_FRAME
from marl_core.fleet.visualization_messages import ObjectState, RobotState, Scene
from marl_policy_node.inputs.subscriptions import FleetSubscriptions
from marl_policy_node.inputs.topic_cache import TopicCache

ODOMETRY_TIMEOUT = 1.0  # s
MIN_ARENA, MAX_ARENA = 2.0, 1000.0
MAX_MESSAGES_PER_SCENE = 128  # from each topic


class OdometryScene:
    """It subscribes at the first `build_scene`. A `fleet` file adds its robots, goals and arena."""

    def __init__(self, node: Node, fleet: Fleet | None) -> None:
        self.frame = fleet.frame if fleet else SHARED_FRAME
        self._node, self._fleet = node, fleet
        self._listed = fleet.members() if fleet else {}
        self._arena = fleet.arena if fleet else MIN_ARENA
        self._poses: dict[str, tuple[list[float], float]] = {}  # with their arrival times
        self._subscriptions: FleetSubscriptions | None = None

    def build_scene(self, faults: Mapping[str, list[str]]) -> Scene:
        """A robot whose odometry stops, or is not finite, stays at its last finite pose."""
        subscriptions, now, robots = self._poll_topics(), time.monotonic(), []
        for name, member in subscriptions.cache.members.items():
            if name in subscriptions.departed and name not in self._listed:
                self._poses.pop(name, None)
                continue
            self._update_pose(name, subscriptions.cache)
            if name in self._poses:
                pose, arrival_time = self._poses[name]
                labels = [fault.partition(":")[2] for fault in faults.get(name, [])]
                labels += ["no odometry"] * (now - arrival_time > ODOMETRY_TIMEOUT)
                fields = member.model_dump(include={"name", "role", "body", "radius"})
                robots.append(RobotState(**fields, pose=pose, faults=labels))
        objects = [
            ObjectState(role=role, **entity._asdict())
            for (role, _), entity in subscriptions.cache.entities.items()
            if math.isfinite(sum(entity))
        ]
        if not self._fleet:
            positions = [robot.pose[:2] for robot in robots] + [[o.x, o.y] for o in objects]
            extent = max((abs(value) for position in positions for value in position), default=0.0)
            self._arena = min(max(self._arena, math.ceil(extent)), MAX_ARENA)
        return Scene(
            task="",
            episode=0,
            seconds=now,
            paused=False,
            arena=self._arena,
            robots=robots,
            objects=objects,
            scores={},
        )

    def close(self) -> None:
        """Unsubscribe, until the next `build_scene`."""
        if self._subscriptions:
            self._subscriptions.close()
            self._subscriptions = None

    def _poll_topics(self) -> FleetSubscriptions:
        if not self._subscriptions:
            cache = TopicCache(self.frame, False, self._fleet.goals if self._fleet else ())
            self._subscriptions = FleetSubscriptions(self._node, cache, [*self._listed.values()])
        for _ in range(MAX_MESSAGES_PER_SCENE):
            if not self._subscriptions.wait(0):
                break
        self._subscriptions.poll_odometry()
        return self._subscriptions

    def _update_pose(self, name: str, cache: TopicCache) -> None:
        if name in cache.odometry:
            odometry, arrival_time = cache.odometry[name]
            position, quaternion = odometry.motion[:3], odometry.motion[3:7]
            if math.isfinite(sum(position + quaternion)) and (norm := math.hypot(*quaternion)):
                self._poses[name] = [*position, *(q / norm for q in quaternion)], arrival_time
