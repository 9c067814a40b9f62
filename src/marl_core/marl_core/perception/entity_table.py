"""The table that observations are gathered from: a row for each robot, then for each object."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import override

import numpy as np

from marl_core.arrays import Bools, Floats, Ints, Planar, as_planar
from marl_core.kernels import jit_helper, kernel
from marl_core.perception.observation import COLUMN
from marl_core.perception.sensors import READING
from marl_core.state import State


class EntityTable(ABC):
    """The entities of a batch of worlds."""

    role_names: Sequence[str]
    role: Ints  # [row], index into role_names
    body: Ints  # [robot]
    speed: Floats  # [world, robot], m/s that an action of 1 commands

    @abstractmethod
    def read(self, columns: Sequence[str]) -> tuple[Floats, Bools]:
        """Return float32 values [world, row, column], not to be modified, and row presence."""

    @abstractmethod
    def get_positions(self) -> Planar:
        """Return a new array [world, row]."""


class ArrayTable(EntityTable):
    """A table from `values` [world, row, COLUMNS], whose first `robot_count` rows are robots."""

    def __init__(self, values: Floats, role_names: Sequence[str], robot_count: int) -> None:
        self._values, self.role_names = values, role_names
        self.role = values[0, :, COLUMN["role"]].astype(int)
        self.body = values[0, :robot_count, COLUMN["body"]].astype(int)
        self.speed = values[:, :robot_count, COLUMN["max_speed"]]

    @override
    def read(self, columns: Sequence[str]) -> tuple[Floats, Bools]:
        values = self._values[..., [COLUMN[name] for name in columns]].astype(np.float32)
        return values, np.ones(values.shape[:2], dtype=bool)

    @override
    def get_positions(self) -> Planar:
        return as_planar(self._values[..., :2])


class StateTable(EntityTable):
    """A live view of a simulator's `state`. `read` reuses its buffer for the same columns."""

    def __init__(self, state: State) -> None:
        self._state, self.role_names = state, state.roles
        self.role = np.concatenate([state.robots.role, state.objects.role])
        self.body, self.speed = state.robots.body, state.robots.speed
        self._buffers: dict[tuple[str, ...], tuple[Floats, Ints]] = {}
        self._static_bytes: list[bytes] = []

    @override
    def read(self, columns: Sequence[str]) -> tuple[Floats, Bools]:
        state, robots, objects = self._state, self._state.robots, self._state.objects
        if len(unique := tuple(dict.fromkeys(columns))) < len(columns):
            values, present = self.read(unique)
            return values[..., [unique.index(name) for name in columns]], present
        # A task may change these during an episode, but few do.
        static_bytes = [
            a.tobytes() for a in (self.speed, robots.radius, objects.radius, state.arena)
        ]
        if static_bytes != self._static_bytes:
            self._static_bytes, self._buffers = static_bytes, {}
        if unique not in self._buffers:
            self._buffers[unique] = self._create_buffer(unique)
        values, motion_columns = self._buffers[unique]
        motion = robots.position, robots.z, robots.velocity, robots.vz, robots.headings.wrapped
        _write_motion(values, motion_columns, motion, objects.position)
        present = np.ones(values.shape[:2], dtype=bool)
        if not (robots.present.all() and objects.present.all()):
            np.concatenate([robots.present, objects.present], axis=1, out=present)
        return values, present

    @override
    def get_positions(self) -> Planar:
        groups = self._state.robots, self._state.objects
        return np.concatenate([as_planar(group.position) for group in groups], axis=1)

    def _create_buffer(self, columns: tuple[str, ...]) -> tuple[Floats, Ints]:
        """Return values with the static columns filled in, and each READING's column or -1."""
        state, robots, objects = self._state, self._state.robots, self._state.objects
        values = np.zeros((len(state.arena), len(self.role), len(columns)), np.float32)
        static_columns = {
            "radius": np.concatenate([robots.radius, objects.radius]),
            "index": np.concatenate([robots.index, objects.index]),
            "role": self.role,
            "arena": state.arena[:, None],
        }
        for index, name in enumerate(columns):
            if name in static_columns:
                values[..., index] = static_columns[name]
            elif name in ("max_speed", "body"):
                values[:, : len(self.body), index] = self.body if name == "body" else self.speed
        return values, np.array([columns.index(n) if n in columns else -1 for n in READING])


@kernel
def _write_motion(
    values: Floats, motion_columns: Ints, motion: tuple[Floats, ...], object_position: Floats
) -> None:
    position, heights, velocity, vertical_speeds, yaws = motion
    x, y, z, vx, vy, vz, yaw = motion_columns
    for w in range(len(values)):
        for i in range(position.shape[1]):
            _set_value(values, w, i, x, position[w, i, 0])
            _set_value(values, w, i, y, position[w, i, 1])
            _set_value(values, w, i, z, heights[w, i])
            _set_value(values, w, i, vx, velocity[w, i, 0])
            _set_value(values, w, i, vy, velocity[w, i, 1])
            _set_value(values, w, i, vz, vertical_speeds[w, i])
            _set_value(values, w, i, yaw, yaws[w, i])
        for k in range(object_position.shape[1]):
            _set_value(values, w, position.shape[1] + k, x, object_position[w, k, 0])
            _set_value(values, w, position.shape[1] + k, y, object_position[w, k, 1])


@jit_helper
def _set_value(values: Floats, world: int, row: int, column: int, value: float) -> None:
    if column >= 0:
        values[world, row, column] = value
