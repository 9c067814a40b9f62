"""Rescue's scripted team: a central dispatcher that knows the true state and the faults."""

from dataclasses import dataclass

import numpy as np

from marl_core.arrays import Bools, Floats, Ints, as_planar
from marl_core.config.body_types import MAX_TURN_RATE, ROVER
from marl_core.state import State
from marl_core.tasks.scripted.steering import GAINS, get_robot_gains, steer_to_goals


@dataclass(frozen=True)
class DispatcherParameters:
    """benchmarks/tune_scripted.py finds these."""

    exponent: float = 0.482  # of arrival time in the assignment's cost
    lookahead: float = 0.078  # s by which positions are extrapolated
    turning: float = 0.05  # weight of a rover's time to face its victim
    waiting: float = 0.986  # weight of the time that one rescuer waits for the other
    inside: float = 0.134  # fraction of the capture radius by which a rescuer aims inside it


DISPATCHER_PARAMETERS = DispatcherParameters()


def compute_rescue_actions(
    state: State, is_food: Bools, specialist_role: Ints, parameters: DispatcherParameters
) -> Floats:
    """Assign each role to victims optimally, by the time of the rescue.

    `is_food` is [robot], and `specialist_role` [victim] is the second role that a victim needs.
    A broken or removed robot is unavailable, and one with a motor fault is slower. A victim with
    no available rescuers is skipped, and a robot with no victim waits at the origin.
    """
    robots, victims = state.robots, state.objects
    position, victim_position = as_planar(robots.position), as_planar(victims.position)
    speed = robots.speed * (1 - robots.motor_loss)
    predicted = position + parameters.lookahead * as_planar(robots.velocity)
    offset = (victim_position[:, None] - predicted[..., None]) * np.exp(-1j * robots.yaw)[..., None]
    arrival = np.maximum(np.abs(offset) - victims.radius, 0) / np.maximum(speed, 1e-6)[..., None]
    turn_time = np.arctan2(np.abs(offset.imag), np.abs(offset.real)) / MAX_TURN_RATE
    arrival += parameters.turning * turn_time * (robots.body == ROVER)[:, None] * (arrival > 0)

    assigned = np.full(position.shape, -1)
    for world, available in enumerate(robots.present & ~robots.broken & (speed > 0)):
        times, food = arrival[world], available & is_food
        if not food.any():
            continue
        # Specialists first, by when food could arrive; then food, by when the specialist will.
        specialist_time = np.full(len(specialist_role), np.inf)
        for role in np.unique(specialist_role):
            masks = available & (robots.role == role), specialist_role == role
            robot, victim = _match_robots(times, *masks, times[food].min(0), parameters)
            assigned[world, robot], specialist_time[victim] = victim, times[robot, victim]
        masks = food, np.isfinite(specialist_time)
        robot, victim = _match_robots(times, *masks, specialist_time, parameters)
        assigned[world, robot] = victim

    goal = np.take_along_axis(victim_position, assigned, axis=1)
    standoff = np.minimum((1 - parameters.inside) * victims.radius[assigned], abs(position - goal))
    goal += np.exp(1j * np.angle(position - goal)) * standoff
    return steer_to_goals(robots, np.where(assigned >= 0, goal, 0), get_robot_gains(robots, GAINS))


def _match_robots(
    times: Floats,
    robots: Bools,
    victims: Bools,
    partner_time: Floats,
    parameters: DispatcherParameters,
) -> tuple[Ints, Ints]:
    from scipy.optimize import linear_sum_assignment  # a robot never imports SciPy

    arrival = times[robots][:, victims]
    rescue = arrival + parameters.waiting * np.maximum(partner_time[victims] - arrival, 0)
    robot, victim = linear_sum_assignment((rescue + 0.05 * arrival) ** parameters.exponent)
    return robots.nonzero()[0][robot], victims.nonzero()[0][victim]
