"""Odometry's motion as readings, and sensor faults on it.

A motion is position (3), quaternion (4), and linear (3) and angular (3) velocity in the body frame.
"""

from collections.abc import Sequence

import numpy as np

from marl_core.arrays import Bools, Floats
from marl_core.draws import Draws
from marl_core.dynamics.rotations import (
    compute_rotation_matrix,
    compute_yaw,
    rotate_to_body,
    rotate_to_shared,
)
from marl_core.perception.fault_schedule import ActiveFaults
from marl_core.perception.sensors import Sensors

LEVEL = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)  # a quaternion and an angular velocity
QUATERNION_TOLERANCE = 0.05


@np.errstate(all="ignore")
def to_readings(motion: Floats) -> Floats:
    """[..., READING]. It is NaN where the quaternion is no rotation."""
    quaternion, readings = motion[..., 3:7], np.empty((*motion.shape[:-1], 7))
    rotation = compute_rotation_matrix(quaternion)
    readings[..., :3], readings[..., 3:6] = (
        motion[..., :3],
        rotate_to_shared(rotation, motion[..., 7:10]),
    )
    readings[..., 6] = compute_yaw(rotation)
    length = np.sqrt((quaternion * quaternion).sum(axis=-1))
    readings[~(abs(length - 1) < QUATERNION_TOLERANCE)] = np.nan
    return readings


class OdometrySensors:
    """`Sensors` for one world's motions, [robot, 13]."""

    def __init__(self, names: Sequence[str], draws: Draws) -> None:
        self._sensors = Sensors(names, draws, LEVEL)

    def read(self, motion: Floats, active: ActiveFaults, step: int) -> tuple[Floats, Bools]:
        """What each robot reports, and whether it reports at all."""
        position, quaternion, linear, angular = np.split(motion, [3, 7, 10], axis=1)
        velocity = rotate_to_shared(compute_rotation_matrix(quaternion), linear)
        truth = np.hstack([position, velocity, quaternion, angular])
        (readings,), (sent,) = self._sensors.read(truth[None], active, step)
        if not active:
            return motion, sent
        position, velocity, quaternion, angular = np.split(readings, [3, 6, 10], axis=1)
        linear = rotate_to_body(compute_rotation_matrix(quaternion), velocity)
        return np.hstack([position, quaternion, linear, angular]), sent
