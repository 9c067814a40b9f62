"""Per-robot state of a batch of worlds."""

import numpy as np
from numpy.typing import ArrayLike

from marl_core.arrays import Bools


class RobotArrays:
    """Named arrays [world, robot, ...]. Each keyword gives one robot's initial value."""

    def __init__(self, world_count: int, **initial_values: ArrayLike) -> None:
        self._initial_values = {name: np.asarray(value) for name, value in initial_values.items()}
        for name, value in self._initial_values.items():
            setattr(self, name, np.empty((world_count, 0, *value.shape), value.dtype))

    def resize(self, robot_count: int) -> None:
        """Append robots with initial values, until there are `robot_count`."""
        for name, value in self._initial_values.items():
            array = getattr(self, name)
            added = np.full((len(array), robot_count - array.shape[1], *value.shape), value)
            setattr(self, name, np.concatenate([array, added], axis=1))

    def reset(self, worlds: Bools) -> None:
        """Restore the initial values where the mask `worlds` [world] is true."""
        for name, value in self._initial_values.items():
            getattr(self, name)[worlds] = value
