"""The drive adapter, which converts an action to the `cmd_vel` of a body."""

import math
from typing import Any

import numpy as np

from marl_core.arrays import Floats, Ints, Planar, as_planar
from marl_core.config.body_types import MAX_TURN_RATE, PUCK, ROVER
from marl_core.kernels import kernel

TURN_GAIN = 6.0  # rad/s for each radian of heading error
FULL_TURN_ACTION = 0.1  # a shorter action turns a rover more slowly, so a parked one stays still


def compute_twist(action: Floats, body: Ints, speed: Floats, heading: Planar) -> Floats:
    """Convert shared-frame actions [world, robot, 2] to body-frame twists [world, robot, 3].

    A twist is (forward, left, yaw rate). `body` is [robot], and `heading` is the yaw as a unit
    vector. Each axis of an action is clipped to [-1, 1] and scaled by `speed`. A UAV or a rover is
    also limited to `speed` along a diagonal; a puck, as in MPE, is not. A rover cannot move
    sideways: it drives the forward component, and turns its nearer end toward the action.
    """
    if action.shape != (*heading.shape, 2):  # compiled code checks no index
        raise ValueError(f"action has the shape {action.shape}, not {(*heading.shape, 2)}")
    arrays: tuple[Any, ...] = as_planar(action), body, speed, heading
    arrays = *(np.require(array, requirements=["C", "W"]) for array in arrays), MAX_TURN_RATE
    return _compute_twist(*arrays)


@kernel
def _compute_twist(
    action: Planar, body: Ints, speed: Floats, heading: Planar, max_turn_rate: float
) -> Floats:
    twist = np.empty((*action.shape, 3))
    for w in range(len(action)):
        for i in range(len(body)):
            x = min(max(action[w, i].real, -1.0), 1.0)
            y = min(max(action[w, i].imag, -1.0), 1.0)
            length = 1.0 if body[i] == PUCK else math.sqrt(x * x + y * y)
            if length > 1:
                x, y = x / length, y / length
            cos, sin, turn = heading[w, i].real, heading[w, i].imag, 0.0
            forward, left = x * cos + y * sin, y * cos - x * sin
            if body[i] == ROVER:
                error = math.atan2(-left if forward < 0 else left, abs(forward))
                turn = min(max(TURN_GAIN * error, -max_turn_rate), max_turn_rate)
                turn, left = turn * min(length / FULL_TURN_ACTION, 1.0), 0.0
            twist[w, i, 0], twist[w, i, 1] = forward * speed[w, i], left * speed[w, i]
            twist[w, i, 2] = turn
    return twist
