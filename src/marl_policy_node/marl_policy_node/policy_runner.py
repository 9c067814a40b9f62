"""One robot's policy and pipeline, as a node and `marl replay` run them. Imports no ROS."""

import hashlib
import math
import threading
from collections.abc import Sequence
from weakref import WeakValueDictionary

import numpy as np

from marl_core.arrays import Floats
from marl_core.control.pipeline import PipelineConfig
from marl_core.control.policy_file import Policy
from marl_core.control.policy_options import RANDOM
from marl_core.draws import Draws
from marl_core.env.controllers import sample_random_actions
from marl_core.errors import InputError, RunError
from marl_core.files import read_policy
from marl_core.fleet.cdr import SECOND
from marl_core.fleet.protocol import Member
from marl_core.perception.motion_monitor import DESCRIPTIONS
from marl_policy_node.inputs.observation_builder import ObservationBuilder
from marl_policy_node.inputs.topic_cache import TopicCache
from marl_policy_node.settings import NodeSettings

EARLY_FRACTION = 0.5  # of a period: odometry that arrives this much before a tick still starts it

_policies: WeakValueDictionary[tuple[bytes, str], Policy] = WeakValueDictionary()
_policies_lock = threading.Lock()


def load_shared_policy(content: bytes, name: str) -> Policy:
    """A `Policy` has no state, so the nodes of a process load each file once."""
    key = hashlib.sha256(content).digest(), name
    with _policies_lock:
        policy = _policies[key] = _policies.get(key) or Policy(content, name)
    return policy


class PolicyRunner:
    """Runs a policy at its control rate. After a `failure`, the policy is not called again."""

    def __init__(self, settings: NodeSettings, member: Member, cache: TopicCache) -> None:
        self.failure = ""
        self.member = member
        self.policy: Policy | None = None  # None for the random policy
        if settings.policy != RANDOM:
            self.policy = load_shared_policy(read_policy(settings.policy), settings.policy)
        rate = settings.control_rate_hz or (self.policy and self.policy.info.control_rate_hz)
        if not rate:
            raise InputError("policy 'random' needs the parameter control_rate_hz")
        self._rate, self.period = rate, 1 / rate
        self._next_tick_time, self._last_stamp = -np.inf, 0
        if self.policy:
            self.validate_policy(self.policy)
        config = PipelineConfig(
            self.period,
            settings.link(),
            settings.guard,
            settings.safety,
            [settings],
            settings.walls,
        )
        self.inputs = ObservationBuilder(member.name, cache, config, settings.arena)
        self.pipeline = self.inputs.pipeline

    @property
    def odometry_latency(self) -> float:
        """Seconds by which its own odometry is known to arrive late."""
        return self.inputs.latency_monitor.latency

    def validate_policy(self, policy: Policy) -> Policy:
        """Return `policy`. Raises InputError unless its task, control rate and role match."""
        current = (self.policy or policy).info
        policy.require_task(current.task, self._rate, current.task_id)
        policy.require_member(self.member.role, self.member.index)
        return policy

    def set_policy(self, policy: Policy) -> None:
        self.policy, self.failure = policy, ""

    def clear_failures(self) -> None:
        """Try again after a halt that only an operator can end."""
        self.failure = ""
        if self.get_odometry_problem():
            self.inputs.reset_monitors()

    def get_odometry_problem(self) -> str:
        """Return why the robot must not drive on its own odometry, or an empty string."""
        if self.odometry_latency:
            return "its own odometry arrives late: see its age, and look for a queue in its source"
        if self.inputs.latency_monitor.halted:
            return "its own odometry may be late: its stamps do not match this machine's clock"
        if self.pipeline.odometry_valid[0, 0]:
            return ""
        if self.pipeline.monitor and (fault := self.pipeline.monitor.get_fault(0, 0)):
            return DESCRIPTIONS[fault]
        return "its own odometry is stale, frozen, not finite or physically impossible"

    def record_command(self, twist: Sequence[float] | None) -> None:
        """Record the `cmd_vel` that was really sent, or None while other nodes may drive."""
        self.pipeline.record_command(np.nan if twist is None else np.array(twist))
        self.inputs.latency_monitor.record_speed(math.hypot(*twist[:2]) if twist else 0.0)
        if twist is not None and not any(twist):
            self.pipeline.reset_command()

    def is_due(self, now: float, stamp: int | None) -> bool:
        """Whether odometry that arrived at `now` starts a tick, at any odometry rate.

        A simulator that was late catches up, so its `stamp` can start a tick too.
        """
        tolerance = EARLY_FRACTION * self.period
        due = now >= self._next_tick_time - tolerance
        if due:
            self._next_tick_time = max(self._next_tick_time, now - tolerance / 2) + self.period
        if stamp is not None and (due or (stamp - self._last_stamp + 1) / SECOND >= self.period):
            self._last_stamp, due = stamp, True
        return due

    def compute_command(self) -> list[float]:
        """Return (forward, left, yaw rate) for the latest update of `inputs`. Raises RunError."""
        return list(self.pipeline.compute_twist(self._compute_action())[0, 0].tolist())

    def _compute_action(self) -> Floats:
        if self.failure:
            raise RunError(self.failure)
        if self.policy:
            try:
                return self.pipeline.compute_action(self.policy, unbatched=True)
            except RunError as error:
                self.failure = str(error)
                raise
        if tick := self.inputs.tick:
            draws = Draws(tick.seed, np.array([tick.episode]))
            return sample_random_actions(draws, tick.step, [self.member.name])
        return np.zeros((1, 1, 2))
