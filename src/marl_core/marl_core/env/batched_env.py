"""The batched environment, which training and every backend step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from marl_core.arrays import Bools, Floats
from marl_core.control.drive import compute_twist
from marl_core.control.pipeline import AgentPipeline, PipelineConfig
from marl_core.draws import Draws
from marl_core.dynamics.physics import Physics
from marl_core.env.episode_metrics import MetricsAccumulator, Scores
from marl_core.initial_state import sample_initial_state
from marl_core.perception.entity_table import StateTable
from marl_core.perception.fault_schedule import (
    ActiveFaults,
    FaultSchedule,
    apply_drive_faults,
    get_fault_mask,
)
from marl_core.perception.observation import Observation
from marl_core.perception.sensors import Sensors, get_true_readings
from marl_core.scenario import Scenario
from marl_core.state import State
from marl_core.tasks.task import Outcome

type Controller = Callable[[BatchedEnv], Floats]  # returns actions [world, robot, 2]


class Transition(NamedTuple):
    """The result of one step."""

    outcome: Outcome
    terminated: Bools  # [world]: every robot has left, and none can return
    truncated: Bools  # [world]: the time limit was reached first


def create_fault_schedule(scenario: Scenario, world_count: int) -> FaultSchedule:
    """Return a schedule with the scenario's faults in every world."""
    names = [robot.name for robot in scenario.robots]
    schedule = FaultSchedule(names, world_count, scenario.control_rate_hz)
    for fault in scenario.faults:
        schedule.add(fault)
    return schedule


