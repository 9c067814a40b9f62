"""The agent pipeline: guard, observation, policy, safety filter and drive adapter."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from marl_core.arrays import Bools, Floats, Ints, all_finite, as_planar, as_vectors, limit_length
from marl_core.config.body_types import ROVER
from marl_core.config.limits import Limits
from marl_core.config.link import Link
from marl_core.control.drive import compute_twist
from marl_core.control.obstacles import Obstacles
from marl_core.control.safety_filter import SafetyFilter
from marl_core.draws import Draws
from marl_core.perception.entity_table import EntityTable
from marl_core.perception.motion_monitor import MotionMonitor
from marl_core.perception.observation import COLUMNS, Observation, gather_observation
from marl_core.perception.perception import Perception
from marl_core.state import SOLID_ROLE

if TYPE_CHECKING:  # the simulator does not load onnxruntime
    from marl_core.control.policy_file import Policy


@dataclass(frozen=True)
class PipelineConfig:
    """The settings that a scenario, or a node's parameters, give the pipeline."""

    period: float  # s between control ticks
    link: Link = field(default_factory=Link)
    guard: bool = True
    safety: bool = False
    limits: Sequence[Limits] = ()  # of each agent; the defaults if empty
    walled: bool = False


class AgentPipeline:
    """Everything between received messages and `cmd_vel`, for arrays [world, agent, ...].

    The agents are the first `agent_count` of the robots in `names`: all of them in a simulator,
    and one in a policy node. Each tick calls `receive`, `compute_action` and `compute_twist`.
    Training replaces `compute_action` with `observe` and its own actor.

    Only `receive`, `compute_twist` and the resets change its state. Until the first `receive`,
    `entities` is taken as exact, and the guard and the link are skipped.
    """

    def __init__(
        self,
        config: PipelineConfig,
        entities: EntityTable,
        names: Sequence[str],
        agent_count: int,
        draws: Draws,
    ) -> None:
        self.config, self.entities, self.agent_count = config, entities, agent_count
        self.has_readings = False
        self.soft_start = False  # drive slowly until the pose is known to follow the commands
        self._names, self._draws = names, draws

    @cached_property
    def perception(self) -> Perception:
        config = self.config
        return Perception(self._names, config.link, config.guard, config.period, self._draws)

    @cached_property
    def monitor(self) -> MotionMonitor | None:
        is_rover, config = self.entities.body[: self.agent_count] == ROVER, self.config
        return (
            MotionMonitor(len(self._draws.episodes), is_rover, config.period)
            if config.guard
            else None
        )

    @cached_property
    def _filter(self) -> SafetyFilter:
        config = self.config
        limits = config.limits or [Limits()] * self.agent_count
        return SafetyFilter(limits, config.period, config.walled, len(self._draws.episodes))

    @property
    def odometry_valid(self) -> Bools:
        """The agents that may drive."""
        valid = self.perception.odometry_valid[:, : self.agent_count]
        return valid & ~self.monitor.halted if self.monitor else valid

    def reset(self, worlds: Bools, draws: Draws) -> None:
        """Clear the state of the masked `worlds`. `draws` seeds the link of all from now on."""
        self.perception.reset(worlds)
        self.perception.draws = draws
        if self.monitor:
            self.monitor.reset(worlds)
        self.reset_command(worlds)

    def reset_command(self, worlds: Bools | bool = True) -> None:
        """Record that the agents were commanded to stop, so that they accelerate from rest."""
        self._filter.reset(worlds)

    def receive(
        self,
        now: float,
        readings: Floats,
        sent: Bools,
        age: Floats | float = 0.0,
        sample_time: float | None = None,
    ) -> None:
        """Pass one tick's odometry through the guard and into the link. See `Perception`.

        `sample_time` is when the agents' readings were measured, on any clock; by default, `now`.
        """
        self.has_readings = True
        self.perception.receive(now, readings, sent, self.entities.speed, age)
        if self.monitor:
            agents = np.s_[:, : self.agent_count]
            readings, accepted = readings[agents], self.perception.odometry_valid[agents]
            # Rejected readings count too, or a pose in millimetres would be retried for ever.
            usable = sent[agents] & all_finite(readings) & (accepted | readings[..., :6].any(-1))
            obstacles = cache(self._observe_obstacles)
            self.monitor.update(
                now if sample_time is None else sample_time,
                self.perception.readings[agents],
                usable,
                lambda velocity: obstacles().apply_contacts(velocity, self.config.walled),
            )

    def observe(self, columns: Sequence[str], roles: Sequence[str] | None = None) -> Observation:
        """Return each agent's observation.

        With `roles`, the role column indexes that list, and rows of any other role are masked.
        """
        role_names = self.entities.role_names
        if roles is None or tuple(roles) == tuple(role_names):
            return self._build_observation(columns)[0]
        codes = np.array([roles.index(name) if name in roles else -1 for name in role_names])
        row_codes = codes[self.entities.role]
        observation, _ = self._build_observation(columns, row_codes >= 0)
        for rows in (observation.self_state, observation.entities):
            for index in (index for index, name in enumerate(columns) if name == "role"):
                rows[..., index] = codes[rows[..., index].astype(int)]
        return observation

    def build_inputs(self, policy: "Policy", agents: Bools) -> Observation:
        """Return the inputs of `policy` for the masked `agents`, as one flat batch."""
        return self.observe(policy.info.columns, policy.info.roles).select(agents)

    def compute_action(
        self, policy: "Policy", agents: Bools | bool = True, unbatched: bool = False
    ) -> Floats:
        """Return actions [world, agent, 2]: zero outside `agents`, and with invalid odometry."""
        action = np.zeros((len(self.entities.speed), self.agent_count, 2))
        active = np.full(action.shape[:2], agents)
        if self.has_readings:
            active &= self.odometry_valid
        action[active] = policy.compute_action(self.build_inputs(policy, active), unbatched)
        return action

    def compute_twist(self, action: Floats) -> Floats:
        """Return each `cmd_vel` [world, agent, 3], which is zero with invalid odometry.

        The guard takes it as sent, unless `record_command` says otherwise.
        """
        entities, agents = self.entities, np.s_[..., : self.agent_count]
        body, speed, valid = entities.body[agents], entities.speed[agents], self.odometry_valid
        drive = body, speed, np.exp(1j * self.perception.readings[..., -1][agents])
        speed_limit = self.monitor.get_speed_limit(self.soft_start) if self.monitor else np.inf
        if self.config.safety:
            obstacles = self._observe_obstacles()
            twist = self._filter.compute_twist(action, obstacles, drive, speed_limit, valid)
        else:
            if np.any(slowed := speed_limit < speed):
                limited = limit_length(as_planar(action), np.minimum(speed_limit / speed, 1))
                action = np.where(slowed[..., None], as_vectors(limited), action)
            action = action * valid[..., None]
            twist = compute_twist(action, *drive)
            if (masked := self.perception.find_masked_robots()).any():
                self._filter.avoid_masked_robots(
                    twist, action, self._observe_obstacles(masked), drive
                )
        if self.monitor:
            self.monitor.suppress_creep(twist)
        self.record_command(twist)
        return twist

    def record_command(self, twist: Floats | float) -> None:
        """Tell the guard which `cmd_vel` was sent. NaN means that other nodes may be driving."""
        if self.monitor:
            self.monitor.record_command(twist)

    def _observe_obstacles(self, robots: Bools | None = None) -> Obstacles:
        """Return the pillars and robots at their last valid positions, or only these `robots`."""
        entities = self.entities
        solid = np.array([name == SOLID_ROLE for name in entities.role_names])[entities.role]
        solid[: len(entities.body)] = True
        observation, sources = self._build_observation(COLUMNS, solid, keep_invalid=True)
        if robots is not None:
            rows = np.pad(robots, [(0, 0), (0, len(solid) - robots.shape[1])])
            observation.mask[...] &= rows[np.arange(len(rows))[:, None, None], sources]
        return Obstacles(observation)

    def _build_observation(
        self, columns: Sequence[str], visible_rows: Bools | None = None, keep_invalid: bool = False
    ) -> tuple[Observation, Ints]:
        link_range = self.config.link.range
        values, present = self.entities.read(columns)
        positions = (
            self.entities.get_positions() if link_range else np.empty(present.shape, complex)
        )
        if self.has_readings:
            values = values.copy()
            self.perception.apply_readings(values, positions, present, columns, keep_invalid)
        if visible_rows is not None:
            present &= visible_rows
        observation, sources = gather_observation(
            values, positions, present, self.agent_count, link_range
        )
        if self.has_readings:
            self.perception.apply_link(observation, sources, columns, keep_invalid)
        return observation, sources
