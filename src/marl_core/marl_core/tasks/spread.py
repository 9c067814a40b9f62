"""Spread: cover every landmark, without touching one another."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
from pydantic import Field

from marl_core.arrays import Bools, Floats, Ints, as_planar
from marl_core.draws import Draws
from marl_core.dynamics.neighbours import compute_nearest_distance
from marl_core.kernels import kernel
from marl_core.placement import require_room, scatter
from marl_core.schema import Section
from marl_core.state import Objects, Robots, State
from marl_core.tasks.scripted.spread import compute_spread_actions
from marl_core.tasks.scripted.steering import GAINS, Gains
from marl_core.tasks.task import Outcome, Placed, Task

COVER_RADIUS = 0.15  # m


class SpreadSettings(Section):
    """The `settings` of a Spread scenario."""

    landmark_spacing: float = Field(default=0.4, ge=0)
    distance_weight: float = Field(default=0.5, ge=0)
    collision_weight: float = Field(default=0.5, ge=0)
    count_each_touch: bool = True  # or else touching several costs as much as touching one


class Spread(Task):
    """One landmark for each robot that starts.

    With d_l the planar distance from landmark l to its nearest robot, a robot's reward each tick is
    -distance_weight * sum(d_l) - collision_weight * (others that it touched).
    """

    Settings = SpreadSettings
    robot_roles = ("agent",)
    object_roles = ("landmark",)
    needs = MappingProxyType({"landmark": ("agent",)})
    settings: SpreadSettings

    def check(self, radii: list[float], half_width: float) -> None:
        require_room("landmarks", [self.settings.landmark_spacing / 2] * len(radii), half_width)

    def reset(self, robots: Robots, arena: Floats, draws: Draws) -> Objects:
        slots = robots.present.shape[1]
        present = np.arange(slots) < robots.present.sum(axis=1, keepdims=True)
        footprint = np.full(slots, self.settings.landmark_spacing / 2)
        position = scatter(draws, "landmarks", footprint, present, arena)
        return self.objects(len(arena), landmark=Placed(position, COVER_RADIUS, present))

    def score(self, state: State, touches: Ints) -> Outcome:
        robots, landmarks = state.robots, state.objects
        places = as_planar(landmarks.position)
        nearest = compute_nearest_distance(places, as_planar(robots.position), robots.present)
        total, mean, coverage = _cover(nearest, landmarks.present, state.arena)
        return Outcome(
            team=-self.settings.distance_weight * total[:, None],
            own=-self.settings.collision_weight
            * (touches if self.settings.count_each_touch else touches > 0),
            averaged={"landmark_distance": mean},
            final={"coverage": coverage},
        )

    def scripted(self, state: State, gains: Mapping[int, Gains] = GAINS) -> Floats:
        return compute_spread_actions(state, gains)


@kernel
def _cover(nearest: Floats, present: Bools, arena: Floats) -> Floats:
    """The sum and the mean of each world's distances, and the share of its landmarks covered."""
    results = np.empty((3, len(arena)))
    for w in range(len(arena)):
        total, covered, count = 0.0, 0, 0
        for landmark in range(nearest.shape[1]):
            if present[w, landmark]:
                distance = nearest[w, landmark]
                # With no robot left, each landmark counts as the arena's diagonal away.
                total += distance if distance < np.inf else 8**0.5 * arena[w]
                covered += int(distance <= COVER_RADIUS)
                count += 1
        results[0, w], results[1, w], results[2, w] = total, total / count, covered / count
    return results
