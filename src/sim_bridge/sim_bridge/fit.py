"""Fitting the reduced models to the PyBullet bodies."""

from typing import Any

import numpy as np
from scipy.optimize import least_squares

from marl_core.arrays import Floats
from marl_core.control.drive import compute_twist
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.dynamics.physics import Physics
from marl_core.errors import InputError
from marl_core.initial_state import sample_initial_state
from marl_core.scenario import Scenario, parse_scenario
from sim_bridge.world import BulletPhysics

FIRST_GUESS = {
    "rover": {"acceleration": 2.0, "turn_acceleration": 15.0, "speed_gain": 1.0, "turn_gain": 1.0},
    "uav": {"lag": 0.3, "acceleration": 3.0, "tilt_lag": 0.05},
}
RUNS = 24
SECONDS = 3.0
HEADING = f"RMS position error over {SECONDS:g} s of random commands that the fit did not see:"
CHANGE_PROBABILITY = 0.2  # that a tick brings a new action


class Trial:
    """Lone robots of one body in PyBullet, driven by random actions that are held for a while.

    `team` holds further team keys, such as `radius`.
    """

    def __init__(self, body: str, seed: int, **team: Any) -> None:
        teams = [{"name": body, "body": body, "role": "agent", "count": 1, **team}]
        keys = {"format": 1, "task": "spread", "episode_seconds": SECONDS, "arena": 10}
        self._scenario: Scenario = parse_scenario(keys | {"teams": teams}, "fit")
        self._draws = Draws(seed, np.arange(RUNS), "fit")
        self._twists: list[Floats] = []
        self._truth = self._path(BulletPhysics(self._scenario))

    def _path(self, physics: Physics) -> Floats:
        """Positions [tick, run, 1, 2]. The first call chooses the twists; the rest replay them."""
        robots = sample_initial_state(self._scenario, self._draws).robots
        physics.reset(robots)
        action = np.zeros((RUNS, 1, 2))
        path = []
        for tick in range(self._scenario.ticks):
            if tick == len(self._twists):
                change = self._draws.uniform("change", 1, key=tick) < CHANGE_PROBABILITY
                fresh = self._draws.uniform("action", 2, -1, 1, key=tick)
                action = np.where(change[..., None], fresh[:, None], action)
                self._twists.append(
                    compute_twist(action, robots.body, robots.speed, robots.headings.heading)
                )
            physics.step(self._twists[tick])
            if not robots.present.all():
                raise InputError(
                    "it falls under random commands. Check its urdf's inertia, and its drive"
                )
            path.append(robots.position.copy())
        return np.array(path)

    def residuals(self, parameters: dict[str, dict[str, float]]) -> Floats:
        """The reduced model's position errors when it gets the same twists, with no feedback."""
        return self._path(FastPhysics(self._scenario, parameters)) - self._truth

    def error(self, parameters: dict[str, dict[str, float]]) -> float:
        """The root mean square distance between the two paths, in metres."""
        return float(np.sqrt(np.square(self.residuals(parameters)).sum(axis=-1).mean()))


def fit_body(body: str, **team: Any) -> dict[str, float]:
    """The parameters that bring a body's reduced model closest to its PyBullet paths."""
    trial, limits = Trial(body, seed=0, **team), team.get("drive", {})
    guess = {key: limits.get(key) or value for key, value in FIRST_GUESS[body].items()}

    def named(logarithms: Floats) -> dict[str, float]:
        return dict(zip(guess, np.exp(logarithms).tolist(), strict=True))

    best = least_squares(
        lambda x: trial.residuals({body: named(x)}).ravel(), np.log(list(guess.values()))
    )
    return {name: round(value, 4) for name, value in named(best.x).items()}
