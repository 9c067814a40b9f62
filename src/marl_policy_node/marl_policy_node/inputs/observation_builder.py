"""Feeds one robot's `AgentPipeline` from the topic cache. Imports no ROS."""

import math
from collections import Counter

import numpy as np

from marl_core.arrays import Bools, Floats
from marl_core.control.pipeline import AgentPipeline, PipelineConfig
from marl_core.draws import Draws
from marl_core.fleet.cdr import SECOND
from marl_core.fleet.protocol import Tick
from marl_core.perception.entity_table import ArrayTable
from marl_core.perception.latency_monitor import LatencyMonitor
from marl_core.perception.observation import COLUMN
from marl_policy_node.inputs.topic_cache import TopicCache

SINGLE_WORLD = np.ones(1, dtype=bool)


class ObservationBuilder:
    """Robot `name`, a member of `cache`, is the pipeline's one agent and its row 0.

    `arena` is the half-width until a simulator's tick gives one.
    """

    _consumed_arrival_times: Floats
    _step: int
    _last_sample: tuple[float, float]  # stamp and arrival time of its own odometry
    _sample_time: float
    _start_time: float | None

    def __init__(self, name: str, cache: TopicCache, config: PipelineConfig, arena: float) -> None:
        self.tick: Tick | None = None
        self._name, self._cache, self._arena = name, cache, arena
        self._member_order = np.array([list(cache.members).index(name)])
        draws = Draws(0, np.zeros(1, dtype=int))
        self.pipeline = AgentPipeline(config, self._build_table(), [name], 1, draws)
        self.pipeline.soft_start = config.safety
        self.latency_monitor = LatencyMonitor()
        self._reset_clock()

    def reset_monitors(self) -> None:
        """Forget what the robot's motion has shown about its odometry."""
        self.latency_monitor = LatencyMonitor()
        if self.pipeline.monitor:
            self.pipeline.monitor.reset(SINGLE_WORLD)

    def set_tick(self, tick: Tick) -> None:
        """Follow a simulator. The first tick of an episode resets the pipeline."""
        previous, self.tick, self.pipeline.soft_start = self.tick, tick, False
        if not previous or tick.start != previous.start or tick.step < previous.step:
            self.latency_monitor = LatencyMonitor()  # it may have halted before the first tick
            self.pipeline.reset(SINGLE_WORLD, Draws(tick.seed, np.array([tick.episode])))
            self._reset_clock()

    def update_at_tick(self) -> None:
        """Run a control tick in lockstep, at the time of the simulator's tick."""
        assert self.tick
        published = set(self.tick.robots)
        sent = np.array([name in published for name in self._cache.members])
        self._update(self.tick.step, sent, np.zeros(len(sent)))

    def update_at_time(self, now: float) -> None:
        """Run a control tick in real time, with the odometry that arrived since the last one."""
        self._start_time = self._start_time or now
        elapsed_steps = round((now - self._start_time) / self.pipeline.config.period)
        self._step = max(self._step + 1, elapsed_steps)
        readings, stamps, arrival_times = self._cache.get_latest_readings()
        sent = (stamps >= (self.tick.start if self.tick else 0)) & np.isfinite(arrival_times)
        known = len(self._consumed_arrival_times)
        sent[:known] &= arrival_times[:known] != self._consumed_arrival_times
        self._consumed_arrival_times = arrival_times
        row = self._member_order[0]
        stamp, arrival_time = stamps[row] / SECOND, arrival_times[row]
        clock_offset, guard = self._cache.clock_offset, self.pipeline.config.guard
        if sent[row] and guard and not self.tick and clock_offset is not None:
            position = complex(*readings[row, :2])
            self.latency_monitor.update(stamp, arrival_time, clock_offset, position)
        # Stamps measure motion correctly when messages arrive in bursts, but some never advance.
        if sent[row]:
            elapsed = stamp - self._last_sample[0]
            if not 0 < elapsed < math.inf:
                elapsed = min(arrival_time - self._last_sample[1], 1.0)
            self._last_sample, self._sample_time = (
                (stamp, arrival_time),
                self._sample_time + elapsed,
            )
        ages = np.where(sent, now - arrival_times, 0.0)
        self._update(self._step, sent, ages, self._sample_time)

    def _reset_clock(self) -> None:
        self._consumed_arrival_times = np.zeros(0)
        self._step = -1
        self._last_sample, self._sample_time = (-math.inf, -math.inf), 0.0
        self._start_time = None

    def _update(
        self, step: int, sent: Bools, ages: Floats, sample_time: float | None = None
    ) -> None:
        pipeline = self.pipeline
        if len(self._member_order) < len(sent):
            names = list(self._cache.members)
            self._member_order = np.argsort([name != self._name for name in names], kind="stable")
            pipeline.perception.set_robots([names[index] for index in self._member_order])
        order, readings = self._member_order[None], self._cache.get_latest_readings().readings
        pipeline.entities = self._build_table()
        if self.tick and not self.tick.step:  # the simulator holds this state until all nodes run
            pipeline.record_command(math.nan)
        pipeline.receive(
            step * pipeline.config.period, readings[order], sent[order], ages[order], sample_time
        )

    def _build_table(self) -> ArrayTable:
        rows, role_names = self._cache.get_table()
        order = self._member_order
        values = np.concatenate([rows[order], rows[len(self._cache.members) :]])[None]
        values[..., COLUMN["arena"]] = self.tick.arena if self.tick else self._arena
        return ArrayTable(values, role_names, len(order))


def count_observed_roles(pipeline: AgentPipeline) -> Counter[str]:
    """Count the entities of each role that the robot observes, itself included."""
    self_state, entities, mask = pipeline.observe(["role"])
    codes = np.concatenate([self_state.ravel(), entities[mask].ravel()])
    return Counter(pipeline.entities.role_names[int(code)] for code in codes)


def count_neighbours(pipeline: AgentPipeline) -> int:
    """Count the other robots that pass the guard and the link."""
    observation = pipeline.observe(["body"])
    return int(np.count_nonzero(observation.entities[observation.mask]))
