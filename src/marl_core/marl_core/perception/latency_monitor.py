"""The part of the guard that detects odometry which arrives late."""

import math
from enum import Enum, auto

from marl_core.perception.motion_monitor import MAX_BLIND_DISTANCE

MAX_LATENCY = 0.5  # s, at which odometry is stale
MIN_RESPONSE = 0.03  # m of commanded or measured displacement that count as motion
SETTLING_SECONDS = 0.7  # within which prompt odometry shows a start or a stop
MAX_WAIT_SECONDS = 10.0
MIN_JUMP = 0.3  # m. A stamp that goes back without such a jump of the pose may be a clock step
# s/s by which the two clocks may drift apart. One that is not synchronised may be a simulator's.
SYNCHRONISED_DRIFT, UNSYNCHRONISED_DRIFT = 0.002, 0.3


class Phase(Enum):
    TESTING = auto()  # it drives, until the pose responds or should have
    WAITING = auto()  # it is halted, and late odometry would still show motion
    BRAKING = auto()  # it is halted before a new test
    TRACKING = auto()  # the clock offset is known


class LatencyMonitor:
    """Estimates the latency of one robot's own odometry.

    The age of a stamp is latency plus clock skew. If it is small, the clocks are synchronised.
    Otherwise the delay of the pose's response to commands separates the two.
    """

    _phase: Phase
    _resume_time: float

    def __init__(self) -> None:
        self.latency = 0.0  # s; zero unless it exceeds MAX_LATENCY
        self._offset = 0.0  # arrival time minus stamp, without latency
        self._synchronised = False
        self._stamp, self._arrival_time = 0.0, math.nan
        self._speed, self._position = 0.0, 0j
        self._start_test()

    @property
    def halted(self) -> bool:
        return bool(self.latency) or self._phase in (Phase.WAITING, Phase.BRAKING)

    def record_speed(self, speed: float) -> None:
        """Record the commanded speed, in m/s."""
        self._speed = speed

    def update(
        self, stamp: float, arrival_time: float, clock_offset: float, position: complex
    ) -> None:
        """`arrival_time` is monotonic, and `clock_offset` converts it to the clock of `stamp`."""
        if stamp == self._stamp or not math.isfinite(abs(position)):
            return  # without stamps that advance, there is no latency to measure
        interval = min(arrival_time - self._arrival_time, 1.0) if self._stamp else 0.0
        went_back, self._stamp, self._arrival_time = stamp < self._stamp, stamp, arrival_time
        jumped, self._position = abs(position - self._position) > MIN_JUMP, position
        offset, age = arrival_time - stamp, arrival_time + clock_offset - stamp
        if abs(age) < MAX_LATENCY and (self._phase != Phase.TRACKING or self.latency):
            self._phase, self._synchronised = Phase.TRACKING, True
            self._offset = offset - max(age, 0.0)
        if self._phase == Phase.TRACKING:
            self._track_offset(offset, interval, went_back and not jumped)
        elif self._phase == Phase.TESTING:
            self._test_response(offset, interval, position)
        elif self._phase == Phase.WAITING:
            self._wait_for_motion(offset, age, position)
        elif arrival_time > self._resume_time:
            self._start_test()

    def _start_test(self) -> None:
        self._phase, self._synchronised = Phase.TESTING, False
        self._commanded_distance = 0.0
        self._command_time = self._halt_time = self._resume_time = math.inf
        self._reference: complex | None = None
        self._responded = False

    def _track_offset(self, offset: float, interval: float, clock_was_set: bool) -> None:
        drift = SYNCHRONISED_DRIFT if self._synchronised else UNSYNCHRONISED_DRIFT
        self._offset = min(offset, self._offset + drift * interval * (not self.latency))
        latency = offset - self._offset
        if (
            latency >= MAX_LATENCY
            and not self.latency
            and (clock_was_set or not self._synchronised)
        ):
            # Any old motion must play out first, or it would pass for a response.
            self._phase, wait = Phase.BRAKING, min(latency, MAX_WAIT_SECONDS) + 2 * SETTLING_SECONDS
            self._resume_time = self._arrival_time + wait
        else:
            self.latency = latency if latency >= MAX_LATENCY else 0.0

    def _test_response(self, offset: float, interval: float, position: complex) -> None:
        now = self._arrival_time
        if self._reference is None or not self._commanded_distance:
            self._reference = position
        self._commanded_distance += self._speed * interval
        if self._commanded_distance > MIN_RESPONSE:
            self._command_time = min(self._command_time, now)
        if self._commanded_distance and abs(position - self._reference) > MIN_RESPONSE:
            self._phase, self._offset = Phase.TRACKING, offset
        elif (
            self._commanded_distance + self._speed * interval > MAX_BLIND_DISTANCE
            or now - self._command_time > SETTLING_SECONDS
        ):
            self._phase, self._halt_time, self._settled_position = Phase.WAITING, now, position

    def _wait_for_motion(self, offset: float, age: float, position: complex) -> None:
        assert self._reference is not None
        waited = self._arrival_time - self._halt_time
        moved = abs(position - self._reference) > MIN_RESPONSE
        if waited < SETTLING_SECONDS:
            self._responded |= moved
            self._settled_position = position
            return
        if abs(position - self._settled_position) > MIN_RESPONSE:
            delay = self._arrival_time - self._command_time
            self.latency = max(min(delay, age) if age > 0 else delay, MAX_LATENCY)
            self._phase, self._offset = Phase.TRACKING, offset - self.latency
        elif waited > 2 * SETTLING_SECONDS + (not self._responded) * min(
            abs(age), MAX_WAIT_SECONDS
        ):
            self._phase, self._offset = Phase.TRACKING, offset
