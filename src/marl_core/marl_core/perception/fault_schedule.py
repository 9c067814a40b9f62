"""Which faults are active at each tick."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from marl_core.arrays import Floats
from marl_core.config.faults import Fault, compute_first_tick
from marl_core.errors import unknown

# By kind, the fault's magnitude on each robot, [world, robot]; 0 where it is inactive.
type ActiveFaults = dict[str, Floats]


@dataclass(frozen=True)
class FaultInterval:
    """One kind of fault on some robots, from tick `first` until before `last`."""

    kind: str
    level: Floats  # [world, robot]
    first: Floats | float
    last: Floats | float


class FaultSchedule:
    """The faults of a batch of episodes. Overlapping faults of one kind take the maximum level."""

    def __init__(self, names: Sequence[str], worlds: int, rate: float) -> None:
        self.intervals: list[FaultInterval] = []
        self._names = list(names)
        self._world_count = worlds
        self._rate = rate

    def add(self, fault: Fault) -> None:
        """Schedule `fault` in every world."""
        level = np.zeros((self._world_count, len(self._names)))
        level[:, self._get_robot_index(fault.robot)] = fault.level
        last = math.inf if fault.end is None else self._convert_to_tick(fault.end)
        self.intervals.append(
            FaultInterval(fault.kind, level, self._convert_to_tick(fault.start), last)
        )

    def clear(self, robot: str, kind: str | None = None) -> None:
        """Remove `robot`'s active and future faults of `kind`, or of all kinds if it is None."""
        index = self._get_robot_index(robot)
        for interval in self.intervals:
            if kind in (None, interval.kind):
                interval.level[:, index] = 0.0
        self.intervals = [interval for interval in self.intervals if interval.level.any()]

    def get_active(self, tick: int) -> ActiveFaults:
        active: ActiveFaults = {}
        for interval in self.intervals:
            level = interval.level * ((interval.first <= tick) & (tick < interval.last))
            if level.any():
                active[interval.kind] = np.maximum(level, active.get(interval.kind, 0.0))
        return active

    def _get_robot_index(self, robot: str) -> int:
        if robot not in self._names:
            raise unknown("robot", robot, self._names)
        return self._names.index(robot)

    def _convert_to_tick(self, seconds: float) -> int:
        return compute_first_tick(seconds, self._rate)


def get_fault_mask(active: ActiveFaults, *kinds: str) -> np.ndarray:
    """Return the mask [world, robot] of robots with any of `kinds`, or a scalar False."""
    return np.asarray(sum(active.get(kind, 0.0) for kind in kinds)) > 0


def apply_drive_faults(twist: Floats, active: ActiveFaults) -> Floats:
    """Return the commands [world, robot, 3] that the faulty drives execute."""
    if not active:
        return twist
    scale = ~get_fault_mask(active, "broken", "remove") * (1.0 - active.get("motor", np.float64(0)))
    return twist * scale[..., None]
