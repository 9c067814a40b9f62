"""The state in which an episode starts, the same in every backend."""

import numpy as np

from marl_core.arrays import Bools, Floats
from marl_core.config.body_types import BODIES
from marl_core.draws import Draws
from marl_core.placement import scatter
from marl_core.scenario import Scenario
from marl_core.state import WALL_GAP, Robots, State


def sample_teams(scenario: Scenario, draws: Draws) -> tuple[Bools, Floats]:
    """Sample each team's size. Returns `present` [world, robot] and the half-width [world]."""
    columns = []
    for team in scenario.teams:
        low, high = team.count
        count = np.floor(draws.uniform(f"count/{team.name}", 1, low, high + 1))
        columns.append(np.arange(high) < count)
    present = np.concatenate(columns, axis=1)
    half_width_by_count = np.array(
        [scenario.half_width(total) for total in range(present.shape[1] + 1)]
    )
    return present, half_width_by_count[present.sum(axis=1)]


def sample_initial_state(
    scenario: Scenario, draws: Draws, teams: tuple[Bools, Floats] | None = None
) -> State:
    """Sample robots at rest, with uniform position and yaw. `teams` overrides `sample_teams`."""
    present, arena = teams or sample_teams(scenario, draws)
    slots = scenario.robots
    radius = np.array([slot.team.radius for slot in slots])
    altitude = [slot.team.altitude if slot.team.body == "uav" else 0.0 for slot in slots]
    footprint = np.zeros_like(radius) if scenario.start_overlap else radius
    task = scenario.task_type(scenario.settings)
    placement_half_width = arena - task.walled * (radius.max() + 2 * WALL_GAP)
    robots = Robots(
        present=present,
        position=scatter(draws, "robots", footprint, present, placement_half_width),
        velocity=np.zeros((*present.shape, 2)),
        z=np.tile(altitude, (len(arena), 1)),
        vz=np.zeros(present.shape),
        yaw=draws.uniform("yaw", len(slots), -np.pi, np.pi),
        speed=np.tile([slot.team.speed for slot in slots], (len(arena), 1)),
        body=np.array([BODIES[slot.team.body].code for slot in slots]),
        role=np.array([scenario.roles.index(slot.team.role) for slot in slots]),
        index=np.array([slot.index for slot in slots]),
        radius=radius,
    )
    return State(robots, task.reset(robots, arena, draws), arena, task.walled, scenario.roles)


def count_roles(scenario: Scenario) -> dict[str, int]:
    """Return the maximum number of robots or objects of each role in an episode."""
    state = sample_initial_state(scenario, Draws(0, np.arange(1)))
    roles = np.r_[state.robots.role, state.objects.role]
    return {name: int((roles == role).sum()) for role, name in enumerate(scenario.roles)}


def count_max_roles(scenario: Scenario) -> dict[str, int]:
    """As `count_roles`, over every stage of its training schedule too."""
    counts = [count_roles(stage) for stage in (scenario, *scenario.stages().values())]
    return {role: max(stage_counts[role] for stage_counts in counts) for role in scenario.roles}
