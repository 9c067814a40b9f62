"""Goal assignment in a fleet that extends beyond the link range.

Each robot observes different rows, so the optimal assignments disagree and oscillate. Regions also
start with a surplus or deficit of robots, which no assignment to the goals in range corrects.
"""

import torch
from torch import Tensor

from trainer.networks.encoder import NEAREST, Seen, Vector
from trainer.networks.matching import UNLIMITED, trips
from trainer.networks.role_assignment import match_greedily

MAX_GLOBAL_ASSIGNMENT_ROWS = (
    16  # robots and goals. With no more, a robot may observe the whole fleet
)
COST_PER_METRE = 4.0  # large enough that the soft matching is almost discrete
RANGE_MARGIN = 0.2  # m inside the observed radius, where a goal's robot may be out of range
GOAL_ATTRACTION = 0.04  # per metre to a goal, relative to an unmatched robot's full speed
BOUNDARY_MARGIN = 2.0  # m from the arena boundary at which a robot starts to turn back


def needs_local_assignment(robots: Seen, goals: Seen, arena: Tensor, link_range: float) -> Tensor:
    """Return which robots use local assignment, [batch]. It requires an observed goal."""
    goal_count = goals.live.sum(dim=0)
    return (
        (arena > link_range)
        & (robots.live.sum(dim=0) + goal_count > MAX_GLOBAL_ASSIGNMENT_ROWS)
        & (goal_count > 0)
    )


def assign_locally(
    robots: Seen, goals: Seen, position: Vector, arena: Tensor, link_range: float
) -> tuple[Tensor, Vector]:
    """Return the robot's goal weights, [goal, batch], and its unit search direction.

    The nearest pairs match first, which depends mostly on local rows. An unmatched robot keeps its
    direction until it observes an unmatched goal, so its velocity serves as memory.
    """
    observed_radius = torch.minimum(
        _compute_observed_radius(robots, link_range), _compute_observed_radius(goals, link_range)
    )
    robot_mask, goal_mask = (
        s.live * (s.position.length() < observed_radius) for s in (robots, goals)
    )
    distance = trips(robots, goals)[0]
    cost = COST_PER_METRE * distance * robots.speed[:, None].sqrt()  # leaves fast robots unmatched
    weights = match_greedily(
        cost, robot_mask, goal_mask * (distance[0] < observed_radius - RANGE_MARGIN)
    )[0]
    velocity = robots.velocity.at(0).scaled(1 / robots.speed[0])
    axes = zip(position, velocity, robots.position, goals.position, strict=True)
    direction = Vector(
        *(
            axis_velocity
            + GOAL_ATTRACTION
            * ((goal_offsets * goal_mask).sum(dim=0) - (robot_offsets * robot_mask).sum(dim=0))
            - coordinate.sign() * (coordinate.abs() - arena + BOUNDARY_MARGIN).relu()
            for coordinate, axis_velocity, robot_offsets, goal_offsets in axes
        )
    )
    return weights, direction.scaled(1 / direction.length())


def _compute_observed_radius(rows: Seen, link_range: float) -> Tensor:
    """Return the radius within which no row is missing. It may exceed `link_range`."""
    max_distance = (rows.position.length() * rows.live).amax(dim=0)
    effective_range = torch.where(max_distance > link_range + RANGE_MARGIN, UNLIMITED, link_range)
    return torch.where(rows.live.sum(dim=0) < NEAREST, effective_range, max_distance)
