"""The part of the guard that compares a robot's measured motion with its own commands.

Slip, blockage, lag and a weak motor only remove motion or delay it. So a healthy robot's velocity
stays in the disc whose diameter is a recent command, or decays from an earlier velocity. Along each
of several directions, a cumulative sum (CUSUM) adds up the displacement outside those bounds.
The disc allows for sliding along an unknown obstacle. Until the robot has followed commands along
an axis of the shared frame, its motion along that axis must also have the commanded direction.
docs/faults.md gives the rules and their limits.
"""

import math
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from marl_core.arrays import Bools, Floats, Ints, Planar, as_planar
from marl_core.perception.robot_arrays import RobotArrays

YAW_SCALE = 0.15  # m that one radian counts as
DIRECTIONS = np.exp(2j * np.pi * np.arange(8) / 8)  # in the body frame
# The CUSUM channels. Only PLANAR and YAW can be commanded.
PLANAR, YAW, VERTICAL, TWIST, COMMANDED = np.s_[:8], np.s_[8:10], np.s_[10:12], 12, np.s_[:10]
SIGNS = np.array([1.0, -1.0])

MAX_BLIND_DISTANCE = 0.3  # m that may be commanded while the pose does not respond at all
# For a constant pose, axis and yaw, and for creep. One sample is never enough, as a base has a lag.
BLIND_WEIGHTS, MAX_BLIND_STEPS = np.array([1, 3, 1, 1]), np.array([0.25, 0.07, 0.1, 0.1])
BRAKING_SECONDS = 0.25  # of the last measured speed, which count toward that distance
CREEP_SPEED, MAX_CREEP_DISTANCE = 0.05, 0.1  # a base may ignore slower commands: m/s, and m of them

MAX_GAIN = 1.2  # of measured to commanded speed
RESPONSE_SECONDS = 0.6  # within which a base starts to follow a command
MIN_DECELERATION = 0.1  # m/s²
DRIFT_SPEED = 0.02  # m/s
MAX_THIRD_DIFFERENCE = 0.1  # m over three 0.1 s samples; the rest is noise
SUSPECT_DISTANCE, HALT_DISTANCE = 0.02, 0.08  # m of unexplained displacement
CAUTIOUS_SPEED = 0.2  # m/s, while the motion is suspect, and in a retry
RETRY_SECONDS = 2.0  # from a halt until its one retry
RETRY_DISTANCE = 0.15  # m of consistent motion that complete a retry
VERIFIED_DISTANCE = 0.15  # m of consistent motion that verify one of four axes
UNVERIFIED_SLACK = 0.15  # fraction of the commanded speed that may be in any direction until then
MIN_CORRECTION = 0.02  # m: a step of a halted robot's pose that shows that its source has changed


class MotionFault(IntEnum):
    NONE = 0
    FROZEN = 1
    CONSTANT_AXIS = 2
    CONSTANT_YAW = 3
    VERTICAL_MOTION = 4
    WRONG_YAW_RATE = 5
    WRONG_UNITS = 6
    WORLD_FRAME_BASE = 7
    WRONG_DIRECTION = 8


DESCRIPTIONS = {
    MotionFault.FROZEN: "its pose does not change when it is commanded to move: the source is "
    "frozen or sends zeros. If instead the base could not move, run marl arm",
    MotionFault.CONSTANT_AXIS: "its position changes along one axis only: x or y is not filled "
    "in, or the tracker is y-up",
    MotionFault.CONSTANT_YAW: "its yaw does not change when it is commanded to turn: the "
    "orientation is not filled in, or the tracker is y-up",
    MotionFault.VERTICAL_MOTION: "its z changes when it is commanded to move horizontally: the "
    "tracker is y-up",
    MotionFault.WRONG_YAW_RATE: "its yaw does not follow the commanded turn: the quaternion is "
    "mirrored, in the wrong order or made from degrees",
    MotionFault.WRONG_UNITS: "its position changes at the wrong scale: it is not in metres",
    MotionFault.WORLD_FRAME_BASE: "it moves as if its base takes cmd_vel in the world frame, "
    "not in the body frame",
    MotionFault.WRONG_DIRECTION: "it moves in a direction other than the commanded one: x and y "
    "are swapped or mirrored, or its yaw is wrong",
}

