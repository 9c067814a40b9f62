"""Decides from peer heartbeats whether a process has the fleet's current state. Imports no ROS.

After a stall or a network cut, queued messages are stale and an emergency stop may be missing. The
process therefore sends a query with a new id, and halts its robots until its peers answer that id.
"""

import math
import os
import socket
import time
import uuid
from collections import deque
from collections.abc import Callable, Set
from dataclasses import dataclass, field

from marl_core.fleet.control import EmergencyStopState, Heartbeat, RunningPolicy, StateQuery

HEARTBEAT_PERIOD = 0.25  # s
SIMULATED_HEARTBEAT_PERIOD = 1.0  # s, for a simulated fleet while no query is open
MIN_HEARTBEAT_INTERVAL = 0.05  # s
STALL_SECONDS = 0.5  # between two checks; the executor wakes at least every 0.1 s
ISOLATION_SECONDS = 1.5  # without a heartbeat from any peer
PEER_TIMEOUT = 3.0  # s after which a silent process is forgotten
REDISCOVERY_SECONDS = 4.0  # DDS repeats a lost announcement after 3 s
MISSED_STOP_SECONDS = 6.0  # `marl stop` gives up after 10 s, and discovery may take 4 of them
MAX_STALLS = 256

ISOLATED = "it is cut off from its fleet, and `continue_alone` is false"
RECOVERING = "it was stalled or disconnected, and waits for the fleet's current state"


