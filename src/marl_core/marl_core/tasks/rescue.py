"""Rescue: each victim needs two kinds of helper at once."""

from types import MappingProxyType
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from marl_core.arrays import Bools, Floats, Ints, Planar, as_planar
from marl_core.draws import Draws
from marl_core.errors import InputError
from marl_core.schema import Section
from marl_core.state import Objects, Robots, State
from marl_core.tasks.scripted.rescue import (
    DISPATCHER_PARAMETERS,
    DispatcherParameters,
    compute_rescue_actions,
)
from marl_core.tasks.task import Outcome, Placed, Task

FOOD, MEDICINE, INFORMATION, INJURED, LOST = range(5)
MAX_VICTIMS = 4096
CANDIDATES = 16  # places tried for a victim that reappears
MOVING = 0.05  # m/s above which a tick costs a step


class RescueSettings(Section):
    """The `settings` of a Rescue scenario. The weights' defaults are the paper's."""

    injured: int = Field(default=1, ge=0, le=MAX_VICTIMS)
    lost: int = Field(default=1, ge=0, le=MAX_VICTIMS)
    reach: float = Field(default=0.3, gt=0)
    rescue_reward: float = Field(default=5.0, ge=0)
    distance_weight: float = Field(default=1.0, ge=0)
    collision_weight: float = Field(default=1.0, ge=0)
    wall_weight: float = Field(default=5.0, ge=0)
    awkward_weight: float = Field(default=0.0, ge=0)
    step_cost: float = Field(default=0.01, ge=0)

    @model_validator(mode="after")
    def _some_victim(self) -> Self:
        if not self.injured + self.lost:
            raise ValueError("there must be a victim, injured or lost")
        return self


