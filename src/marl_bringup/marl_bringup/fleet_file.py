"""Fleet files, which describe real robots. docs/robots.md describes each key."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from marl_core.config.body_types import BODIES, DEFAULT_RADIUS, BodyName
from marl_core.config.limits import Limits
from marl_core.errors import InputError
from marl_core.fleet.protocol import (
    MAX_ROS_ROBOTS,
    SHARED_FRAME,
    FrameId,
    Goal,
    Member,
    RobotName,
    Source,
    TopicName,
    full_topic,
)
from marl_core.scenario_file import read_yaml
from marl_core.schema import Section, describe
from marl_core.state import SOLID_ROLE

MAX_SPEEDS = {"puck": 10.0, "rover": 10.0, "uav": 20.0}  # m/s
MIN_CROSSING_SECONDS = 0.5  # at full speed; a robot may drive this long on stale odometry
MAX_TURN_RATE = 20.0  # rad/s
MAX_ACCELERATION = 30.0  # m/s²
MAX_YAW = 6.3  # rad: a full turn, rounded up
MAX_GEOFENCE_ARENAS = 10  # distance of a geofence edge from the origin, in arena half-widths


class FleetRobot(Source, Limits):
    """One robot's keys. All but `node` and `policy` are its node's parameters as they stand."""

    body: BodyName
    role: str = "agent"
    index: int | None = Field(default=None, ge=0, lt=2**24)
    radius: float = Field(default=DEFAULT_RADIUS, gt=0)
    speed: float | None = Field(default=None, gt=0)
    cmd_vel: TopicName = "cmd_vel"
    stamped: bool = True
    range: float | None = Field(default=None, gt=0)
    guard: bool = True
    safety: bool = True
    continue_alone: bool = False
    policy: str | None = None
    node: bool = True  # false for a robot that something else drives


class Fleet(Section):
    """Robots by name. Each takes the keys that it lacks from `defaults`."""

    format: Literal[1]
    frame: FrameId = SHARED_FRAME
    use_sim_time: bool = False
    arena: float = Field(gt=0, le=1000)
    defaults: dict[str, Any] = Field(default={})
    robots: dict[RobotName, FleetRobot] = Field(min_length=1, max_length=MAX_ROS_ROBOTS)
    goals: list[Goal] = Field(default=[], max_length=1000)

    @model_validator(mode="before")
    @classmethod
    def _fill_in_defaults(cls, data: Any) -> Any:
        match data:
            case {"robots": dict(robots)}:
                for name, count in Counter(str(name).strip("/") for name in robots).items():
                    if count > 1:
                        raise ValueError(f"robots: the name {name} is used twice")
                defaults = data["defaults"] if isinstance(data.get("defaults"), dict) else {}
                filled = {
                    name: defaults | {k: v for k, v in (keys or {}).items() if v is not None}
                    for name, keys in robots.items()
                    if isinstance(keys, dict | None)
                }
                return data | {"robots": robots | filled}
        return data

    @model_validator(mode="after")
    def _validate_uniqueness(self) -> Self:
        members = self.members().values()
        commands = [full_topic(name, robot.cmd_vel) for name, robot in self.robots.items()]
        indices = [f"{member.index} of role {member.role}" for member in members]
        for kind, values in ("topic", [m.topic for m in members] + commands), ("index", indices):
            value, uses = Counter(values).most_common(1)[0]
            if uses > 1:
                raise ValueError(f"robots: the {kind} {value} is used twice")
        return self

    @model_validator(mode="after")
    def _validate_plausibility(self) -> Self:
        """Reject values that only a typo or a wrong unit explains."""
        problems = [
            *(
                f"robots.{name}.{problem}"
                for name, robot in self.robots.items()
                for problem in self._find_robot_problems(robot)
            ),
            *self._find_overlapping_origins(),
            *self._find_goal_problems(),
        ]
        if problems:
            raise ValueError(problems[0])
        return self

    def _get_extent(self) -> float:
        """Return the half-width of the square that contains the arena and every geofence."""
        edges = [abs(edge) for robot in self.robots.values() for edge in robot.geofence or ()]
        return max([self.arena, *edges])

    def _find_robot_problems(self, robot: FleetRobot) -> Iterator[str]:
        arena, extent = f"with arena {self.arena:g} m", self._get_extent()
        max_speed = min(MAX_SPEEDS[robot.body], 2 * extent / MIN_CROSSING_SECONDS)
        x, y, yaw = robot.origin or (0.0, 0.0, 0.0)
        edges = robot.geofence or [0.0]
        for key, value, maximum, unit, context in (
            ("speed", robot.speed, max_speed, "m/s", f"for a {robot.body} {arena}"),
            ("max_speed", robot.max_speed, MAX_SPEEDS[robot.body], "m/s", f"for a {robot.body}"),
            ("max_turn_rate", robot.max_turn_rate, MAX_TURN_RATE, "rad/s", "for any robot"),
            ("max_acceleration", robot.max_acceleration, MAX_ACCELERATION, "m/s²", "for any robot"),
            ("radius", robot.radius, extent, "m", arena),
            ("margin", robot.margin, extent, "m", arena),
            ("geofence", max(edges, key=abs), MAX_GEOFENCE_ARENAS * self.arena, "m", arena),
            ("origin", yaw, MAX_YAW, "rad", "for a yaw"),
            ("origin", max(x, y, key=abs), 3 * extent, "m", arena),
        ):
            if value and abs(value) > maximum:
                yield (
                    f"{key}: {value:g} {unit} is implausible {context}; "
                    f"the maximum magnitude is {maximum:g} {unit}. Check its unit"
                )

    def _find_overlapping_origins(self) -> Iterator[str]:
        """An Odometry origin is a start pose. Poses from one tracker do share an origin."""
        starts = [
            (name, robot.origin[:2], robot.radius)
            for name, robot in self.robots.items()
            if robot.origin and robot.odom_type == "odometry"
        ]
        for (first, first_xy, first_radius), (name, xy, radius) in combinations(starts, 2):
            if math.dist(first_xy, xy) < max(first_radius, radius):
                yield (
                    f"robots.{name}.origin: {name} would start on top of {first}. Give each robot "
                    "its own start pose; if their odometry shares a frame, set `frame` instead"
                )

    def _find_goal_problems(self) -> Iterator[str]:
        extent = self._get_extent()
        for index, goal in enumerate(self.goals):
            is_solid = goal.role == SOLID_ROLE  # an obstacle may extend into the arena
            if max(abs(goal.x), abs(goal.y)) > extent + goal.radius * is_solid:
                yield (
                    f"goals.{index}: x {goal.x:g} m, y {goal.y:g} m is outside the arena, "
                    f"which spans {-extent:g} to {extent:g} m"
                )
            elif goal.radius > extent and not is_solid:
                yield f"goals.{index}.radius: {goal.radius:g} m exceeds the arena, {extent:g} m"

    def members(self) -> dict[str, Member]:
        """Roster entries. By default, indices count within a role in the file's order."""
        counts: Counter[str] = Counter()
        members = {}
        for name, robot in self.robots.items():
            members[name] = Member(
                name=name,
                role=robot.role,
                index=counts[robot.role] if robot.index is None else robot.index,
                body=robot.body,
                radius=robot.radius,
                speed=robot.speed or BODIES[robot.body].speed,
                source=Source(**robot.model_dump(include=set(Source.model_fields))),
            )
            counts[robot.role] += 1
        return members


def load_fleet(path: Path) -> Fleet:
    try:
        return Fleet.model_validate(read_yaml(path, "fleet"))
    except ValidationError as error:
        raise InputError(f"fleet {path}: {describe(error)}") from None
