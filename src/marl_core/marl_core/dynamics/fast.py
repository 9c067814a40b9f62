"""The `fast` backend's physics: reduced models and planar contacts, for many worlds at once."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from marl_core.arrays import Floats, Ints, as_planar
from marl_core.config.body_types import BODIES, PUCK
from marl_core.config.fitted_parameters import load_builtin_parameters
from marl_core.config.team import Team
from marl_core.dynamics.bodies import PUCK_STIFFNESS
from marl_core.dynamics.contacts import (
    resolve_pillar_contacts,
    resolve_robot_contacts,
    resolve_wall_contacts,
)
from marl_core.dynamics.neighbours import (
    count_contacts,
    find_candidate_pairs,
    find_candidate_pillars,
)
from marl_core.dynamics.physics import PhysicsConfig
from marl_core.dynamics.reduced_models import MODELS, Parameters
from marl_core.errors import InputError
from marl_core.kernels import compile_kernels
from marl_core.state import Objects, Robots

type ParameterSampler = Callable[[str, tuple[int, ...]], Floats]


def _get_team_parameters(team: Team, overrides: Mapping[str, Parameters] | None) -> Parameters:
    if team.body == "puck":
        return {"drag": team.drag}
    if not (overrides or team.reduced) and team.fit_key:
        raise InputError(
            f"team {team.name} has its own urdf or drive, which the fast backend has no fit for. "
            "Run `marl fit` on the scenario file"
        )
    return (
        overrides[team.body] if overrides else team.reduced or load_builtin_parameters()[team.body]
    )


class FastPhysics:
    """Steps the reduced models.

    Training passes `clearance`, the gap in metres below which a pair counts as a contact, and
    `vary`, which returns a factor [world, robot] for each named model parameter of a team.
    `compiled=False` skips Numba, whose start-up time dominates a short job.
    """

    def __init__(
        self,
        scenario: PhysicsConfig,
        parameters: Mapping[str, Parameters] | None = None,
        clearance: float = 0.0,
        vary: ParameterSampler | None = None,
        compiled: bool = True,
    ) -> None:
        if compiled:
            compile_kernels()
        self._teams = scenario.teams
        self._parameters = [_get_team_parameters(team, parameters) for team in scenario.teams]
        self._clearance = float(clearance)
        self._vary = vary
        self._period = 1 / scenario.control_rate_hz
        self._substeps = math.ceil(scenario.fast_rate_hz / scenario.control_rate_hz)
        self._dt = self._period / self._substeps
        teams = [team for team in scenario.teams for _ in range(team.count[1])]
        self._half_height = np.array([t.radius * BODIES[t.body].thickness / 2 for t in teams])
        self._mass = np.array([team.mass for team in teams])

    def reset(
        self, robots: Robots, walls: Floats | None = None, pillars: Objects | None = None
    ) -> None:
        """Start from `robots`, which each step updates in place. `walls` are half-widths."""
        self._robots, self._walls, self._pillars = robots, walls, pillars
        self._models = []
        first_index = 0
        for team, values in zip(self._teams, self._parameters, strict=True):
            shape = len(robots.present), team.count[1]
            if self._vary:
                values = {k: v * self._vary(f"{team.name}/{k}", shape) for k, v in values.items()}
            limits = {"cap": team.speed_cap or np.inf, "turn_rate": team.drive.turn_rate or np.inf}
            self._models.append(
                MODELS[team.body]({**values, **limits}, self._dt, first_index, shape)
            )
            first_index += team.count[1]

    def step(self, twist: Floats) -> Ints:
        """Follow `twist` [world, robot, 3] for a tick. Returns each robot's contact count."""
        robots, pillars = self._robots, self._pillars
        if twist.shape != (*robots.present.shape, 3):  # compiled kernels have no bounds checks
            raise ValueError(
                f"twist has shape {twist.shape}, expected {(*robots.present.shape, 3)}"
            )
        position, velocity = as_planar(robots.position), as_planar(robots.velocity)
        twist = np.ascontiguousarray(twist, dtype=float)
        motion = position, velocity, robots.yaw, robots.headings.heading, twist
        robot_arrays = position, velocity, robots.radius, self._mass, robots.body == PUCK
        pairs = find_candidate_pairs(robots, self._period, self._clearance, self._half_height)
        touched, impulse = np.zeros(len(pairs[0]), dtype=bool), PUCK_STIFFNESS * self._dt
        if pillars:
            pillar_pairs = find_candidate_pillars(robots, pillars, self._period)
            pillar_arrays = as_planar(pillars.position), pillars.radius
        # With one substep, MPE evaluates the force at the previous position, which adds energy.
        spring_position = position.copy() if self._substeps == 1 else position
        for _ in range(self._substeps):
            for model in self._models:
                model.advance(motion)
            if self._walls is not None:
                resolve_wall_contacts(robots.position, robots.velocity, self._walls, robots.radius)
            if pillars:
                resolve_pillar_contacts(pillar_pairs, robot_arrays, pillar_arrays, impulse)
            resolve_robot_contacts(
                pairs, robot_arrays, spring_position, impulse, self._clearance, touched
            )
        return count_contacts(robots, pairs, touched)
