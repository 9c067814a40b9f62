"""The true state of a batch of worlds. Tasks and physics see it; policies see only rows."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from marl_core.arrays import Bools, Floats, Ints, Planar, as_planar
from marl_core.errors import InputError
from marl_core.kernels import kernel

SOLID_ROLE = "obstacle"  # its objects are fixed pillars
WALL_GAP = 0.002  # m within which a robot touches a wall or a pillar
KINDS: dict[str, type] = {
    **dict.fromkeys(("position", "velocity", "z", "vz", "yaw", "speed", "radius", "arena"), float),
    **dict.fromkeys(("body", "role", "index"), int),
    "present": bool,
}


class HeadingCache:
    """Yaws as unit vectors, and within ±π. Only those that have changed are worked out again."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.heading: Planar = np.ones(shape, dtype=complex)
        self.wrapped: Floats = np.zeros(shape)
        self._yaw = np.zeros(shape)

    def at(self, yaw: Floats) -> Self:
        _point(yaw.ravel(), self._yaw.ravel(), self.heading.ravel(), self.wrapped.ravel())
        return self


@kernel
def _point(yaw: Floats, last: Floats, heading: Planar, wrapped: Floats) -> None:
    for i in range(len(yaw)):
        if yaw[i] != last[i]:
            last[i], heading[i] = yaw[i], complex(math.cos(yaw[i]), math.sin(yaw[i]))
            wrapped[i] = yaw[i] - 2 * math.pi * np.floor(yaw[i] / (2 * math.pi) + 0.5)


class FixedShapeArrays:
    """Its arrays keep their shape, type and memory, which physics and compiled loops hold on to.

    So assigning to one writes into it, as `[...] =` does.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            kind = KINDS.get(name)
            vars(self)[name] = np.require(value, kind, ["C", "W"]) if kind else value
        elif value is not (held := vars(self)[name]):
            where = f"{type(self).__name__.lower()}.{name}"
            if not isinstance(held, np.ndarray):
                raise InputError(f"{where} cannot be replaced")
            if np.shape(value) != held.shape:
                raise InputError(f"{where} has the shape {held.shape}, not {np.shape(value)}")
            held[...] = value


@dataclass
class Robots(FixedShapeArrays):
    """Arrays of [world, robot] unless noted, in SI units and the shared frame.

    Every world has the same slots. `present` is false for one that is unused or has left.
    """

    present: Bools
    position: Floats  # [world, robot, 2]
    velocity: Floats  # [world, robot, 2]
    z: Floats
    vz: Floats
    yaw: Floats
    speed: Floats  # what an action of 1 commands
    body: Ints  # [robot]
    role: Ints  # [robot], into the scenario's roles
    index: Ints  # [robot], within the role
    radius: Floats  # [robot]
    broken: Bools = field(init=False)  # it has a `broken` fault
    motor_loss: Floats = field(init=False)  # fraction of each command that a `motor` fault removes

    def __post_init__(self) -> None:
        self.broken, self.motor_loss = np.zeros_like(self.present), np.zeros_like(self.yaw)

    @property
    def headings(self) -> HeadingCache:
        return self._headings.at(self.yaw)

    @cached_property
    def _headings(self) -> HeadingCache:
        return HeadingCache(self.yaw.shape)

    def outermost(self) -> Floats:
        """The larger of |x| and |y|."""
        size = np.abs(self.position)
        return np.maximum(size[..., 0], size[..., 1])


@dataclass
class Objects(FixedShapeArrays):
    """What a task puts in the world besides robots."""

    present: Bools  # [world, object]
    position: Floats  # [world, object, 2]
    role: Ints  # [object]
    index: Ints  # [object]
    radius: Floats  # [object]

    def select(self, which: Bools) -> "Objects":
        """A copy of some, by a mask [object]."""
        present, position = self.present[:, which].copy(), self.position[:, which].copy()
        return Objects(present, position, self.role[which], self.index[which], self.radius[which])


@dataclass
class State(FixedShapeArrays):
    """Robots and objects in a square arena around the origin."""

    robots: Robots
    objects: Objects
    arena: Floats  # [world], half-width
    walled: bool = False
    roles: tuple[str, ...] = ()  # the names of the robots' and objects' roles

    def __post_init__(self) -> None:
        objects = self.objects
        shape = len(self.arena), len(objects.role)
        shapes = {
            "present": shape,
            "position": (*shape, 2),
            "index": shape[1:],
            "radius": shape[1:],
        }
        for name, wanted in shapes.items():
            if (found := getattr(objects, name).shape) != wanted:
                raise InputError(f"objects.{name} has the shape {found}, not {wanted}")

    def of_role(self, role: str) -> Bools:
        """Which objects have this role, [object]."""
        return np.array([self.roles[code] == role for code in self.objects.role], dtype=bool)

    @cached_property
    def pillars(self) -> Objects | None:
        """The obstacles, if the task has that role."""
        return self.objects.select(self.of_role(SOLID_ROLE)) if SOLID_ROLE in self.roles else None

    def at_wall(self) -> Bools:
        """The robots that touch a wall, [world, robot]."""
        if not self.walled:
            return np.zeros_like(self.robots.present)
        outer = self.robots.outermost() + self.robots.radius
        return (outer > self.arena[:, None] - WALL_GAP) & self.robots.present

    def at_pillar(self) -> Bools:
        """The robots that touch a pillar, [world, robot]."""
        if not self.pillars:
            return np.zeros_like(self.robots.present)
        touching = gaps_to_pillars(self.robots, self.pillars) < WALL_GAP
        return np.asarray(touching.any(axis=2))


def gaps_to_pillars(robots: Robots, pillars: Objects) -> Floats:
    """[world, robot, pillar] in m: negative in an overlap, and infinite if either is absent."""
    apart = np.abs(as_planar(robots.position)[..., None] - as_planar(pillars.position)[:, None])
    present = robots.present[..., None] & pillars.present[:, None]
    return np.where(present, apart - robots.radius[:, None] - pillars.radius, np.inf)
