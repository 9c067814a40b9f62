"""PD steering toward a goal, which the Spread and Rescue teams share."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from marl_core.arrays import Floats, Planar, as_planar, as_vectors
from marl_core.config.body_types import PUCK, ROVER, UAV
from marl_core.dynamics.bodies import clip_action
from marl_core.state import Robots
from marl_core.tasks.scripted.repulsion import apply_repulsion, find_robot_pairs

type RobotGains = dict[str, Floats]  # each field of Gains, [robot]


@dataclass(frozen=True)
class Gains:
    """One body's gains. benchmarks/tune_scripted.py searches for better ones."""

    lookahead: float  # s by which the assignment extrapolates the current velocity
    exponent: float  # of distance in the assignment's cost
    price: float  # weight of this body's cost, besides 1 / speed
    turning: float  # m added to the distance of a goal perpendicular to the heading
    proportional: float  # 1/s
    derivative: float
    approach: float  # 1/s: closing speed allowed for each metre of gap
    margin: float  # m: the minimum gap
    braking: float  # s: the gap is reduced by this times the closing speed
    sidestep: float  # fraction of the repulsion that is applied laterally


GAINS = {
    PUCK: Gains(0.148, 2.173, 0.741, 0.006, 26.0, 5.251, 21.587, 0.007, 0.185, 0.161),
    ROVER: Gains(0.1, 1.8, 1.0, 0.1, 6.0, 0.1, 3.0, 0.02, 0.1, 0.5),
    UAV: Gains(0.2, 1.8, 1.0, 0.0, 5.0, 0.8, 3.0, 0.02, 0.2, 0.5),
}


def get_robot_gains(robots: Robots, gains: Mapping[int, Gains]) -> RobotGains:
    """`gains` is indexed by body code."""
    table = np.zeros((max(gains) + 1, len(vars(gains[PUCK]))))
    for body, body_gains in gains.items():
        table[body] = list(vars(body_gains).values())
    return dict(zip(vars(gains[PUCK]), table[robots.body].T, strict=True))


def steer_to_goals(robots: Robots, goals: Planar, gains: RobotGains) -> Floats:
    """Return actions [world, robot, 2]: PD control toward `goals`, then repulsion."""
    error = goals - as_planar(robots.position)
    velocity: Planar
    velocity = gains["proportional"] * error - gains["derivative"] * as_planar(robots.velocity)
    velocity = clip_action(velocity / robots.speed, robots.body) * robots.speed
    velocity = apply_repulsion(robots, velocity, find_robot_pairs(robots), gains)
    return as_vectors(velocity / robots.speed)
