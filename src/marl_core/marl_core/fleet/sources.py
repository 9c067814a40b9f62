"""Conversion of a robot's odometry or pose messages to the shared frame."""

import cmath
import math

import numpy as np

from marl_core.dynamics.rotations import compute_rotation_matrix, rotate_to_body
from marl_core.fleet.cdr import SECOND, Odom, OdometryUnpacker, unpack_pose
from marl_core.fleet.protocol import Source
from marl_core.perception.guard import JUMP_MARGIN, STALE_SECONDS

MIN_INTERVAL = 0.05  # s between the poses that give a velocity; less would amplify jitter
AT_ORIGIN = 0.005  # m
INVALID_MOTION = (math.nan,) * 10


class Reader:
    """Reads one robot's topic. If `strict`, a message in a frame other than `frame` is invalid."""

    def __init__(self, source: Source, frame: str, strict: bool) -> None:
        self.source = source
        self.wrong_frame = ""
        self.lost = False
        self._frames = ("", frame)
        self._strict = strict
        self._unpack = OdometryUnpacker()
        self._anchor: tuple[Odom, float] | None = None
        self._velocity = [0.0] * 3
        self._previous = 0j, -math.inf  # position and arrival time
        self._lost_at = 0j

    def read(self, raw: bytes, arrival_time: float) -> Odom:
        """Decode a message that arrived at `arrival_time`, in seconds."""
        source = self.source
        if source.odom_type == "pose":
            odom = self._add_velocity(unpack_pose(raw), arrival_time)
        else:
            odom = self._unpack(raw)
        motion = odom.motion
        if source.odom_type == "pose" or source.twist_frame == "world":
            with np.errstate(all="ignore"):
                twist = rotate_to_body(
                    compute_rotation_matrix(np.array(motion[3:7])), np.array(motion[7:])
                )
            motion = (*motion[:7], *twist.tolist())
        if source.origin:
            lost = self._has_lost_origin(motion, arrival_time)
            motion = INVALID_MOTION if lost else _transform_motion(motion, *source.origin)
        else:
            self.wrong_frame = "" if odom.frame.lstrip("/") in self._frames else odom.frame
        motion = INVALID_MOTION if self.wrong_frame and self._strict else motion
        return odom if motion is odom.motion else odom._replace(motion=motion)

    def _add_velocity(self, pose: Odom, arrival_time: float) -> Odom:
        """Differentiate over the stamps, or over the arrival times if the stamps are equal."""
        previous, previous_time = self._anchor or (pose, -math.inf)
        interval = (pose.stamp - previous.stamp) / SECOND or arrival_time - previous_time
        if not 0 <= interval < 2 * STALE_SECONDS or not math.isfinite(sum(previous.motion)):
            self._anchor, self._velocity = (pose, arrival_time), [0.0] * 3
        elif interval >= MIN_INTERVAL:
            self._velocity = [
                (pose.motion[axis] - previous.motion[axis]) / interval for axis in range(3)
            ]
            self._anchor = pose, arrival_time
        return pose._replace(motion=(*pose.motion, *self._velocity))

    def _has_lost_origin(self, motion: tuple[float, ...], arrival_time: float) -> bool:
        """Whether the position has jumped to zero, and has not jumped back.

        A tracker that sent zeros during an occlusion jumps back. A restarted driver instead moves
        away from zero continuously, in a frame whose origin is unknown.
        """
        position, (previous, previous_time) = complex(*motion[:2]), self._previous
        if not cmath.isfinite(position):
            return self.lost
        self._previous = position, arrival_time
        if self.lost and abs(previous) < AT_ORIGIN and abs(position) > JUMP_MARGIN:
            is_jump = arrival_time - previous_time < STALE_SECONDS
            self.lost = not (is_jump or abs(position - self._lost_at) < JUMP_MARGIN)
        elif not self.lost and abs(previous) > JUMP_MARGIN and abs(position) < AT_ORIGIN:
            self.lost, self._lost_at = True, previous
        return self.lost


def _transform_motion(
    motion: tuple[float, ...], x: float, y: float, yaw: float
) -> tuple[float, ...]:
    """Transform from the frame at (`x`, `y`, `yaw`). The body-frame twist is unchanged."""
    position = complex(*motion[:2]) * cmath.rect(1, yaw) + complex(x, y)
    half = cmath.rect(1, yaw / 2)
    tilt, turn = complex(*motion[3:5]) * half, complex(motion[6], motion[5]) * half
    attitude = tilt.real, tilt.imag, turn.imag, turn.real
    return position.real, position.imag, motion[2], *attitude, *motion[7:]
