"""The node's parameters."""

import re
from typing import Any

from pydantic import Field, TypeAdapter, ValidationError

from marl_core.config.body_types import BODIES, DEFAULT_RADIUS, BodyName
from marl_core.config.limits import Limits
from marl_core.config.link import Link
from marl_core.errors import InputError
from marl_core.fleet.protocol import (
    SHARED_FRAME,
    FrameId,
    Goal,
    Member,
    RobotName,
    Source,
    TopicName,
)
from marl_core.schema import describe
from marl_policy_node.inputs.topic_cache import TopicCache


class NodeSettings(Source, Limits):
    """Each field is a ROS parameter. `policy` and `armed` can be set while the node runs."""

    policy: str = Field(description="path of an ONNX policy file; setting it swaps the policy")
    role: str = Field(default="agent", description="the robot's role in the task")
    body: BodyName = Field(description="puck, rover or uav")
    armed: bool = Field(default=False, description="whether to publish cmd_vel")
    stamped: bool = Field(default=True, description="TwistStamped on cmd_vel, or else Twist")
    neighbors: list[str] | None = Field(
        default=None, description="'name' or 'name:role' of robots that run no policy node"
    )
    peers: list[RobotName] | None = Field(
        default=None, description="robots whose nodes are to come"
    )
    members: str = Field(default="[]", description="JSON: the roster entries of such robots")
    goals: str = Field(default="[]", description="JSON: objects, until /world/entities has any")
    cmd_vel: TopicName = Field(default="cmd_vel", description="the base's command topic")
    frame: FrameId = Field(default=SHARED_FRAME, description="the name of the shared frame")
    continue_alone: bool = Field(default=False, description="drive while cut off from the fleet")
    planned_peers: list[RobotName] | None = Field(
        default=None, description="robots whose nodes may start later; a swap names absent ones"
    )
    policy_group: str = Field(default="", description="robots of a group need the same policy")
    restore_policy: bool = Field(default=True, description="start with state_dir's latest policy")
    state_owner: str | None = Field(default=None, description="the fleet that owns state_dir")
    state_dir: str | None = Field(default=None, description="keeps swaps and stops over a restart")
    safety: bool = Field(default=False, description="filter commands, and refuse other frames")
    walls: bool = Field(default=True, description="keep its hull in the arena, not just its centre")
    watchdog: bool = Field(default=False, description="drive only while a watchdog listens")
    index: int | None = Field(default=None, description="number within the role")
    radius: float = Field(default=DEFAULT_RADIUS, description="m")
    speed: float | None = Field(default=None, description="m/s that an action of 1 commands")
    arena: float = Field(default=2.0, gt=0, description="half-width of the arena, m")
    range: float | None = Field(default=None, gt=0, description="m beyond which nothing is heard")
    delay: float = Field(default=0.0, description="s by which neighbours' odometry is held back")
    loss: float = Field(default=0.0, description="share of neighbours' odometry that is dropped")
    burst: float = Field(default=0.0, description="s of odometry that are dropped together")
    guard: bool = Field(default=True, description="refuse stale and impossible odometry")
    ticks: bool = Field(default=True, description="heed a simulator's /world/tick")
    lockstep: bool = Field(default=False, description="act on /world/tick")
    control_rate_hz: float | None = Field(default=None, gt=0, description="the policy's if unset")

    def get_replay_parameters(self) -> dict[str, Any]:
        """The parameters, besides its roster entry, that shape its commands."""
        excluded = {"policy", "armed", "peers", "state_dir", "watchdog", "continue_alone"}
        excluded |= {"planned_peers", "policy_group", "restore_policy", "state_owner"}
        excluded |= {*Member.model_fields, *Source.model_fields}
        return self.model_dump(exclude=excluded, exclude_defaults=True)

    def link(self) -> Link:
        try:
            return Link(**self.model_dump(include=set(Link.model_fields)))
        except ValidationError as error:
            raise InputError(f"parameter {describe(error)}") from None

    def member(self, name: str, topic: str) -> Member:
        """The robot's own roster entry. `topic` is its odometry's full name, after remapping."""
        source = self.model_dump(include=set(Source.model_fields))
        source["odom"] = topic.removeprefix(f"/{name}/")
        return self._like_me(name, self.role, self.index, source)

    def create_cache(self) -> TopicCache:
        return TopicCache(self.frame, self.safety, self._from_json("goals", list[Goal]))

    def _from_json(self, name: str, kind: Any) -> Any:
        try:
            return TypeAdapter(kind).validate_json(getattr(self, name))
        except ValidationError as error:
            raise InputError(f"parameter {name}: {describe(error)}") from None

    def listed_neighbours(self) -> list[Member]:
        """Entries for `neighbors`, which are taken to have this robot's body, and `members`."""
        entries = (entry.partition(":") for entry in self.neighbors or [] if entry)
        alike = [self._like_me(name.strip("/"), role or self.role) for name, _, role in entries]
        return alike + self._from_json("members", list[Member])

    def _like_me(
        self, name: str, role: str, index: int | None = None, source: Any = None
    ) -> Member:
        if index is None:
            digits = re.search(r"\d{1,6}$", name)
            index = int(digits[0]) if digits else 0
        speed = BODIES[self.body].speed if self.speed is None else self.speed
        try:
            return Member(
                name=name,
                role=role,
                index=index,
                body=self.body,
                radius=self.radius,
                speed=speed,
                source=Source(**source or {}),
            )
        except ValidationError as error:
            raise InputError(f"robot {name!r}: {describe(error)}") from None
