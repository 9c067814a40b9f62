"""Formation keeping: robots hold an even ring around a beacon, which moves among pillars."""

import numpy as np
from pydantic import Field

from marl_core.arrays import Floats, Ints, Planar, as_planar, as_vectors
from marl_core.draws import Draws
from marl_core.placement import require_room, scatter
from marl_core.schema import Section
from marl_core.state import Objects, Robots, State
from marl_core.tasks import Outcome, Placed, Task

IN_PLACE = 0.2  # m from its place within which a robot is in formation
TICK = 0.1  # s, at the scenario's control rate


class Settings(Section):
    """The scenario's `settings`. Unknown keys and bad values are refused."""

    ring_radius: float = Field(default=0.9, gt=0)
    beacon_speed: float = Field(default=0.25, ge=0)
    obstacles: int = Field(default=5, ge=0, le=1000)
    obstacle_radius: float = Field(default=0.25, ge=0.04)
    collision_weight: float = Field(default=2.0, ge=0)


class Formation(Task):
    """Nobody is given a place: the ring may turn, and it closes up when a robot leaves."""

    Settings = Settings
    robot_roles = ("agent",)
    object_roles = ("beacon", "obstacle")  # the role `obstacle` is solid

    def check(self, radii: list[float], half_width: float) -> None:
        require_room("pillars and robots", self._footprints(radii).tolist(), half_width)

    def reset(self, robots: Robots, arena: Floats, draws: Draws) -> Objects:
        worlds, count = len(arena), self.settings.obstacles
        present = np.c_[np.ones((worlds, count), dtype=bool), robots.present]
        places = scatter(draws, "places", self._footprints(robots.radius), present, arena)
        robots.position[...] = places[:, count:]  # clear of the pillars
        beacon = draws.uniform("beacon", 2, -0.5, 0.5) * arena[:, None]
        return self.objects(
            worlds,
            beacon=Placed(beacon[:, None], radius=0.1),
            obstacle=Placed(places[:, :count], self.settings.obstacle_radius),
        )

    def begin(self, state: State, draws: Draws) -> None:
        heading = draws.uniform("course", 1, -np.pi, np.pi)[:, 0]
        self.course = self.settings.beacon_speed * as_vectors(np.exp(1j * heading))  # [world, 2]

    def score(self, state: State, touches: Ints) -> Outcome:
        robots, beacon = state.robots, state.objects.position[:, 0]
        error = np.abs(self._to_place(state)) * robots.present
        count = np.maximum(robots.present.sum(axis=1), 1)
        bumps = touches + state.at_pillar()

        # The beacon bounces where the ring would leave the arena.
        at_edge = np.abs(beacon) > state.arena[:, None] - self.settings.ring_radius
        self.course[at_edge & (beacon * self.course > 0)] *= -1
        beacon += TICK * self.course

        return Outcome(
            team=-error.sum(axis=1, keepdims=True) / count[:, None],
            own=-self.settings.collision_weight * bumps,
            averaged={
                "formation_error": error.sum(axis=1) / count,
                "in_formation": ((error < IN_PLACE) & robots.present).sum(axis=1) / count,
            },
        )

    def scripted(self, state: State) -> Floats:
        """Go with the beacon and toward one's place, and slide around whatever is in the way."""
        robots, pillars = state.robots, state.pillars
        assert pillars
        wanted = 3 * self._to_place(state) + as_planar(self.course)[:, None]
        wanted /= np.maximum(np.abs(wanted) / robots.speed, 1)
        solid = as_planar(np.concatenate([robots.position, pillars.position], axis=1))
        offset = solid[:, None] - as_planar(robots.position)[..., None]  # [world, robot, solid]
        gap = np.abs(offset) - robots.radius[:, None] - np.r_[robots.radius, pillars.radius]
        toward = offset / np.maximum(np.abs(offset), 1e-9)
        closing = wanted[..., None] * toward.conj()  # its real part is the speed of approach
        braking = 0.3 * (as_planar(robots.velocity)[..., None] * toward.conj()).real
        excess = np.maximum(closing.real - 3 * (gap - 0.06 - braking), 0)
        excess *= np.c_[robots.present, pillars.present][:, None]
        wanted -= (excess * toward * (1 - 0.5j * np.sign(closing.imag))).sum(axis=2)
        return as_vectors(wanted / robots.speed)

    def _footprints(self, robot_radii: Floats | list[float]) -> Floats:
        """Pillars first, with room between them for a robot to pass."""
        pillar = self.settings.obstacle_radius + 1.5 * max(robot_radii)
        return np.r_[np.full(self.settings.obstacles, pillar), robot_radii]

    def _to_place(self, state: State) -> Planar:
        """From each robot to its corner of the regular polygon that fits best, as x + iy."""
        present = state.robots.present
        around = as_planar(state.robots.position - state.objects.position[:, :1])
        rank = np.where(present, np.angle(around), np.inf).argsort(axis=1).argsort(axis=1)
        corner = np.exp(2j * np.pi * rank / np.maximum(present.sum(axis=1, keepdims=True), 1))
        turn = np.angle((around * corner.conj() * present).sum(axis=1, keepdims=True))
        return self.settings.ring_radius * corner * np.exp(1j * turn) - around