class Rescue(Task):
    """A victim is rescued, and reappears elsewhere, once both its helpers are within `reach`.

    A robot's reward each tick is rescue_reward for each rescue that it took part in, less
    distance_weight times the distance to the nearest victim that needs it, collision_weight for
    each robot touched, wall_weight at a wall, and step_cost if it moves.

    A rescue is `awkward` if its food robot is not the one that nearest-first matching of food
    robots to victims gave that victim when it appeared. It is `awkward_rematched`, and costs
    awkward_weight, if it differs from the matching made when any victim last appeared.
    """

    Settings = RescueSettings
    robot_roles = ("food", "medicine", "information")
    object_roles = ("victim_injured", "victim_lost")
    needs = MappingProxyType(
        {"victim_injured": ("food", "medicine"), "victim_lost": ("food", "information")}
    )
    nullable_metrics = ("distance_per_rescue", "awkward", "awkward_rematched")
    walled = True
    settings: RescueSettings

    def check(self, radii: list[float], half_width: float) -> None:
        if half_width < 4 * self.settings.reach:
            raise InputError(
                f"arena: a reach of {self.settings.reach:g} m needs a half-width of "
                f"{4 * self.settings.reach:g} m, not {half_width:.2f} m"
            )

    def resized(self, factor: float) -> dict[str, int]:
        counts = {"injured": self.settings.injured, "lost": self.settings.lost}
        return {kind: count and max(round(count * factor), 1) for kind, count in counts.items()}

    def reset(self, robots: Robots, arena: Floats, draws: Draws) -> Objects:
        injured, lost = self.settings.injured, self.settings.lost
        unit = draws.uniform("victims", 2 * (injured + lost), -1, 1).reshape(len(arena), -1, 2)
        position = unit * (arena - self.settings.reach)[:, None, None]
        return self.objects(
            len(arena),
            victim_injured=Placed(position[:, :injured], self.settings.reach),
            victim_lost=Placed(position[:, injured:], self.settings.reach),
        )

    def begin(self, state: State, draws: Draws) -> None:
        robots, victims = state.robots, state.objects
        self._draws = draws
        self._before = as_planar(robots.position).copy()
        self._food = robots.role == FOOD
        self._specialist = robots.role[:, None] == victims.role - INJURED + MEDICINE
        self._rescues = np.zeros(victims.present.shape, dtype=np.int64)
        self._distance = np.zeros(len(state.arena))
        # By [world, kind of victim, robot]: the rescues with that food robot, and the awkward ones.
        self.tally = np.zeros((len(state.arena), 2, len(robots.role)), dtype=np.int64)
        self.awkward = np.zeros_like(self.tally)
        self._expected = self._nearest_first(_distances(state))
        self._rematched = self._expected.copy()
        self._off_match = np.zeros(len(state.arena))

    def score(self, state: State, touches: Ints) -> Outcome:
        robots, settings = state.robots, self.settings
        distance = _distances(state)
        food = np.where(self._food[:, None], distance, np.inf)
        specialist = np.where(self._specialist, distance, np.inf)
        to_go = np.minimum(food, specialist).min(axis=2)
        own = -(
            settings.distance_weight * np.where(np.isfinite(to_go), to_go, 0.0)
            + settings.collision_weight * touches
            + settings.wall_weight * state.at_wall()
            + settings.step_cost * (np.abs(as_planar(robots.velocity)) > MOVING)
        )
        position = as_planar(robots.position)
        self._distance += (np.abs(position - self._before) * robots.present).sum(axis=1)
        self._before = position.copy()

        rescued = np.maximum(food.min(axis=1), specialist.min(axis=1)) <= settings.reach
        if rescued.any():
            world, victim = np.nonzero(rescued)
            feeder, partner = (d[world, :, victim].argmin(axis=1) for d in (food, specialist))
            for helper in (feeder, partner):
                np.add.at(own, (world, helper), settings.rescue_reward)
            expected = self._expected[world, victim]
            entry = world, state.objects.role[victim] - INJURED, feeder
            np.add.at(self.tally, entry, 1)
            np.add.at(self.awkward, entry, (expected >= 0) & (expected != feeder))
            expected = self._rematched[world, victim]
            off_match = (expected >= 0) & (expected != feeder)
            np.add.at(self._off_match, world, off_match)
            np.add.at(own, (world, feeder), -settings.awkward_weight * off_match)
            self._reappear(state, rescued)
        return Outcome(np.zeros((len(own), 1)), own * robots.present, {}, self._metrics())

    def scripted(
        self, state: State, parameters: DispatcherParameters = DISPATCHER_PARAMETERS
    ) -> Floats:
        specialist_role = state.objects.role - INJURED + MEDICINE
        return compute_rescue_actions(state, self._food, specialist_role, parameters)

    def _metrics(self) -> dict[str, Floats]:
        injured, lost = self.tally.sum(axis=2).T.astype(float)
        rescues = injured + lost
        divisor = np.where(rescues > 0, rescues, np.nan)
        return {
            "rescues": rescues,
            "rescues_injured": injured,
            "rescues_lost": lost,
            "distance": self._distance.copy(),
            "distance_per_rescue": self._distance / divisor,
            "awkward": self.awkward.sum(axis=(1, 2)) / divisor,
            "awkward_rematched": self._off_match / divisor,
        }

    def _reappear(self, state: State, rescued: Bools) -> None:
        """A victim's nth place depends on nothing but its last, so all policies meet the same."""
        world, victim = np.nonzero(rescued)
        self._rescues[rescued] += 1
        keys = world[:, None], victim[:, None], self._rescues[rescued][:, None]
        unit = self._draws.keyed("victims/again", *keys, np.arange(2 * CANDIDATES)) * 2 - 1
        tries = as_planar(unit.reshape(-1, CANDIDATES, 2))
        tries *= (state.arena[world] - self.settings.reach)[:, None]
        places: Planar = as_planar(state.objects.position)
        elsewhere = np.abs(tries - places[rescued][:, None]) > 2 * self.settings.reach
        places[rescued] = tries[np.arange(len(world)), elsewhere.argmax(axis=1)]
        changed = np.unique(world)
        matched = self._rematched[changed] = self._nearest_first(_distances(state)[changed])
        self._expected[changed] = np.where(rescued[changed], matched, self._expected[changed])

    def _nearest_first(self, distance: Floats) -> Ints:
        """The food robot of each victim, [world, victim], or -1 where none is left for it."""
        distance = np.where(self._food[:, None], distance, np.inf)
        worlds, _, victims = distance.shape
        matched, world = np.full((worlds, victims), -1), np.arange(worlds)
        for _ in range(min(self._food.sum(), victims)):
            robot, victim = np.divmod(distance.reshape(worlds, -1).argmin(axis=1), victims)
            real = np.isfinite(distance[world, robot, victim])
            matched[world[real], victim[real]] = robot[real]
            distance[world, robot] = distance[world, :, victim] = np.inf
        return matched


def _distances(state: State) -> Floats:
    """[world, robot, victim] in the plane. A robot that is not present is infinitely far."""
    position = np.where(state.robots.present, as_planar(state.robots.position), np.inf)
    return np.abs(position[:, :, None] - as_planar(state.objects.position)[:, None])
