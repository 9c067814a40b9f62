"""Training episodes on the `fast` backend, each with a sampled team, dynamics and faults."""

from collections.abc import Sequence

import numpy as np

from marl_core.arrays import Bools, Floats
from marl_core.config.faults import DEFAULT_SIZES
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv, create_fault_schedule
from marl_core.errors import InputError
from marl_core.initial_state import sample_initial_state, sample_teams
from marl_core.perception.fault_schedule import FaultInterval, FaultSchedule
from marl_core.perception.observation import Observation
from marl_core.scenario import Scenario


def apply_training_overrides(scenario: Scenario) -> Scenario:
    """Return `scenario` with the training episode length and the maximum training team size."""
    training = scenario.training
    if training.robots:
        if len(scenario.sides) > 1:
            raise InputError(
                "training.robots could leave a side empty. Set a count range for each team"
            )
        if training.robots[0] < 1:
            raise InputError(f"training.robots: {list(training.robots)} must start at 1 or more")
        scenario = scenario.with_robots(training.robots[1])
    seconds = training.episode_seconds or scenario.episode_seconds
    scale = seconds / scenario.episode_seconds
    faults = [
        fault.model_dump() | {"start": fault.start * scale, "end": fault.end and fault.end * scale}
        for fault in scenario.faults
    ]
    scenario = scenario.changed(episode_seconds=seconds, faults=faults)
    try:
        scenario.changed(arena=scenario.half_width(len(scenario.robots)) * training.arena_factor[0])
    except InputError as error:
        raise InputError(f"training.arena_factor is too small. {error}") from None
    return scenario


def sample_faults(scenario: Scenario, draws: Draws) -> FaultSchedule:
    """Return the scenario's faults, plus one for each robot with `fault_probability`.

    About half of the sampled faults end before the episode does.
    """
    training, robot_count = scenario.training, len(scenario.robots)
    schedule = create_fault_schedule(scenario, len(draws.episodes))
    faulty = draws.uniform("fault/whether", robot_count) < training.fault_probability
    kind = draws.uniform("fault/kind", robot_count, 0, len(training.fault_kinds)).astype(int)
    start_tick = draws.uniform("fault/start", robot_count, 1, scenario.ticks / 2 + 1)
    end_tick = start_tick + draws.uniform("fault/length", robot_count, 0, 1.5 * scenario.ticks)
    for kind_index, name in enumerate(training.fault_kinds):
        level = faulty * (kind == kind_index) * DEFAULT_SIZES.get(name, 1.0)
        schedule.intervals.append(FaultInterval(name, level, start_tick, end_tick))
    return schedule


class TrainingEnv(BatchedEnv):
    """Batch number `batch` of a run. It is independent of earlier batches, so a run can resume.

    With sampled faults, odd batches disable the guard, so that the policy observes faulty rows.
    """

    def __init__(self, scenario: Scenario, seed: int, batch: int, stream: str = "training") -> None:
        training, robot_count = scenario.training, len(scenario.robots)
        draws = Draws(seed, np.arange(training.worlds) + batch * training.worlds, stream)
        arena: Floats
        if training.robots:  # any subset of the robots, so that every mix of bodies occurs
            team_size = np.floor(
                draws.uniform("size", 1, training.robots[0], training.robots[1] + 1)
            )
            present = draws.uniform("members", robot_count).argsort(axis=1) < team_size
            arena = scenario.half_width(robot_count) * np.sqrt(team_size[:, 0] / robot_count)
        else:
            present, arena = sample_teams(scenario, draws)
        arena = arena * draws.uniform("arena", 1, *training.arena_factor)[:, 0]
        initial_state = sample_initial_state(scenario, draws, (present, arena))
        initial_state.robots.speed *= draws.uniform("speed", robot_count, *training.speed_factor)
        is_removed = draws.uniform("leaves", robot_count) < training.leave_probability
        self._last_tick = np.where(
            is_removed, draws.uniform("when", robot_count, 0, scenario.ticks), np.inf
        )
        physics = FastPhysics(
            scenario,
            clearance=training.clearance,
            vary=lambda name, shape: draws.uniform(name, shape[1], *training.dynamics_factor),
        )
        faults = None
        if training.fault_probability:
            faults = sample_faults(scenario, draws)
            scenario = scenario.model_copy(update={"guard": scenario.guard and batch % 2 == 0})
        # The current tick's observations by columns, shared by all sides.
        self._observation_cache: dict[tuple[str, ...], tuple[Observation, Bools]] = {}
        super().__init__(scenario, physics, draws, initial_state, faults)

    def observe(self, columns: Sequence[str]) -> tuple[Observation, Bools]:
        if (key := tuple(columns)) not in self._observation_cache:
            self._observation_cache[key] = super().observe(columns)
        return self._observation_cache[key]

    def _update_presence(self) -> None:
        self._observation_cache.clear()
        super()._update_presence()
        self.state.robots.present &= self._last_tick >= self.tick
