"""Following the simulator's report file, which has one JSON event on each line."""

import json
import time
from collections.abc import Iterator
from typing import IO, Any

from marl_core.fleet.protocol import STARTUP_SECONDS_PER_ROBOT, TIMEOUT_SECONDS

IMPORT_SECONDS = 80.0  # for the simulator's imports, which are slow on a loaded machine


class Progress:
    """The times are on the monotonic clock. `ready_time` is advanced by each pause."""

    def __init__(self, report: IO[str], robot_count: int) -> None:
        self.tick_count = 0
        self.ready_time: float | None = None
        self.last_event_time = time.monotonic()
        self._report, self._robot_count = report, robot_count
        self._partial_line = ""

    def read_events(self) -> Iterator[dict[str, Any]]:
        """Yield the events that were appended since the last call."""
        *lines, self._partial_line = (self._partial_line + self._report.read()).split("\n")
        for event in map(json.loads, lines):
            if "paused" in event and self.ready_time:
                self.ready_time += event["at"] - self.last_event_time
            if "ready" in event:
                self.ready_time = event["at"]
            self.last_event_time = event["at"]
            self.tick_count += "tick" in event
            yield event

    def describe_stall(self) -> str | None:
        """Return an error message if the simulator has reported nothing within its timeout."""
        timeout = 2 * TIMEOUT_SECONDS  # the simulator reports a silent robot in half of this
        if self.ready_time is None:
            timeout += IMPORT_SECONDS + (STARTUP_SECONDS_PER_ROBOT + 1) * self._robot_count
        if time.monotonic() - self.last_event_time > timeout:
            return f"node sim_bridge has made no progress for {timeout:.0f} s"
        return None