# Given shared-frame velocities [world, robot], returns the part of each that contacts do not
# block, and which robots have a contact. It is called only when a motion is suspect.
type ContactModel = Callable[[Planar], tuple[Planar, Bools]]


class MotionMonitor(RobotArrays):
    """Call `update` with each tick's odometry, and `record_command` with each command."""

    _pose: Floats  # x, y, z and yaw of the last sample
    _sample_time: Floats
    _change_time: Floats  # when the pose last changed
    _command: Floats  # NaN while other nodes may drive the robot
    _command_bounds: Floats  # [world, robot, tick, COMMANDED], m/s
    _coasting_bound: Floats  # [world, robot, COMMANDED], m/s
    _steps: Planar  # the last two displacements
    _speed: Floats
    _noise: Floats  # m for each sample
    _blind_distance: Floats  # m commanded on a constant pose, axis and yaw; and by creeping
    _last_excess: Floats  # [world, robot, channel]
    _unexplained: Floats  # the CUSUM of each channel
    _recent_motion: Planar  # decaying sums: measured, commanded, and commanded in the body frame
    _verified_distance: Floats  # [world, robot, axis]
    _axis_verified: Bools  # that of the last command
    _is_constant: Bools  # the last sample repeated the whole pose
    _fault: Ints  # a contradiction that halts it
    _halt_time: Floats
    _retry_distance: Floats  # m that remain of a retry

    def __init__(self, world_count: int, is_rover: Bools, period: float) -> None:
        super().__init__(
            world_count,
            _pose=np.full(4, np.nan),
            _sample_time=0.0,
            _change_time=0.0,
            _command=np.full(3, np.nan),
            _command_bounds=np.zeros((math.ceil(RESPONSE_SECONDS / period), 10)),
            _coasting_bound=np.zeros(10),
            _steps=np.zeros(2, dtype=complex),
            _speed=0.0,
            _noise=0.0,
            _blind_distance=np.zeros(4),
            _last_excess=np.zeros(13),
            _unexplained=np.zeros(13),
            _recent_motion=np.zeros(3, dtype=complex),
            _verified_distance=np.zeros(4),
            _axis_verified=False,
            _is_constant=False,
            _fault=MotionFault.NONE.value,
            _halt_time=0.0,
            _retry_distance=0.0,
        )
        self.resize(len(is_rover))
        self._yaw_scale, self._period = YAW_SCALE * is_rover, period
        self._update_count = 0

    @property
    def halted(self) -> Bools:
        return (self._fault > 0) | (self._blind_distance[..., :3].max(-1) > MAX_BLIND_DISTANCE)

    def get_speed_limit(self, soft_start: bool) -> Floats:
        """With `soft_start`, it also applies along the axes that are not yet verified."""
        suspect = (self._unexplained.max(-1) > SUSPECT_DISTANCE) | (self._retry_distance > 0)
        if soft_start:
            suspect |= ~self._axis_verified
        return np.where(suspect, CAUTIOUS_SPEED, np.inf)

    def get_fault(self, world: int, robot: int) -> MotionFault:
        blind = np.flatnonzero(self._blind_distance[world, robot, :3] > MAX_BLIND_DISTANCE)
        if self._fault[world, robot] or not blind.size:
            return MotionFault(self._fault[world, robot])
        return MotionFault(MotionFault.FROZEN + blind[0] * (not self._is_constant[world, robot]))

    def suppress_creep(self, twist: Floats) -> None:
        """Zero the slow velocities of a robot whose pose has stopped responding to them."""
        exhausted = self._blind_distance[..., 3] > MAX_CREEP_DISTANCE
        if exhausted.any():
            twist[exhausted & (np.abs(as_planar(twist[..., :2])) < CREEP_SPEED), :2] = 0.0

    def record_command(self, twist: Floats | float) -> None:
        """`twist` [world, robot, 3] holds until the next call. NaN means that it is unknown."""
        self._command[...] = twist

    def update(
        self, time: Floats | float, readings: Floats, sent: Bools, contacts: ContactModel
    ) -> None:
        """Take the `readings` [world, robot, READING] that were `sent`, sampled at `time`."""
        pose = readings[..., [0, 1, 2, 6]]
        is_first = np.isnan(self._pose[..., 0])
        change = np.where((sent & ~is_first)[..., None], pose - self._pose, 0.0)
        change[..., 3] -= 2 * np.pi * np.round(change[..., 3] / (2 * np.pi))
        changed = change.any(axis=-1)
        heading = np.exp(1j * (pose[..., 3] - change[..., 3] / 2))
        # A gap must not count as commanded motion, and a stamp may repeat or go back.
        interval, change_interval = (
            np.clip(time - since, self._period / 4, max(1.0, 2 * self._period))
            for since in (self._sample_time, self._change_time)
        )
        known = ~np.isnan(self._command[..., 0])
        command = np.where(known[..., None], self._command, 0.0)
        velocity, turn = as_planar(command[..., :2]), command[..., 2] * self._yaw_scale
        bounds = self._command_bounds[:, :, self._update_count % self._command_bounds.shape[2]]
        axis = np.round(np.angle(velocity * heading) / (np.pi / 4))[..., None] % 4 == np.arange(4)
        verified = (self._verified_distance * axis).sum(axis=-1) >= VERIFIED_DISTANCE
        np.copyto(self._axis_verified, verified, where=velocity != 0)
        along, speed = _project(velocity), np.abs(velocity)[..., None]
        strict = np.maximum(along, 0) + UNVERIFIED_SLACK * speed
        bounds[..., PLANAR] = np.where(verified[..., None], (along + speed) / 2, strict)
        bounds[..., YAW] = np.maximum(turn[..., None] * SIGNS, 0)
        self._update_count += 1

        self._update_blind_distance(change, velocity * heading, turn, interval * sent, contacts)
        corrected = self._update_noise(change, changed, change_interval)
        reported_speed = np.abs(as_planar(readings[..., 3:5]))
        excess = self._measure_excess(
            change, heading, velocity, reported_speed, change_interval, changed, known
        )
        if (excess > 0).any():
            in_contact = contacts(velocity * heading)[1]  # which can impart any velocity
            excess[in_contact], self._coasting_bound[in_contact] = -np.inf, np.inf
        self._accumulate(excess, changed, velocity != 0, known)
        displacement = as_planar(change[..., :2])
        recent = [displacement, velocity * heading * change_interval, velocity * change_interval]
        decay = np.exp(-change_interval / RESPONSE_SECONDS)[..., None]
        summed = self._recent_motion * decay + np.stack(recent, axis=-1)
        np.copyto(self._recent_motion, summed, where=changed[..., None])
        consistent = (self._unexplained.max(axis=-1) == 0) & (velocity != 0)
        consistent &= self._blind_distance[..., 1] == 0
        progress = (displacement * np.exp(-1j * np.angle(velocity * heading))).real
        progress = np.minimum(progress, speed[..., 0] * change_interval) * consistent
        self._verified_distance += axis * progress[..., None]
        np.maximum(self._verified_distance, 0, out=self._verified_distance)
        self._update_faults(time, np.abs(displacement), corrected)

        np.copyto(self._pose, pose, where=sent[..., None])
        np.copyto(self._sample_time, time, where=sent)
        np.copyto(self._change_time, time, where=changed | (sent & is_first))
        np.copyto(self._speed, np.abs(displacement) / change_interval, where=changed)
        self._speed *= changed | (velocity != 0)

    def _update_blind_distance(
        self,
        change: Floats,
        velocity: Planar,
        turn: Floats,
        interval: Floats,
        contacts: ContactModel,
    ) -> None:
        """Add up what was commanded along the parts of the pose that repeat exactly."""
        displacement, last = as_planar(change[..., :2]), self._steps[..., 0]
        sampled, blind = interval > 0, self._blind_distance
        constant = ~change.any(axis=-1)
        np.copyto(self._is_constant, constant, where=sampled & ((velocity != 0) | (turn != 0)))
        cross = (displacement * last.conj()).imag
        collinear = np.abs(cross) <= 1e-9 * np.abs(displacement * last)
        repeats = np.stack([constant, collinear, change[..., 3] == 0, constant], axis=-1)
        blind *= repeats
        axis = np.exp(1j * np.angle(displacement))
        lateral = (velocity * axis.conj()).imag * (collinear & (displacement * last != 0))
        if (sampled & ((constant & (velocity != 0)) | (np.abs(lateral) >= CREEP_SPEED))).any():
            velocity = contacts(velocity)[0]
            lateral = (velocity * axis.conj()).imag * (lateral != 0)
        speed = np.abs(velocity)
        is_creep = speed < CREEP_SPEED
        rates = np.stack([speed, np.abs(lateral), np.abs(turn), speed * is_creep], axis=-1)
        rates[..., :3] *= rates[..., :3] >= CREEP_SPEED
        freezes = constant & sampled & (blind[..., 0] == 0) & ~is_creep
        blind[..., 0] += freezes * BRAKING_SECONDS * np.minimum(self._speed, 2 * speed)
        blind += np.minimum(rates * repeats * interval[..., None] * BLIND_WEIGHTS, MAX_BLIND_STEPS)

    def _update_noise(self, change: Floats, changed: Bools, interval: Floats) -> Bools:
        """Estimate the position's noise. Returns where the pose has jumped by more than that."""
        displacement, steps = as_planar(change[..., :2]), self._steps
        size = np.abs(displacement) + YAW_SCALE * np.abs(change[..., 3])
        jumped = size > MIN_CORRECTION + 3 * self._noise
        difference = np.abs(displacement - 2 * steps[..., 0] + steps[..., 1])
        physical = MAX_THIRD_DIFFERENCE * np.maximum(np.square(interval / 0.1), 1)
        self._noise += 0.15 * (np.clip(difference - physical, 0, 0.3) - self._noise)
        shifted = np.stack([displacement, steps[..., 0]], axis=-1)
        np.copyto(steps, shifted, where=changed[..., None])
        return jumped

    def _measure_excess(
        self,
        change: Floats,
        heading: Planar,
        velocity: Planar,
        reported_speed: Floats,
        interval: Floats,
        changed: Bools,
        known: Bools,
    ) -> Floats:
        """Return this sample's displacement beyond each channel's bound, in m."""
        displacement, seconds = as_planar(change[..., :2]) * heading.conj(), interval[..., None]
        excess = np.empty(self._unexplained.shape)
        measured = excess[..., COMMANDED]
        measured[..., PLANAR] = _project(displacement)
        measured[..., YAW] = (change[..., 3] * self._yaw_scale)[..., None] * SIGNS
        command_bound = self._command_bounds.max(axis=2)
        bound = np.maximum(MAX_GAIN * command_bound, self._coasting_bound)
        coasting = np.minimum(
            measured / seconds,
            np.where(known[..., None], bound - MIN_DECELERATION * seconds, np.inf),
        )
        np.copyto(self._coasting_bound, coasting, where=changed[..., None])
        measured -= bound * seconds

        distance, commanded = np.abs(displacement), command_bound.max(axis=-1) * interval
        shortfall = np.abs(velocity * interval - displacement)
        vertical = np.minimum(change[..., 2:3] * SIGNS, shortfall[..., None])
        excess[..., VERTICAL] = vertical - 0.3 * distance[..., None]
        excess[..., TWIST] = 0.5 * np.minimum(reported_speed * interval, commanded) - distance
        excess -= (DRIFT_SPEED * interval + self._noise)[..., None]
        # Without a command, a robot that is pushed or carried contradicts nothing.
        return np.minimum(excess, 3 * commanded[..., None], out=excess)

    def _accumulate(self, excess: Floats, changed: Bools, moving: Bools, known: Bools) -> None:
        """Only an excess in two successive samples counts, so a jump or an outlier does not."""
        last, changed = self._last_excess, changed[..., None]
        unexplained = np.maximum(self._unexplained + np.minimum(excess, last), 0)
        np.copyto(self._unexplained, unexplained, where=changed)
        np.copyto(
            last, np.where(moving[..., None], excess, np.maximum(excess, last)), where=changed
        )
        self._unexplained *= known[..., None]

    def _update_faults(self, time: Floats | float, distance: Floats, corrected: Bools) -> None:
        """A halt gets one slow retry, since a push looks like a contradiction.

        If that fails too, the halt holds until the pose jumps while the robot is at rest.
        """
        retrying, unexplained = self._retry_distance > 0, self._unexplained.max(axis=-1)
        contradicted = unexplained > HALT_DISTANCE / np.where(self._axis_verified, 1, 2)
        if not (retrying.any() or contradicted.any() or self._fault.any()):
            return
        consistent = (self._fault == 0) & (unexplained == 0)
        self._retry_distance -= np.minimum(distance, 2 * CAUTIOUS_SPEED * self._period) * consistent
        at_rest = (self._fault > 0) & (time - self._halt_time > RETRY_SECONDS)
        retries = at_rest & (~retrying | corrected)
        self._fault[retries], self._retry_distance[retries] = MotionFault.NONE, RETRY_DISTANCE
        self._recent_motion[retries] = self._verified_distance[retries] = 0
        self._blind_distance[retries, 1] = 0
        for world, robot in np.argwhere(contradicted & (self._fault == 0) & ~retries):
            self._fault[world, robot] = self._diagnose(world, robot)
            self._halt_time[world, robot] = np.broadcast_to(time, distance.shape)[world, robot]
        self._unexplained[(self._fault > 0) | retries] = 0

    def _diagnose(self, world: int, robot: int) -> MotionFault:
        channel = self._unexplained[world, robot].argmax()
        measured, commanded, body_frame = self._recent_motion[world, robot]
        if channel == TWIST:
            return MotionFault.WRONG_UNITS
        if channel >= VERTICAL.start:
            return MotionFault.VERTICAL_MOTION
        if channel >= YAW.start:
            return MotionFault.WRONG_YAW_RATE
        if self._blind_distance[world, robot, 2] > HALT_DISTANCE:
            return MotionFault.CONSTANT_YAW
        error = abs(np.angle(measured * commanded.conj()))
        if error < 0.3 or abs(measured) > 1.5 * abs(commanded):
            return MotionFault.WRONG_UNITS
        # A position with one axis filled in moves no farther than the command's projection on it.
        is_projection = abs(measured) < 1.1 * abs(commanded) * np.cos(error)
        if self._blind_distance[world, robot, 1] > 0 and is_projection:
            return MotionFault.CONSTANT_AXIS
        if abs(np.angle(measured * body_frame.conj())) < 0.3:
            return MotionFault.WORLD_FRAME_BASE
        return MotionFault.WRONG_DIRECTION


def _project(vectors: Planar) -> Floats:
    """Return the component along each of DIRECTIONS, in a new last axis."""
    return (vectors[..., None] * DIRECTIONS.conj()).real
