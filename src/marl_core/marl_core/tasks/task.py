"""What every task provides. docs/own-task.md is the tutorial."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from marl_core.arrays import Bools, Floats, Ints
from marl_core.draws import Draws
from marl_core.errors import InputError, unknown
from marl_core.schema import Section
from marl_core.state import Objects, Robots, State

COMMON_METRICS = ("return", "collisions", "crashes", "out_of_bounds")


@dataclass(frozen=True)
class Outcome:
    """What one tick was worth. A robot's reward is its side's `team`, plus its `own`.

    Metrics are [world]. An episode's is the mean over its ticks, or the value at the `final` one.
    """

    team: Floats  # [world, side]
    own: Floats  # [world, robot]
    averaged: dict[str, Floats] = field(default_factory=dict)
    final: dict[str, Floats] = field(default_factory=dict)

    def validate(
        self, task: str, present: Bools, side_count: int, nullable: Collection[str] = ()
    ) -> None:
        """Raise InputError for a wrong shape, which NumPy would broadcast, or a non-finite value.

        The `final` metrics that are named in `nullable` may be NaN. This runs at every tick.
        """
        shape = present.shape[:1]
        validate_array(task, "team", self.team, (*shape, side_count))
        validate_array(task, "own", self.own, present.shape)
        for metrics in (self.averaged, self.final):
            for name, values in metrics.items():
                if name in COMMON_METRICS:
                    raise InputError(f"task {task}: the metric {name!r} is the simulator's own")
                validate_array(
                    task, name, values, shape, metrics is self.final and name in nullable
                )


def validate_array(
    task: str, name: str, values: Floats, shape: tuple[int, ...], allow_nan: bool = False
) -> None:
    """Raise InputError unless `values`, which `task` returned, are finite and have `shape`."""
    array = np.asarray(values)
    if array.shape != shape:
        raise InputError(f"task {task}: {name!r} has the shape {array.shape}, not {shape}")
    valid = ~np.isinf(array) if allow_nan else np.isfinite(array)
    if np.count_nonzero(valid) < array.size:  # faster than `all` on small arrays
        raise InputError(f"task {task}: {name!r} is not finite (got {array[~valid][0]})")


class Placed(NamedTuple):
    """The objects of one role."""

    position: Floats  # [world, object, 2]
    radius: Floats | float  # [object], or one for all
    present: Bools | bool = True  # [world, object]


class Task(ABC):
    """Objects, rewards and metrics, on arrays with a world axis. A task never sees physics.

    Objects of the role `obstacle` are fixed pillars, which no robot passes.
    """

    Settings: ClassVar[type[Section]] = Section
    task_id: ClassVar[str | None] = None  # overrides `Scenario.task_id`, so policies survive edits
    robot_roles: ClassVar[tuple[str, ...]] = ("agent",)
    object_roles: ClassVar[tuple[str, ...]] = ()
    # For goals that robots should reach: the robots' roles that each role of object calls for.
    needs: ClassVar[Mapping[str, tuple[str, ...]]] = MappingProxyType({})
    # The `final` metrics that are NaN in an episode where they are undefined.
    nullable_metrics: ClassVar[tuple[str, ...]] = ()
    walled: ClassVar[bool] = False
    contested: ClassVar[str | None] = None  # the metric that its roles compete over, if they do

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    @classmethod
    @cache
    def require_declared(cls, source: str) -> None:
        """Refuse class attributes that cannot be meant, such as `("agent")` for a tuple."""
        problem = None
        if not all(
            isinstance(roles, tuple) and all(isinstance(r, str) and r.isidentifier() for r in roles)
            for roles in (cls.robot_roles, cls.object_roles)
        ):
            problem = 'robot_roles and object_roles must be tuples of names, as in ("agent",)'
        elif len({*cls.robot_roles, *cls.object_roles}) < len(cls.robot_roles + cls.object_roles):
            problem = "a role is named twice"
        elif len(cls.robot_roles) < (2 if cls.contested else 1):
            problem = "it needs a robot role, and two or more if it is contested"
        elif not isinstance(cls.nullable_metrics, tuple) or cls.contested in cls.nullable_metrics:
            problem = "nullable_metrics must be a tuple of names, without the `contested` metric"
        elif not isinstance(cls.task_id, str | None):
            problem = f"task_id must be a string, not {cls.task_id!r}"
        elif not (isinstance(cls.Settings, type) and issubclass(cls.Settings, Section)):
            problem = "Settings must be a subclass of marl_core.schema.Section"
        if problem:
            raise InputError(f"task {source}: {problem}")

    def check(self, radii: list[float], half_width: float) -> None:  # noqa: B027
        """Raise InputError if the task cannot be set up for robots of these radii in this arena."""

    @abstractmethod
    def reset(self, robots: Robots, arena: Floats, draws: Draws) -> Objects:
        """Place the objects of a new episode. It may move the robots out of their way."""

    def resized(self, factor: float) -> Mapping[str, Any]:
        """The settings that change when the fleet grows by `factor`."""
        return {}

    def begin(self, state: State, draws: Draws) -> None:  # noqa: B027
        """Start the memory of one batch of episodes, if the task keeps any."""

    @abstractmethod
    def score(self, state: State, touches: Ints) -> Outcome:
        """Judge the state after a tick, in which each robot touched [world, robot] others.

        It may move objects, or change which are present, unless they are obstacles.
        """

    def scripted(self, state: State) -> Floats:
        """Actions [world, robot, 2] from the true state, for `--policy scripted`. Optional."""
        raise NotImplementedError

    def objects(self, worlds: int, **by_role: Placed) -> Objects:
        """What `reset` returns, with the roles in the order given."""
        no_codes = np.arange(0)
        parts: list[tuple[Any, ...]]
        parts = [(np.zeros((worlds, 0), bool), np.zeros((worlds, 0, 2)), no_codes, no_codes, [])]
        for role, (position, radius, present) in by_role.items():
            if role not in self.object_roles:
                raise unknown("role of object", role, self.object_roles)
            if np.shape(position)[::2] != (worlds, 2) or np.ndim(position) != 3:
                raise InputError(
                    f"the positions of {role!r} have the shape {np.shape(position)}, "
                    f"not ({worlds}, objects, 2)"
                )
            count, code = position.shape[1], len(self.robot_roles) + self.object_roles.index(role)
            present, radius = np.broadcast_to(present, (worlds, count)), np.full(count, radius)
            parts.append((present, position, np.full(count, code), np.arange(count), radius))
        columns = zip(zip(*parts, strict=True), (1, 1, 0, 0, 0), strict=True)
        return Objects(*(np.concatenate(arrays, axis=axis) for arrays, axis in columns))
