"""The latest message of each robot and object, shared by a process's nodes. Imports no ROS."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from marl_core.arrays import Floats
from marl_core.config.body_types import BODIES, OBJECT
from marl_core.fleet.cdr import SECOND, Odom
from marl_core.fleet.odometry import to_readings
from marl_core.fleet.protocol import Goal, Member, Tick
from marl_core.fleet.sources import Reader
from marl_core.perception.observation import COLUMN, COLUMNS

NO_ODOMETRY = Odom(-1, (0.0,) * 10), -math.inf
MARKER_ADD = 0  # visualization_msgs' Marker.ADD
STATIC_COLUMNS = [COLUMN[n] for n in ("x", "y", "radius", "max_speed", "body", "role", "index")]


class Entity(NamedTuple):
    """An object of the task, from a marker."""

    x: float
    y: float
    radius: float


class LatestReadings(NamedTuple):
    """Each member's latest odometry, [member, ...]."""

    readings: Floats
    stamps: Floats
    arrival_times: Floats


def get_marker_stamp(markers: Sequence[Any]) -> int:
    return next((m.header.stamp.sec * SECOND + m.header.stamp.nanosec for m in markers), -1)


class TopicCache:
    """Members stay in the order in which they were added. Times are seconds on the local clock.

    If `strict`, data in a frame other than `frame` is rejected. `goals` are the objects until
    markers arrive.
    """

    def __init__(self, frame: str, strict: bool, goals: Iterable[Goal] = ()) -> None:
        self.frame, self._strict = frame, strict
        self.members: dict[str, Member] = {}
        self.readers: dict[str, Reader] = {}
        self.odometry: dict[str, tuple[Odom, float]] = {}  # with its arrival time
        self.entities: dict[tuple[str, int], Entity] = {}  # by role and id
        self.clock_offset: float | None = None  # s that convert an arrival time to the ROS clock
        self.wrong_frame = ""  # of the entities
        self._entities_stamp = -1
        self._latest: LatestReadings | None = None
        self._table: tuple[Floats, list[str]] | None = None
        role_counts: Counter[str] = Counter()
        for goal in goals:
            self.entities[goal.role, role_counts[goal.role]] = Entity(goal.x, goal.y, goal.radius)
            role_counts[goal.role] += 1

    def add_member(self, member: Member) -> None:
        """A restarted node's robot is back at its origin, so a known member gets a new reader."""
        self.members[member.name] = member
        self.readers[member.name] = Reader(member.source, self.frame, self._strict)
        self._latest = self._table = None

    def receive_odometry(self, name: str, raw: bytes, arrival_time: float) -> None:
        self.odometry[name] = self.readers[name].read(raw, arrival_time), arrival_time
        self._latest = None

    def receive_entities(self, markers: Sequence[Any]) -> None:
        """Each MarkerArray is the complete set, since a late subscriber gets only the last one."""
        added = [marker for marker in markers if marker.action == MARKER_ADD]
        frames = {marker.header.frame_id.lstrip("/") for marker in added}
        self.wrong_frame = min(frames - {"", self.frame}, default="")
        if self.wrong_frame and self._strict:
            return
        self.entities = {
            (m.ns, m.id): Entity(m.pose.position.x, m.pose.position.y, m.scale.x / 2) for m in added
        }
        self._table = None
        self._entities_stamp = get_marker_stamp(markers)

    def get_arrival_time(self, name: str) -> float:
        """Return when a robot's latest odometry arrived, or -inf."""
        return self.odometry.get(name, NO_ODOMETRY)[1]

    def is_complete(self, tick: Tick) -> bool:
        """Whether everything that the simulator published for `tick` has arrived."""
        return self._entities_stamp == tick.entities_stamp and all(
            self.odometry.get(name, NO_ODOMETRY)[0].stamp == tick.stamp for name in tick.robots
        )

    def get_latest_readings(self) -> LatestReadings:
        if self._latest is None:
            received = [self.odometry.get(name, NO_ODOMETRY) for name in self.members]
            self._latest = LatestReadings(
                to_readings(np.array([odometry.motion for odometry, _ in received])),
                np.array([odometry.stamp for odometry, _ in received]),
                np.array([arrival_time for _, arrival_time in received]),
            )
        return self._latest

    def get_table(self) -> tuple[Floats, list[str]]:
        """Return a row for each member, without motion, and each entity; and the role names."""
        if self._table is None:
            members, entities = self.members.values(), self.entities.items()
            roles = list({m.role: 0 for m in members} | {role: 0 for role, _ in self.entities})
            rows = [
                (0.0, 0.0, m.radius, m.speed, BODIES[m.body].code, roles.index(m.role), m.index)
                for m in members
            ]
            rows += [(*entity, 0.0, OBJECT, roles.index(role), n) for (role, n), entity in entities]
            table = np.zeros((len(rows), len(COLUMNS)))
            table[:, STATIC_COLUMNS] = rows
            self._table = table, roles
        return self._table
