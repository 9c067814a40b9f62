"""Accumulating the metrics of a batch of episodes. docs/evaluation.md defines them."""

from collections.abc import Mapping

import numpy as np

from marl_core.arrays import Bools, Floats, Ints
from marl_core.dynamics.fast import FastPhysics
from marl_core.dynamics.physics import Physics
from marl_core.kernels import kernel
from marl_core.state import State
from marl_core.tasks.task import Outcome

type Scores = dict[str, Floats]  # each metric's value in each episode; NaN where it is undefined
CONTACTS, CRASHES, OUT_OF_BOUNDS, TICKS = range(4)


class MetricsAccumulator:
    """`sides` is `Scenario.sides`. `total_outcome` holds the sums of the rewards."""

    def __init__(self, state: State, sides: Mapping[str, Bools], physics: Physics) -> None:
        self._has_crashes = not isinstance(physics, FastPhysics)  # planar models cannot fall
        self._state, self._initially_present = state, state.robots.present.copy()
        shape = world_count, robot_count = state.robots.present.shape
        self._robots_by_suffix = {"": np.ones(robot_count, dtype=bool)}
        if len(sides) > 1:
            self._robots_by_suffix |= {f"_{name}": robots for name, robots in sides.items()}
        self.total_outcome = Outcome(np.zeros((world_count, len(sides))), np.zeros(shape))
        self._tick_count = 0
        self._counts = np.zeros((*shape, 4), dtype=np.int32)
        self._obstacle_contact_count = np.zeros(shape)
        self._sums: Scores = {}
        self._final: Scores = {}

    def add(self, outcome: Outcome, contact_count: Ints, was_present: Bools) -> None:
        """Accumulate one tick. `was_present` is the robots' presence at its start."""
        state, robots = self._state, self._state.robots
        _add_counts(
            self._counts, contact_count, was_present, robots.present, robots.position, state.arena
        )
        if state.walled:
            self._obstacle_contact_count += state.at_wall()
        if state.pillars:
            self._obstacle_contact_count += state.at_pillar()
        self.total_outcome.team[...] += outcome.team
        self.total_outcome.own[...] += outcome.own
        for name, value in outcome.averaged.items():
            self._sums[name] = self._sums.get(name, 0.0) + value
        self._final, self._tick_count = outcome.final, self._tick_count + 1

    def compute_scores(self, returns: Floats) -> Scores:
        """Return every metric so far. `returns` is each robot's total reward, [world, robot]."""
        counts = self._counts
        crashes = counts[..., CRASHES].sum(axis=1, dtype=float)

        def divide_by_side(name: str, total: Floats | Ints, count: Ints | Bools) -> Scores:
            return {
                name + suffix: total[:, robots].sum(axis=1)
                / np.maximum(count[:, robots].sum(axis=1), 1)
                for suffix, robots in self._robots_by_suffix.items()
            }

        return {
            **self._final,
            **{name: total / self._tick_count for name, total in self._sums.items()},
            **divide_by_side("return", returns, self._initially_present),
            "collisions": (counts[..., CONTACTS] / 2 + self._obstacle_contact_count).sum(axis=1),
            **({"crashes": crashes} if self._has_crashes else {}),
            **divide_by_side("out_of_bounds", counts[..., OUT_OF_BOUNDS], counts[..., TICKS]),
        }


@kernel
def _add_counts(
    counts: Ints,
    contact_count: Ints,
    was_present: Bools,
    present: Bools,
    position: Floats,
    arena: Floats,
) -> None:
    for w in range(len(counts)):
        for i in range(counts.shape[1]):
            outside = max(abs(position[w, i, 0]), abs(position[w, i, 1])) > arena[w]
            counts[w, i, CONTACTS] += contact_count[w, i]
            counts[w, i, CRASHES] += was_present[w, i] & (not present[w, i])
            counts[w, i, OUT_OF_BOUNDS] += outside & present[w, i]
            counts[w, i, TICKS] += was_present[w, i]
