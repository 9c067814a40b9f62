"""The scenario schema. docs/scenarios.md describes each key."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import (
    Field,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from marl_core.arrays import Bools
from marl_core.config.faults import Fault, compute_first_tick
from marl_core.config.limits import Limits
from marl_core.config.link import Link
from marl_core.config.team import Team
from marl_core.config.training import Training
from marl_core.errors import InputError, unknown
from marl_core.placement import require_room
from marl_core.plugins import compute_source_digest, is_file, plugin_name
from marl_core.schema import MAX_ROBOTS, Plugin, Section, describe
from marl_core.tasks import Task, find_task

ALL = "all"  # the one side of a cooperative task
AREA_PER_ROBOT = 4.0  # m², where a scenario gives no arena


class Robot(NamedTuple):
    """One robot of a scenario. `index` counts within its role."""

    name: str
    team: Team
    index: int  # type: ignore[assignment]


class Scenario(Section):
    """A task, the teams that take part in it, and their world."""

    format: Literal[1]
    task: Plugin
    episode_seconds: float = Field(default=20.0, gt=0, le=86400)
    control_rate_hz: float = Field(default=10.0, ge=2, le=120)
    teams: list[Team] = Field(min_length=1)
    arena: float | None = Field(default=None, gt=0, le=1000)
    start_overlap: bool = False
    fast_rate_hz: float = Field(default=40.0, ge=10, le=1000)
    link: Link = Field(default_factory=Link)
    faults: list[Fault] = Field(default=[], max_length=10_000)
    guard: bool = True
    safety: bool = False
    limits: Limits = Field(default_factory=Limits)
    settings: SerializeAsAny[Section] = Field(default={}, validate_default=True)
    training: Training = Field(default_factory=Training)

    @field_validator("task")
    @classmethod
    def _known_task(cls, task: str) -> str:
        _compute_task_id(task)  # loads the file and caches its digest, before any later edit
        return task

    @field_validator("settings", mode="before")
    @classmethod
    def _task_settings(cls, settings: Any, info: ValidationInfo) -> Section:
        if "task" not in info.data:
            return Section()
        return find_task(info.data["task"]).Settings.model_validate(settings, context=info.context)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        task = self.task_type
        for team in self.teams:
            if team.role not in task.robot_roles:
                raise unknown(f"role for team {team.name}:", team.role, task.robot_roles)
        fewest, most = (sum(team.count[end] for team in self.teams) for end in (0, 1))
        if fewest < 1 or most > MAX_ROBOTS:
            raise ValueError(f"teams: counts must add up to 1 to {MAX_ROBOTS}, not {fewest}-{most}")
        for names in ([t.name for t in self.teams], [r.name for r in self.robots]):
            name, uses = Counter(names).most_common(1)[0]
            if uses > 1:
                raise ValueError(f"teams: the name {name!r} is used twice")
        if self.ticks < 1:
            raise ValueError(f"episode_seconds: {self.episode_seconds} is under one control tick")
        names = [robot.name for robot in self.robots]
        for fault in self.faults:
            if fault.robot not in names:
                raise unknown("robot in faults:", fault.robot, names)
            if fault.start >= self.episode_seconds:
                raise ValueError(
                    f"faults: {fault.robot}:{fault.kind} starts at {fault.start:g} s, "
                    f"when the {self.episode_seconds:g} s episode is over"
                )
            rate = self.control_rate_hz
            end_tick = compute_first_tick(fault.end or self.episode_seconds, rate)
            if compute_first_tick(fault.start, rate) >= min(end_tick, self.ticks):
                raise ValueError(
                    f"faults: {fault} covers no control tick. Ticks are {1 / rate:g} s apart, "
                    f"from 0 to {(self.ticks - 1) / rate:g} s"
                )
        radii = [robot.team.radius for robot in self.robots]
        if not self.start_overlap:
            require_room("robots", radii, self.half_width(most))
        task(self.settings).check(radii, self.half_width(most))
        if self.training.schedule:
            self.stages()
        return self

    @property
    def task_type(self) -> type[Task]:
        return find_task(self.task)

    @property
    def task_name(self) -> str:
        """What its policy files call the task, wherever a user's own file lies."""
        return plugin_name(self.task)

    @property
    def task_id(self) -> str:
        """What distinguishes the task from others of the same `task_name`."""
        return _compute_task_id(self.task)

    @property
    def ticks(self) -> int:
        """Control ticks in an episode."""
        return round(self.episode_seconds * self.control_rate_hz)

    @property
    def roles(self) -> tuple[str, ...]:
        """Every role of the task, the robots' first."""
        return self.task_type.robot_roles + self.task_type.object_roles

    @property
    def robots(self) -> list[Robot]:
        """Every robot that an episode may hold, team by team."""
        in_role: Counter[str] = Counter()
        robots = []
        for team in self.teams:
            for number in range(team.count[1]):
                robots.append(Robot(f"{team.name}{number}", team, in_role[team.role]))
                in_role[team.role] += 1
        return robots

    @property
    def sides(self) -> dict[str, Bools]:
        """Which of `robots` play together: each role in a competitive task, and otherwise ALL."""
        roles, task = np.array([robot.team.role for robot in self.robots]), self.task_type
        if task.contested:
            return {role: roles == role for role in task.robot_roles}
        return {ALL: np.ones(len(roles), dtype=bool)}

    def stages(self) -> dict[int, "Scenario"]:
        """What `training.schedule` makes of it, by first step. Each change adds to the last."""
        stage = self.changed(training=self.training.model_dump() | {"schedule": []})
        stages = {0: stage}
        for number, change in enumerate(self.training.schedule):
            data = stage.model_dump()
            data |= {key: data[key] | getattr(change, key) for key in ("settings", "link")}
            data["arena"] = data["arena"] if change.arena is None else change.arena
            stage = stages[change.step] = parse_scenario(data, f"training.schedule.{number}")
        return stages

    def half_width(self, robots: int) -> float:
        """Half the side of the arena in an episode with this many robots."""
        return self.arena or math.sqrt(AREA_PER_ROBOT * robots) / 2

    def with_robots(self, total: int) -> "Scenario":
        """Spread `total` robots over the teams in their proportions, at the same density."""
        if not 1 <= total <= MAX_ROBOTS:
            raise InputError(f"robots must be 1 to {MAX_ROBOTS}, not {total}")
        weights = [sum(team.count) for team in self.teams]
        shares = [divmod(total * weight, sum(weights)) for weight in weights]
        counts = [whole for whole, _ in shares]
        by_remainder = sorted(range(len(shares)), key=lambda team: -shares[team][1])
        for team in by_remainder[: total - sum(counts)]:
            counts[team] += 1
        teams = [t.model_dump() | {"count": n} for t, n in zip(self.teams, counts, strict=True)]
        factor = total / len(self.robots)
        arena = self.arena and self.arena * math.sqrt(factor)
        settings = self.settings.model_dump() | {**self.task_type(self.settings).resized(factor)}
        return self.changed(teams=teams, arena=arena, settings=settings)

    def with_faults(self, faults: Sequence[Fault], guard: bool = True) -> "Scenario":
        """Add `faults` to its own. A false `guard` turns the guard off."""
        return self.changed(faults=[*self.faults, *faults], guard=self.guard and guard)

    def changed(self, **keys: Any) -> "Scenario":
        """A validated copy with these top-level keys replaced."""
        return parse_scenario(self.model_dump() | keys, "scenario")


def _compute_task_id(task: str) -> str:
    """Return the class's own `task_id`, else its file's digest, else its registered name."""
    return find_task(task).task_id or (compute_source_digest(task) if is_file(task) else task)


def parse_scenario(data: Any, source: str, directory: Path = Path()) -> Scenario:
    """Validate plain data. `source` prefixes errors, and paths are relative to `directory`."""
    try:
        return Scenario.model_validate(data, context={"directory": directory})
    except ValidationError as error:
        raise InputError(f"{source}: {describe(error)}") from None
