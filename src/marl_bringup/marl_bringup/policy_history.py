"""Which policies drove a simulated fleet, from the events in the simulator's report."""

import hashlib
from typing import Any

from marl_bringup.job import Job
from marl_bringup.live.text import printable
from marl_core.control.policy_options import RANDOM
from marl_core.files import read_policy


class PolicyHistory:
    """Ticks are numbered from 1, across episodes. Only those of finished episodes count."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._tick_count = self._scored_tick_count = 0
        self._sources = {robot.name: job.policies[robot.team.name] for robot in job.scenario.robots}
        hashes = {source: _compute_hash(source) for source in set(job.policies.values())}
        self._hashes = {name: hashes[source] for name, source in self._sources.items()}
        # For each robot, the description of each policy by the first tick that it drove.
        self._policies = {name: {1: source} for name, source in self._sources.items()}

    def add_event(self, event: dict[str, Any]) -> None:
        self._tick_count += "tick" in event
        if "scores" in event:
            self._scored_tick_count = self._tick_count
        if "policy" in event and event["policy"] != self._hashes[event["robot"]]:
            self._hashes[event["robot"]] = event["policy"]
            description = f"{printable(event['policy_name'])} (SHA-256 {event['policy'][:12]})"
            self._policies[event["robot"]][self._tick_count + 1] = description

    def describe_swaps(self) -> dict[str, str]:
        """Return each robot's policies, or an empty dict if no swap affected the scores."""
        descriptions = {name: self._describe_robot(name) for name in self._policies}
        return {} if descriptions == self._sources else descriptions

    def _describe_robot(self, name: str) -> str:
        policies, last_tick = self._policies[name], self._scored_tick_count
        starts = [start for start in policies if start <= last_tick]
        if len(starts) <= 1:
            return policies[1]
        ends = [*(start - 1 for start in starts[1:]), last_tick]
        return ", then ".join(
            f"{policies[start]} in ticks {start}-{end}"
            for start, end in zip(starts, ends, strict=True)
        )


def _compute_hash(source: str) -> str:
    """Return the `policy` field of the status of a node that runs `source`."""
    return source if source == RANDOM else hashlib.sha256(read_policy(source)).hexdigest()
