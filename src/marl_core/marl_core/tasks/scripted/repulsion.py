"""Collision avoidance of the scripted teams, against robots and pillars."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from marl_core.arrays import Floats, Ints, Planar, as_planar
from marl_core.config.body_types import ROVER
from marl_core.dynamics.geometry import VERTICAL_CLEARANCE
from marl_core.dynamics.neighbours import find_candidate_pairs, find_candidate_pillars
from marl_core.state import Objects, Robots

REPULSION_HORIZON = 0.5  # s


class CollisionPairs(NamedTuple):
    """Each entry is a robot's index, and the state of one obstacle that it may collide with."""

    world: Ints
    robot: Ints
    position: Planar
    velocity: Planar
    radius: Floats


def find_robot_pairs(robots: Robots, same_role: bool = False) -> CollisionPairs:
    half_height = np.full(len(robots.role), VERTICAL_CLEARANCE / 2)
    world, first, second = find_candidate_pairs(robots, REPULSION_HORIZON, 0.0, half_height)
    if same_role:
        mask = robots.role[first] == robots.role[second]
        world, first, second = world[mask], first[mask], second[mask]
    world, index, other = np.tile(world, 2), np.r_[first, second], np.r_[second, first]
    position, velocity = (as_planar(v)[world, other] for v in (robots.position, robots.velocity))
    return CollisionPairs(world, index, position, velocity, robots.radius[other])


def find_pillar_pairs(robots: Robots, pillars: Objects) -> CollisionPairs:
    world, robot, pillar = find_candidate_pillars(robots, pillars, 2 * REPULSION_HORIZON)
    position = as_planar(pillars.position)[world, pillar]
    return CollisionPairs(world, robot, position, np.zeros_like(position), pillars.radius[pillar])


def apply_repulsion(
    robots: Robots, desired_velocity: Planar, pairs: CollisionPairs, gains: Mapping[str, Floats]
) -> Planar:
    """Remove closing speed above each gap's limit, and deflect to the nearer side.

    `desired_velocity` is in m/s. `gains` broadcast to [world, robot].
    """
    index = pairs.world, pairs.robot
    approach, margin, braking, sidestep = (
        np.broadcast_to(gains[name], desired_velocity.shape)[index]
        for name in ("approach", "margin", "braking", "sidestep")
    )
    offset = pairs.position - as_planar(robots.position)[index]
    bearing = np.exp(1j * np.angle(offset))
    closing_speed = ((as_planar(robots.velocity)[index] - pairs.velocity) / bearing).real
    gap = np.abs(offset) - robots.radius[pairs.robot] - pairs.radius
    max_closing_speed = approach * (gap - margin - braking * closing_speed)

    local_velocity = desired_velocity[index] / bearing
    lateral_gain = 1j * sidestep * np.where(local_velocity.imag < 0, -1, 1)
    desired_velocity = desired_velocity.copy()
    np.add.at(
        desired_velocity,
        index,
        np.maximum(local_velocity.real - max_closing_speed, 0) * (lateral_gain - 1) * bearing,
    )

    # A rover moves along its heading while it turns, so the limit applies to that component too.
    heading = np.exp(1j * robots.yaw[index])
    forward_closing_speed = (desired_velocity[index] / heading).real * (heading / bearing).real
    pair_scale = np.clip(max_closing_speed / np.maximum(forward_closing_speed, 1e-9), 0.1, 1)
    speed_scale = np.ones(desired_velocity.shape)
    np.minimum.at(
        speed_scale,
        index,
        np.where((robots.body[pairs.robot] == ROVER) & (forward_closing_speed > 0), pair_scale, 1),
    )
    return desired_velocity * speed_scale
