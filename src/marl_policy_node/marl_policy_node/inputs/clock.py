"""The clock of a node's control ticks and odometry timeouts. Imports no ROS."""

import math
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from typing import override

from marl_core.fleet.cdr import SECOND
from marl_core.perception.guard import STALE_SECONDS

CLOCK_TOPIC = "/clock"
MAX_SAMPLES = 4096
MIN_INCREMENT = 1e-9  # s, which keeps arrival times distinct between two /clock messages


class WallClock:
    """Node time is `time.monotonic()`, and ROS time is the system time."""

    poll_seconds = math.inf  # maximum wall time between updates

    def __init__(self) -> None:
        self.offset = time.time() - time.monotonic()  # s from node time to ROS time

    def update(self) -> None:
        self.offset = time.time() - time.monotonic()

    def get_time(self) -> float:
        """Return the node time in seconds, which never decreases."""
        return time.monotonic()

    def get_ros_stamp(self) -> int:
        return time.time_ns()

    def convert_system_time(self, nanoseconds: int) -> float:
        """Return the node time at a past system time."""
        return min(nanoseconds / SECOND - self.offset, time.monotonic())

    def get_wall_timeout(self, seconds: float) -> float:
        """Return how long to sleep before checking a deadline that is `seconds` away."""
        return seconds

    def find_problem(self, robot: str, stamp: int) -> str:
        """Return why this clock cannot time `robot`, whose latest odometry has `stamp`, or ''."""
        return ""


class SimulatedClock(WallClock):
    """Follows /clock. `take_stamp` returns a new message's time in ns, or None.

    Node time pauses with /clock. A jump back changes `offset` instead, so ages stay valid.
    """

    poll_seconds = 0.02

    def __init__(self, take_stamp: Callable[[], int | None]) -> None:
        self.offset, self._time = 0.0, 1.0
        self._take_stamp = take_stamp
        self._stamp: int | None = None
        self._samples = deque([(time.time_ns(), self._time)], MAX_SAMPLES)  # system and node time
        self._first_odometry_stamps: dict[str, int] = {}  # since /clock last changed

    @override
    def update(self) -> None:
        self._time += MIN_INCREMENT
        if (stamp := self._take_stamp()) is not None and stamp != self._stamp:
            if self._stamp is not None and stamp > self._stamp:
                self._time += (stamp - self._stamp) / SECOND
            self._stamp, self.offset = stamp, stamp / SECOND - self._time
            self._first_odometry_stamps.clear()
        self._samples.append((time.time_ns(), self._time))

    @override
    def get_time(self) -> float:
        return self._time

    @override
    def get_ros_stamp(self) -> int:
        return self._stamp or 0

    @override
    def convert_system_time(self, nanoseconds: int) -> float:
        index = bisect_left(self._samples, (nanoseconds,))
        if not 0 < index < len(self._samples):
            return self._samples[-1 if index else 0][1]
        (start, start_time), (end, end_time) = self._samples[index - 1], self._samples[index]
        return start_time + (end_time - start_time) * (nanoseconds - start) / (end - start)

    @override
    def get_wall_timeout(self, seconds: float) -> float:
        return self.poll_seconds

    @override
    def find_problem(self, robot: str, stamp: int) -> str:
        if self._stamp is None:
            return f"use_sim_time is true, but no message has arrived on {CLOCK_TOPIC}"
        if stamp - self._first_odometry_stamps.setdefault(robot, stamp) > STALE_SECONDS * SECOND:
            return f"use_sim_time is true, but {CLOCK_TOPIC} has stopped while odometry continues"
        return ""
