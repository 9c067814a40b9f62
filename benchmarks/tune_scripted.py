"""Search for better settings of the scripted controllers by differential evolution.

    python benchmarks/tune_scripted.py spread|mpe_spread|rescue

`spread` tunes the UAV and the rover together, for the least landmark distance without collisions.
`mpe_spread` tunes the puck for its return, and `rescue` the dispatcher's tactics for rescues.
The episodes are not ones that evaluation can draw.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import astuple

import numpy as np
from scipy.optimize import differential_evolution

from marl_bringup.shipped import find_scenario
from marl_core.config.body_types import BODIES
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.scenario_file import load_scenario
from marl_core.tasks.scripted.rescue import DISPATCHER_PARAMETERS, DispatcherParameters
from marl_core.tasks.scripted.steering import GAINS, Gains

GAIN_BOUNDS = [(0, 0.8), (0.8, 2.5), (0.3, 3), (0, 0.6), (1, 40), (0, 8), (1, 30), (-0.02, 0.1)]
GAIN_BOUNDS += [(0, 0.5), (0, 2)]
TACTIC_BOUNDS = [(0.05, 1.5), (0, 1), (0, 2), (0, 1.5), (0.1, 1)]
COLLISION_COST = 0.1  # m of landmark distance for one collision an episode


def search(
    cost: Callable[[np.ndarray], float],
    start: Sequence[float],
    limits: Sequence[tuple[float, float]],
    members: int,
    generations: int,
) -> np.ndarray:
    bounds, first = np.array(limits), np.array(start)
    jitter = np.random.default_rng(0).normal(0, 0.15, (members, len(first))) * np.ptp(bounds, 1)
    best = differential_evolution(
        lambda vector: cost(vector.round(3)),
        bounds,
        init=np.clip(first + jitter, *bounds.T),
        x0=first,
        maxiter=generations,
        tol=0,
        rng=0,
        polish=False,
    )
    print(f"cost {cost(first):.4f} before, {best.fun:.4f} after")
    return best.x.round(3)


def tune_gains(name: str) -> dict[int, Gains]:
    spread = name == "spread"
    scenario = load_scenario(find_scenario(name), 6 if spread else None)
    if spread:  # all but the slowest trips are over by then
        scenario = scenario.changed(episode_seconds=7)
    bodies = [BODIES[team.body].code for team in scenario.teams]
    draws = Draws(0, np.arange(400 if spread else 1000), "tuning")

    def gains(vector: np.ndarray) -> dict[int, Gains]:
        rows = vector.reshape(len(bodies), -1).tolist()
        return {body: Gains(*row) for body, row in zip(bodies, rows, strict=True)}

    def cost(vector: np.ndarray) -> float:
        physics = FastPhysics(scenario, clearance=0.01 if spread else 0.0)
        scores = BatchedEnv(scenario, physics, draws).run(
            lambda env: env.task.scripted(env.state, GAINS | gains(vector))
        )
        if spread:
            return np.mean(scores["landmark_distance"] + COLLISION_COST * scores["collisions"])
        return -scores["return"].mean()

    start = [value for body in bodies for value in astuple(GAINS[body])]
    return gains(search(cost, start, GAIN_BOUNDS * len(bodies), members=24, generations=40))


def tune_tactics() -> DispatcherParameters:
    scenario = load_scenario(find_scenario("rescue"))

    def cost(vector: np.ndarray) -> float:
        episodes = BatchedEnv(scenario, FastPhysics(scenario), Draws(0, np.arange(150), "tuning"))
        parameters = DispatcherParameters(*vector)
        return -episodes.run(lambda env: env.task.scripted(env.state, parameters))["rescues"].mean()

    best = search(cost, astuple(DISPATCHER_PARAMETERS), TACTIC_BOUNDS, members=8, generations=7)
    return DispatcherParameters(*best.tolist())


if __name__ == "__main__":
    print(tune_tactics() if sys.argv[1] == "rescue" else tune_gains(sys.argv[1]))
