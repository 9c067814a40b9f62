"""Excluding from a replay the commands that an operator caused, and not the policy."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from pydantic import BaseModel

from marl_bringup.replay.bag import Bag
from marl_bringup.replay.differences import Differences
from marl_core.errors import InputError
from marl_core.fleet.control import STATUS_TOPIC, STOP_TOPIC, EmergencyStopState
from marl_core.fleet.protocol import ROSTER_TOPIC

MAX_TRANSITION_COMMANDS = 5  # zeros that can be recorded on the other side of a status change

type Interval = tuple[float, float]  # start and end, in seconds from the bag's start


class _RobotState(BaseModel):
    """The fields of a status or a roster entry that say whether its policy drives."""

    name: str
    armed: bool = True
    left: bool = False


def find_stop_intervals(bag: Bag, names: Sequence[str]) -> dict[str, list[Interval]]:
    """Return when each robot was disarmed, under an emergency stop, or without its node."""
    intervals: dict[str, list[Interval]] = defaultdict(list)
    start_times: dict[tuple[str, str], float | None] = {}  # of open intervals, by topic and robot
    emergency_stop = EmergencyStopState()
    topics = STATUS_TOPIC, STOP_TOPIC, ROSTER_TOPIC
    for record in bag.read_records([t for t in topics if bag.types.get(t, "").endswith("/String")]):
        stopped: dict[str, bool] = {}
        with suppress(InputError):  # the nodes ignore an invalid message too
            if record.topic == STOP_TOPIC:
                emergency_stop = emergency_stop.merged(bag.parse_json(record, EmergencyStopState))
                stopped = dict.fromkeys(names, bool(emergency_stop.stops))
            else:
                state = bag.parse_json(record, _RobotState)
                stopped = {state.name: state.left or not state.armed}
        for name, is_stopped in stopped.items():
            key = record.topic, name
            # A status repeats each second, so the first one also holds for the time before it.
            is_first_status = record.topic == STATUS_TOPIC and key not in start_times
            start_time = start_times.setdefault(key, None)
            if is_stopped and start_time is None:
                start_times[key] = record.seconds - is_first_status
            elif not is_stopped and start_time is not None:
                intervals[name].append((start_time, record.seconds))
                start_times[key] = None
    for (_, name), start_time in start_times.items():
        if start_time is not None:
            intervals[name].append((start_time, math.inf))
    return intervals


class CommandFilter:
    """Passes one robot's commands to `differences`, except those in or next to `intervals`."""

    def __init__(self, differences: Differences, intervals: list[Interval]) -> None:
        self.excluded_count = 0
        self._differences, self._intervals = differences, intervals
        self._pending_zeros: list[tuple[Sequence[float], float]] = []  # candidate, and time
        self._last_time = -math.inf
        self._near_stop = False  # an interval adjoins the pending zeros

    def is_stopped(self, start: float, end: float) -> bool:
        return any(first <= end and start < last for first, last in self._intervals)

    def add(self, candidate: Sequence[float], recorded: Sequence[float], seconds: float) -> None:
        self._near_stop |= self.is_stopped(self._last_time, seconds)
        self._last_time = seconds
        if self.is_stopped(seconds, seconds):
            self._flush_zeros()
            self.excluded_count += 1
        elif any(recorded):
            self._flush_zeros()
            self._differences.add(candidate, recorded, seconds)
        else:
            self._pending_zeros.append((candidate, seconds))

    def close(self) -> None:
        """A single final zero is the shutdown command, even if the bag ends before its cause."""
        self._near_stop |= self.is_stopped(self._last_time, math.inf)
        self._near_stop |= len(self._pending_zeros) == 1
        self._flush_zeros()

    def _flush_zeros(self) -> None:
        is_transition = self._near_stop and len(self._pending_zeros) <= MAX_TRANSITION_COMMANDS
        for candidate, seconds in self._pending_zeros:
            if is_transition and any(candidate):
                self.excluded_count += 1
            else:
                self._differences.add(candidate, (0.0, 0.0, 0.0), seconds)
        self._pending_zeros, self._near_stop = [], False
