"""Motion limits of the bodies."""

import numpy as np

from marl_core.arrays import Ints, Planar, as_planar, as_vectors, limit_length
from marl_core.config.body_types import PUCK

PUCK_STIFFNESS = 100.0  # N/m between two pucks, as in MPE


def clip_action(action: Planar, body: Ints) -> Planar:
    """Clip each axis of a puck's action to [-1, 1], and limit any other body's norm to 1."""
    clipped_per_axis = as_planar(np.clip(as_vectors(action), -1.0, 1.0))
    return np.where(body == PUCK, clipped_per_axis, limit_length(action, 1.0))