class BatchedEnv:
    """One episode in each world of `draws`. `faults` overrides the scenario's."""

    def __init__(
        self,
        scenario: Scenario,
        physics: Physics,
        draws: Draws,
        initial_state: State | None = None,
        faults: FaultSchedule | None = None,
    ) -> None:
        self.scenario, self.draws, self._physics = scenario, draws, physics
        self.state = state = initial_state or sample_initial_state(scenario, draws)
        self.tick = 0
        self.task = scenario.task_type(scenario.settings)
        self.sides = scenario.sides
        self.names = names = [robot.name for robot in scenario.robots]
        self.faults = faults or create_fault_schedule(scenario, len(draws.episodes))
        self.active_faults: ActiveFaults = {}
        self.removed = np.zeros_like(state.robots.present)  # by a fault
        by_team = {t.name: scenario.limits.adapt_to_team(t, scenario.teams) for t in scenario.teams}
        limits = [by_team[team.name] for team in scenario.teams for _ in range(team.count[1])]
        period = 1 / scenario.control_rate_hz
        config = PipelineConfig(
            period, scenario.link, scenario.guard, scenario.safety, limits, state.walled
        )
        self.pipeline = AgentPipeline(config, StateTable(state), names, len(names), draws)
        self._task_name = scenario.task_name
        self._initially_present = state.robots.present.copy()
        self._side_index = np.argmax(list(self.sides.values()), axis=0)
        self._metrics = MetricsAccumulator(state, self.sides, physics)
        self._sensors = Sensors(names, draws)
        self._received_tick = -1
        self._uses_odometry = np.zeros(len(names), dtype=bool)
        physics.reset(state.robots, state.arena if state.walled else None, state.pillars)
        self._apply_faults()
        self.task.begin(state, draws)

    @property
    def truncated(self) -> bool:
        """Whether the time limit has been reached, which happens in all worlds at once."""
        return self.tick >= self.scenario.ticks

    def receive_odometry(self, robots: Bools | bool = True) -> AgentPipeline:
        """Pass this tick's odometry to the pipeline, and return it. Call it at every tick or none.

        The masked `robots` then act as their nodes would: they steer by their own odometry, and
        stop when it is invalid. The others, such as a scripted team's, steer by the true state.
        """
        self._uses_odometry |= robots
        if self._received_tick != self.tick:
            self._received_tick, state = self.tick, self.state.robots
            truth = get_true_readings(state)
            readings, sent = self._sensors.read(truth, self.active_faults, self.tick)
            now = self.tick * self.pipeline.config.period
            self.pipeline.receive(now, readings, sent & state.present)
        return self.pipeline

    def observe(self, columns: Sequence[str]) -> tuple[Observation, Bools]:
        """Return this tick's observations [world, robot, ...], and which robots may drive.

        With no fault and a perfect link, odometry is exact, so none is simulated.
        """
        pipeline, config = self.pipeline, self.pipeline.config
        if self.faults.intervals or not config.link.perfect:
            return self.receive_odometry().observe(columns), pipeline.odometry_valid
        return pipeline.observe(columns), self.state.robots.present.copy()

    def step(self, action: Floats) -> Transition:
        """Step with actions [world, robot, 2], through the safety filter and drive adapter."""
        if self.scenario.safety:
            self.receive_odometry()
        robots, uses_odometry = self.state.robots, self._uses_odometry
        if uses_odometry.all():
            return self.step_twist(self.pipeline.compute_twist(action))
        twist = compute_twist(action, robots.body, robots.speed, robots.headings.heading)
        if uses_odometry.any():
            twist[:, uses_odometry] = self.pipeline.compute_twist(action)[:, uses_odometry]
        return self.step_twist(twist)

    def step_twist(self, twist: Floats) -> Transition:
        """Step with each robot's `cmd_vel`, [world, robot, 3]."""
        robots = self.state.robots
        was_present = robots.present.copy()
        twist = apply_drive_faults(twist, self.active_faults)
        if not was_present.all():
            twist = twist * was_present[..., None]
        contact_count = self._physics.step(twist)
        outcome = self.task.score(self.state, contact_count)
        outcome.validate(self._task_name, was_present, len(self.sides), self.task.nullable_metrics)
        self._metrics.add(outcome, contact_count, was_present)
        self.tick += 1
        self._update_presence()
        terminated = np.zeros(len(twist), dtype=bool)
        if not robots.present.all():
            terminated = ~(robots.present | self.removed).any(axis=1)
        return Transition(outcome, terminated, ~terminated & self.truncated)

    def compute_rewards(self, outcome: Outcome) -> Floats:
        """Return each robot's reward [world, robot]. One that has left still gets its side's."""
        return outcome.team.take(self._side_index, axis=1) * self._initially_present + outcome.own

    def compute_scores(self) -> Scores:
        """Return every metric so far, each [world]."""
        return self._metrics.compute_scores(self.compute_rewards(self._metrics.total_outcome))

    def run(self, controller: Controller) -> Scores:
        """Step with `controller` until the time limit."""
        while not self.truncated:
            self.step(controller(self))
        return self.compute_scores()

    def _update_presence(self) -> None:
        """Apply the faults of the tick that begins. A subclass may remove more robots."""
        self._apply_faults()

    def _apply_faults(self) -> None:
        """A robot whose `remove` fault has ended returns to its position once that is free."""
        had_faults, self.active_faults = bool(self.active_faults), self.faults.get_active(self.tick)
        robots = self.state.robots
        if had_faults or self.active_faults:
            robots.broken[...] = get_fault_mask(self.active_faults, "broken")
            robots.motor_loss[...] = self.active_faults.get("motor", 0.0)
        to_remove = get_fault_mask(self.active_faults, "remove")
        if not (to_remove.any() or self.removed.any()):
            return
        self.removed |= to_remove & robots.present
        robots.present &= ~to_remove
        for world, robot in np.argwhere(self.removed & ~to_remove):
            offset = robots.position[world] - robots.position[world, robot]
            distance = np.hypot(np.hypot(*offset.T), robots.z[world] - robots.z[world, robot])
            overlaps = robots.present[world] & (distance < robots.radius + robots.radius[robot])
            if not overlaps.any():
                robots.present[world, robot], self.removed[world, robot] = True, False
