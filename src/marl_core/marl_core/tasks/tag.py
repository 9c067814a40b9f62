"""Tag: pursuers catch evaders among pillars, inside a soft boundary."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from pydantic import Field

from marl_core.arrays import Bools, Floats, Ints, as_planar
from marl_core.draws import Draws
from marl_core.placement import require_room, scatter
from marl_core.schema import CountRange, Section
from marl_core.state import Objects, Robots, State
from marl_core.tasks.scripted.tag import Parameters, compute_tag_actions
from marl_core.tasks.task import Outcome, Placed, Task

EVADER, PURSUER = range(2)
FREE = 0.9  # share of the half-width within which the boundary costs nothing
START_GAP = 0.01  # m between a pillar and anything else at the start


class TagSettings(Section):
    """The `settings` of a Tag scenario."""

    obstacles: CountRange = (2, 4)
    obstacle_radius: float = Field(default=0.4, ge=0.04, le=10)
    reach: float | None = Field(default=None, gt=0)  # None for the sum of the two radii
    catch: Literal["tick", "onset"] = "tick"
    boundary_weight: float = Field(default=1.0, ge=0)
    collision_weight: float = Field(default=0.0, ge=0)


def boundary_penalty(place: Floats) -> Floats:
    """B(z) of z = max(|x|, |y|) / half-width: 0, then 10 (z - 0.9), then min(e^(2z - 2), 10)."""
    outside = np.exp(np.minimum(2 * place - 2, np.log(10)))
    return np.where(place < 1, 10 * np.maximum(place - FREE, 0), outside)


class Tag(Task):
    """A catch is a pursuer and an evader within `reach` in the plane, each tick or at its onset.

    Each catch gives every pursuer 1 and every evader -1. An evader also pays boundary_weight * B.
    Any robot pays collision_weight for each robot or pillar that it touches.
    """

    Settings = TagSettings
    robot_roles = ("evader", "pursuer")
    object_roles = ("obstacle",)
    contested = "catches"
    settings: TagSettings

    def check(self, radii: list[float], half_width: float) -> None:
        pillars = [self.settings.obstacle_radius + START_GAP] * self.settings.obstacles[1]
        require_room("pillars and robots", [*pillars, *radii], half_width)

    def resized(self, factor: float) -> dict[str, list[int]]:
        return {"obstacles": [round(count * factor) for count in self.settings.obstacles]}

    def reset(self, robots: Robots, arena: Floats, draws: Draws) -> Objects:
        """The pillars go first, since they are the largest, and the robots then between them."""
        low, high = self.settings.obstacles
        present = np.arange(high) < np.floor(draws.uniform("obstacles", 1, low, high + 1))
        radius = np.full(high, self.settings.obstacle_radius)
        places = scatter(
            draws,
            "pillars and robots",
            np.r_[radius + START_GAP, robots.radius],
            np.concatenate([present, robots.present], axis=1),
            arena[:, None] * np.repeat([FREE, 1.0], [high, len(robots.radius)]),
        )
        robots.position[...] = places[:, high:]
        return self.objects(len(arena), obstacle=Placed(places[:, :high], radius, present))

    def begin(self, state: State, draws: Draws) -> None:
        robots = state.robots
        self._evader = robots.role == EVADER
        radii = robots.radius[self._evader, None] + robots.radius[~self._evader]
        self._reach = self.settings.reach or radii
        self._held: Bools = np.asarray(False)
        self._catches = np.zeros(len(state.arena))

    def score(self, state: State, touches: Ints) -> Outcome:
        robots, settings, evader = state.robots, self.settings, self._evader
        position = as_planar(robots.position)
        held = np.abs(position[:, evader, None] - position[:, None, ~evader]) < self._reach
        held &= robots.present[:, evader, None] & robots.present[:, None, ~evader]
        catches = (held & ~self._held if settings.catch == "onset" else held).sum(axis=(1, 2))
        self._held, self._catches = held, self._catches + catches
        place = robots.outermost() / state.arena[:, None]
        cost = settings.boundary_weight * boundary_penalty(place) * evader
        if settings.collision_weight:
            cost += settings.collision_weight * (touches + state.at_pillar())
        team = catches[:, None] * np.array([-1.0, 1.0])
        return Outcome(team, -cost * robots.present, {}, {"catches": self._catches})

    def scripted(self, state: State, parameters: Mapping[str, Parameters] | None = None) -> Floats:
        return compute_tag_actions(state, self._evader, parameters)
