"""The guard, which validates odometry. docs/faults.md gives its rules and limits."""

import numpy as np

from marl_core.arrays import Bools, Floats
from marl_core.perception.robot_arrays import RobotArrays

STALE_SECONDS = 0.5  # age at which odometry or a command expires
SPEED_FACTOR, SPEED_MARGIN = 2.0, 0.5  # maximum plausible speed: 2 * command speed + 0.5 m/s
JUMP_MARGIN = 0.3  # m that sensor noise may add to a displacement
ORIGIN_MARGIN = 0.02  # m: the same, for a displacement to an all-zero reading
RESTING_SPEED = 0.02  # m/s above which a reading cannot repeat exactly
RELOCATED_SECONDS = 1.0  # after a jump, readings are valid once consistent for this long


def get_stale_timeout(period: float) -> float:
    """Seconds without odometry until a robot is stale: at least two control periods."""
    return max(STALE_SECONDS, 2 * period) - 1e-6


class Guard(RobotArrays):
    """Validates each robot's stream of readings."""

    _last_motion: Floats  # position and velocity
    _last_time: Floats
    _last_was_valid: Bools
    _valid_position: Floats  # of the last valid reading
    _valid_time: Floats
    _consistent_since: Floats
    _parked_at_origin: Bools

    def __init__(self, world_count: int) -> None:
        super().__init__(
            world_count,
            _last_motion=np.full(6, np.nan),
            _last_time=0.0,
            _last_was_valid=True,
            _valid_position=np.zeros(3),
            _valid_time=-np.inf,
            _consistent_since=0.0,
            _parked_at_origin=False,
        )

    def validate_readings(
        self, readings: Floats, sent: Bools, now: float, command_speed: Floats
    ) -> tuple[Bools, Bools]:
        """Return which of the finite `readings` that were `sent` are new, and which are valid."""
        motion, position, last = readings[..., :6], readings[..., :3], self._last_motion
        speed, max_speed = _norm(motion[..., 3:]), SPEED_FACTOR * command_speed + SPEED_MARGIN
        is_new = sent & ~((motion == last).all(axis=-1) & (speed > RESTING_SPEED))
        is_first, is_zero = np.isnan(last[..., 0]), ~motion.any(axis=-1)

        displacement, elapsed = _norm(position - last[..., :3]), now - self._last_time
        self._consistent_since[is_new & ~(displacement <= JUMP_MARGIN + max_speed * elapsed)] = now
        max_distance = JUMP_MARGIN + max_speed * (now - self._valid_time)
        reachable = _norm(position - self._valid_position) <= max_distance
        relocated = now - self._consistent_since > RELOCATED_SECONDS - 1e-6

        # Any position becomes reachable in time, so zeros are valid only after driving to them.
        travel = 2 * np.minimum(elapsed, STALE_SECONDS) * _norm(last[..., 3:])
        drove_to_origin = self._last_was_valid & (displacement <= ORIGIN_MARGIN + travel)
        at_origin = is_first | self._parked_at_origin | drove_to_origin
        valid = np.where(is_zero, at_origin, reachable | relocated) & (speed <= max_speed)

        accepted = is_new & valid
        left_origin = accepted & (speed > RESTING_SPEED) & (_norm(position) > JUMP_MARGIN)
        self._parked_at_origin = (self._parked_at_origin | (accepted & is_zero)) & ~left_origin
        np.copyto(last, motion, where=is_new[..., None])
        np.copyto(self._last_was_valid, valid, where=is_new)
        np.copyto(self._valid_position, position, where=accepted[..., None])
        self._last_time[is_new] = self._valid_time[accepted] = now
        return is_new, valid


def _norm(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))