def get_boot_time() -> float:
    """Return monotonic seconds that include system suspend."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@dataclass
class _OpenQuery:
    gap_start: float
    wait_start: float
    awaited: set[str]  # robots
    downtime: float  # s: the longest stall in the gap, of the process that stalled least
    answered: set[str] = field(default_factory=set)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class FleetMonitor:
    """One for each process. `peers` and `departed` are live views of the roster's robot names."""

    def __init__(
        self,
        peers: Set[str],
        departed: Set[str],
        continue_alone: bool,
        period: float = HEARTBEAT_PERIOD,
        get_time: Callable[[], float] = get_boot_time,
    ) -> None:
        self.is_starting = True  # until its first query is complete
        self._peers, self._departed, self._continue_alone = peers, departed, continue_alone
        self._period, self._get_time = period, get_time
        self._id, self._label = uuid.uuid4().hex, f"{socket.gethostname()} pid {os.getpid()}"
        self._hosted: dict[str, RunningPolicy] = {}
        self._heartbeats: dict[str, tuple[Heartbeat, float]] = {}  # by process, newest last
        self._contacted: set[str] = set()  # every other robot that has sent a heartbeat
        self._stalls: deque[tuple[float, float]] = deque(maxlen=MAX_STALLS)  # start and end
        self._query: _OpenQuery | None = None
        self._answered_ids: set[str] = set()
        self._is_isolated = self._has_update = False
        self._check_time = self._contact_time = self._send_time = self._gap_end = -math.inf

    def set_policy(self, name: str, policy: RunningPolicy) -> None:
        """Register a robot of this process, or update its policy."""
        self._has_update |= self._hosted.get(name) != policy
        self._hosted[name] = policy

    def get_policies(self) -> dict[str, RunningPolicy]:
        """Return the policy of each robot whose node is running."""
        received = (heartbeat.robots for heartbeat, _ in self._heartbeats.values())
        others = {n: p for robots in received for n, p in robots.items() if n not in self._departed}
        return others | self._hosted

    def find_duplicates(self, name: str) -> list[str]:
        """Return the host and process id of every node of robot `name`, if it has several."""
        others = [each.label for each, _ in self._heartbeats.values() if name in each.robots]
        return sorted([self._label, *others]) if others else []

    def get_problem(self) -> str:
        """Return why the robots must halt now, or an empty string."""
        self._check_for_stall()
        if not self._query or self.is_starting:
            return ""
        return ISOLATED if self.is_cut_off else RECOVERING

    @property
    def is_cut_off(self) -> bool:
        return self._is_isolated and not self._continue_alone

    @property
    def has_recent_gap(self) -> bool:
        """Whether messages from a stall or a disconnection may still arrive."""
        is_recent = self._get_time() - self._gap_end < 2 * REDISCOVERY_SECONDS
        return not self.is_starting and (is_recent or bool(self._query))

    def receive(self, heartbeat: Heartbeat) -> None:
        """The caller merges `heartbeat.stop_state` before the next `update`."""
        now = self._check_for_stall()
        if heartbeat.process == self._id:
            return
        self._heartbeats.pop(heartbeat.process, None)
        self._heartbeats[heartbeat.process], self._contact_time = (heartbeat, now), now
        self._contacted |= heartbeat.robots.keys() - self._hosted.keys()
        if heartbeat.query and heartbeat.query.id not in self._answered_ids:
            self._has_update = True
        if (query := self._query) and query.id in heartbeat.answers:
            query.answered |= heartbeat.robots.keys()
            query.downtime = min(query.downtime, heartbeat.answers[query.id])

    def update(self) -> str:
        """Advance the timeouts. Returns why the robots must be disarmed, or an empty string."""
        now = self._check_for_stall()
        has_fleet = not self._contacted <= self._departed
        self._is_isolated = has_fleet and now - self._contact_time > ISOLATION_SECONDS
        if self._is_isolated:
            self._gap_end = now
        if self.is_cut_off and (not self._query or self._query.answered):
            self._open_query(self._contact_time, now)
        self._heartbeats = {
            process: entry
            for process, entry in self._heartbeats.items()
            if now - entry[1] <= PEER_TIMEOUT
        }
        if not (query := self._query):
            return ""
        if has_fleet and not self._continue_alone and not query.answered:
            query.wait_start = now
            return ""
        awaited = self._peers - self._hosted.keys() if self.is_starting else query.awaited
        # A stop that no process could receive may still be waiting for discovery.
        delay = math.inf if awaited - query.answered - self._departed else 2 * query.downtime
        if now - query.wait_start < min(delay, REDISCOVERY_SECONDS):
            return ""
        self._query, self.is_starting = None, False
        if query.downtime < MISSED_STOP_SECONDS:
            return ""
        return f"no node ran for {query.downtime:.0f} s, so it may have missed `marl stop`"

    def build_heartbeat(self, stop_state: EmergencyStopState) -> Heartbeat | None:
        """Return the heartbeat to publish, or None if none is due."""
        now = self._get_time()
        period = HEARTBEAT_PERIOD if self._query or self._answered_ids else self._period
        if now - self._send_time < (MIN_HEARTBEAT_INTERVAL if self._has_update else period):
            return None
        answers = {
            heartbeat.query.id: self._get_longest_stall(arrival_time - heartbeat.query.gap_age)
            for heartbeat, arrival_time in self._heartbeats.values()
            if heartbeat.query
        }
        self._send_time, self._has_update, self._answered_ids = now, False, set(answers)
        query = self._query
        return Heartbeat(
            process=self._id,
            label=self._label,
            robots=self._hosted,
            stop_state=stop_state
            if answers or query
            else EmergencyStopState(stops=stop_state.stops),
            query=StateQuery(id=query.id, gap_age=now - query.gap_start) if query else None,
            answers=answers,
        )

    def _check_for_stall(self) -> float:
        """Return the time. The time before the first call counts as a stall."""
        previous, now = self._check_time, self._get_time()
        self._check_time = now
        if now - previous > STALL_SECONDS:
            self._stalls.append((previous, now))
            self._gap_end = -math.inf if self.is_starting else now
            self._open_query(now - STALL_SECONDS if self.is_starting else previous, now)
        return now

    def _open_query(self, gap_start: float, now: float) -> None:
        """A query that is still open is replaced, since its answers may predate this gap."""
        awaited = {name for each, _ in self._heartbeats.values() for name in each.robots}
        if self._query and not self.is_starting:
            gap_start, awaited = self._query.gap_start, awaited | self._query.awaited
        self._query = _OpenQuery(gap_start, now, awaited, self._get_longest_stall(gap_start))
        self._has_update = True

    def _get_longest_stall(self, since: float) -> float:
        return max([0.0, *(end - max(start, since) for start, end in self._stalls)])
