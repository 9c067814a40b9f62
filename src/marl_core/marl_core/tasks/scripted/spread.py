"""Spread's scripted team: the optimal assignment of robots to landmarks."""

from collections.abc import Mapping

import numpy as np

from marl_core.arrays import Floats, as_planar
from marl_core.state import State
from marl_core.tasks.scripted.steering import Gains, get_robot_gains, steer_to_goals


def compute_spread_actions(state: State, body_gains: Mapping[int, Gains]) -> Floats:
    """The cost is the area under a robot's distance-time curve, about d² / v.

    A broken robot gets no landmark.
    """
    from scipy.optimize import linear_sum_assignment  # a robot never imports SciPy

    robots, landmarks = state.robots, as_planar(state.objects.position)
    gains, goals = get_robot_gains(robots, body_gains), as_planar(robots.position).copy()
    predicted = goals + gains["lookahead"] * as_planar(robots.velocity)
    offset = (landmarks[:, None] - predicted[..., None]) * np.exp(-1j * robots.yaw)[..., None]
    distance = np.abs(offset)
    distance += gains["turning"][:, None] * np.abs(offset.imag) / (distance + 0.1)
    cost = distance ** gains["exponent"][:, None] * (gains["price"] / robots.speed)[..., None]
    for world, available in enumerate(robots.present & ~robots.broken):
        present = state.objects.present[world]
        robot, landmark = linear_sum_assignment(cost[world][available][:, present])
        goals[world, available.nonzero()[0][robot]] = landmarks[world, present][landmark]
    return steer_to_goals(robots, goals, gains)
