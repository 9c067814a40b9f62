"""Sensor faults, which act at the source of a robot's odometry."""

from collections.abc import Sequence

import numpy as np

from marl_core.arrays import Bools, Floats, Planar, as_vectors
from marl_core.draws import Draws, name_keys
from marl_core.perception.fault_schedule import ActiveFaults, get_fault_mask
from marl_core.state import Robots

# A reading is position (3) and velocity (3) in the shared frame, then the attitude in any form.
POSITION_COLUMNS, VELOCITY_COLUMNS = np.s_[..., :2], np.s_[..., 3:5]
READING = ("x", "y", "z", "vx", "vy", "vz", "yaw")


def get_true_readings(robots: Robots) -> Floats:
    """Return fault-free readings, [world, robot, READING]."""
    yaw = robots.headings.wrapped
    return np.dstack([robots.position, robots.z, robots.velocity, robots.vz, yaw])


class Sensors:
    """One episode's sensors. `level` is the attitude of a zeroed reading."""

    def __init__(self, names: Sequence[str], draws: Draws, level: Sequence[float] = (0.0,)) -> None:
        self._keys = name_keys(names)
        self._draws = draws
        self._zero_reading = np.array([0.0] * 6 + list(level))
        self._frozen: Bools = np.asarray(False)
        self._frozen_readings = self._zero_reading

    def read(self, truth: Floats, active: ActiveFaults, step: int) -> tuple[Floats, Bools]:
        """Return the readings [world, robot, ...], and the mask of robots that publish one."""
        readings = truth.copy()
        if "bias" in active:
            direction: Planar = np.exp(2j * np.pi * self._sample_uniform("bias", 0))
            readings[POSITION_COLUMNS] += as_vectors(direction * active["bias"])
        if "noise" in active:
            # Box-Muller. The purpose strings seed the noise: renaming one changes every episode.
            for purpose, columns in (("place", POSITION_COLUMNS), ("pace", VELOCITY_COLUMNS)):
                length = np.sqrt(
                    -2 * np.log1p(-self._sample_uniform(f"noise/{purpose}/length", step))
                )
                angle = 2 * np.pi * self._sample_uniform(f"noise/{purpose}/angle", step)
                phase: Planar = np.exp(1j * angle)
                readings[columns] += as_vectors(phase * (active["noise"] * length))
        frozen = get_fault_mask(active, "freeze")
        if frozen.any():
            readings = self._frozen_readings = np.where(
                (frozen & self._frozen)[..., None], self._frozen_readings, readings
            )
        self._frozen = frozen
        if (zeroed := get_fault_mask(active, "zero", "broken")).any():
            readings = np.where(zeroed[..., None], self._zero_reading, readings)
        return readings, np.broadcast_to(~get_fault_mask(active, "silence"), truth.shape[:2])

    def _sample_uniform(self, purpose: str, step: int) -> Floats:
        worlds = np.arange(len(self._draws.episodes))[:, None]
        return self._draws.keyed(purpose, worlds, step, self._keys)
