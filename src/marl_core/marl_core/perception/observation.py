"""An observation: one robot's own row, and a row for each entity in range."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from marl_core.arrays import Bools, Floats, Ints, Planar
from marl_core.dynamics.neighbours import find_neighbours
from marl_core.errors import InputError, unknown
from marl_core.perception.sensors import READING

COLUMNS = (*READING, "radius", "max_speed", "age", "role", "body", "index", "arena")
COLUMN = {name: index for index, name in enumerate(COLUMNS)}


class Observation(NamedTuple):
    """Policy inputs, with any leading axes. The field names are the ONNX input names."""

    self_state: Floats  # [..., column]
    entities: Floats  # [..., entity, column]
    mask: Bools  # [..., entity]

    def select(self, index: Any) -> "Observation":
        """Index the leading axes of every field."""
        return Observation(*(array[index] for array in self))

    def select_robot(self, robot: int) -> "Observation":
        """Return a batch of one, with unmasked rows only, sorted to be independent of order."""
        entities = self.entities[robot][self.mask[robot]]
        entities = entities[None, np.lexsort(entities.T)]
        mask = np.ones(entities.shape[:2], dtype=bool)
        return Observation(self.self_state[robot][None], entities, mask)


def validate_columns[Names: Sequence[str]](columns: Names) -> Names:
    """Return `columns`. Raises InputError if it is empty or has an unknown name."""
    if not columns:
        raise InputError("columns is empty; it must name at least one")
    for column in columns:
        if column not in COLUMNS:
            raise unknown("column", column, COLUMNS)
    return columns


def gather_observation(
    values: Floats, positions: Planar, present: Bools, viewer_count: int, link_range: float | None
) -> tuple[Observation, Ints]:
    """Gather the observations of the first `viewer_count` rows of `values` [world, row, column].

    Also returns each entity's row index in `values`, which broadcasts to the mask.
    """
    sources, mask = find_neighbours(positions, present, viewer_count, link_range)
    if len(sources) == 1:
        entities = values.take(sources[0], axis=1, mode="wrap")
    else:
        flat = sources + values.shape[1] * np.arange(len(values))[:, None, None]
        entities = values.reshape(-1, values.shape[2]).take(flat, axis=0)
    return Observation(values[:, :viewer_count].copy(), entities, mask), sources
