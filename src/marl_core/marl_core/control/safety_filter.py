"""The safety filter between a policy's action and `cmd_vel`. docs/safety.md gives its limits.

Each neighbour, pillar and geofence edge has a barrier function h: the gap that would remain if both
sides stopped now. The command u is the nearest one to the policy's with u·n <= BARRIER_RATE h for
each direction n. A robot constrains only its own motion, so standing still is always feasible.
"""

from collections.abc import Sequence

import numpy as np

from marl_core.arrays import Bools, Floats, Ints, Planar, as_planar, as_vectors, limit_length
from marl_core.config.body_types import ROVER
from marl_core.config.limits import Limits
from marl_core.control.drive import compute_twist
from marl_core.control.obstacles import EDGE_NORMALS, Obstacles, append_edges
from marl_core.control.projection import dot, find_interval, project_velocity
from marl_core.dynamics.bodies import clip_action
from marl_core.perception.guard import STALE_SECONDS

BARRIER_RATE = 2.0  # 1/s
MAX_AGE_PERIODS = 1.5  # a robot whose own reading is older does not move
# For robots that the guard masks. They stand still, so the barrier can be steeper.
MASKED_BARRIER_RATE = 4.0  # 1/s
MASKED_MARGIN = 0.02  # m


class SafetyFilter:
    """Its state is each robot's last command, [world, robot].

    `limits` has an entry for each robot; they differ only in acceleration. The geofence contains
    whole hulls. An arena that is not `walled` contains robots' centres.
    """

    def __init__(
        self, limits: Sequence[Limits], period: float, walled: bool, world_count: int
    ) -> None:
        self._limits, self._period = limits[0], period
        self._acceleration = np.array([each.max_acceleration for each in limits])
        self._neighbour_acceleration = np.array(
            [[each.neighbour_acceleration or each.max_acceleration] for each in limits]
        )
        self._contains_hull = walled or self._limits.geofence is not None
        self._last_velocity: Planar = np.zeros((world_count, len(limits)), dtype=complex)

    def reset(self, worlds: Bools | bool) -> None:
        """Record a zero command in the masked `worlds`."""
        self._last_velocity[worlds] = 0

    def compute_twist(
        self,
        action: Floats,
        obstacles: Obstacles,
        drive: tuple[Ints, Floats, Planar],
        speed_limit: Floats | float,
        odometry_valid: Bools,
    ) -> Floats:
        """Filter `action` and apply the drive adapter. `drive` is body, speed and heading."""
        limits, last_velocity, (body, speed, heading) = self._limits, self._last_velocity, drive
        normals, bounds = self._compute_barriers(obstacles)
        is_rover = body == ROVER
        max_speed = np.minimum(np.minimum(speed, speed_limit), limits.max_speed or np.inf)
        max_change = self._acceleration * self._period

        desired = limit_length(clip_action(as_planar(action), body) * speed, max_speed)
        # Inside a margin the robot retreats, as far as the other barriers allow.
        excess = np.maximum(dot(desired[..., None], normals) - bounds, 0) * (bounds < 0)
        desired = limit_length(desired - (excess * normals).sum(axis=-1), max_speed)
        ramped = last_velocity + limit_length(desired - last_velocity, max_change)
        bounds = np.maximum(bounds, 0)
        velocity = project_velocity(np.where(is_rover, desired, ramped), normals, bounds)
        twist = compute_twist(as_vectors(velocity / speed), *drive)

        last_forward = dot(last_velocity, heading)
        forward = np.clip(twist[..., 0], last_forward - max_change, last_forward + max_change)
        forward = _limit_forward_speed(forward, heading, normals, bounds)
        twist[..., 0] = np.where(is_rover, forward, twist[..., 0])
        twist[..., 2] = np.clip(twist[..., 2], -limits.max_turn_rate, limits.max_turn_rate)
        fresh = obstacles.robot["age"][..., 0] < MAX_AGE_PERIODS * self._period
        may_move = odometry_valid & fresh
        self._last_velocity = np.where(is_rover, forward * heading, velocity) * may_move
        return twist * may_move[..., None]

    def avoid_masked_robots(
        self, twist: Floats, action: Floats, masked: Obstacles, drive: tuple[Ints, Floats, Planar]
    ) -> None:
        """Where the filter is off, change `twist` only to steer around the `masked` robots."""
        if not masked.active.any():
            return
        (body, speed, heading), other_speed = drive, np.abs(masked.other_velocity)
        # A masked robot stops itself, somewhere on the segment ahead of its last valid position.
        stop_distance = self._get_stop_distance(other_speed, self._neighbour_acceleration)
        approach = np.maximum(-dot(masked.other_velocity, masked.normals), 0)
        gap = masked.gap - stop_distance * approach / np.maximum(other_speed, 1e-9)
        gap -= self._get_own_stop_distance(masked, masked.normals)
        normals, tightest = masked.select_tightest(gap)
        bounds = MASKED_BARRIER_RATE * np.maximum(tightest - MASKED_MARGIN, 0)
        desired = clip_action(as_planar(action), body) * speed
        # The policy does not see them, so blocked motion turns sideways instead of stopping.
        along = desired[..., None] * normals.conj()
        sideways = 1j * normals * np.where(along.imag < 0, -1, 1)
        blocked = np.maximum(along.real - bounds, 0)
        detour = desired + (blocked * sideways).sum(axis=-1)
        velocity = limit_length(project_velocity(detour, normals, bounds), speed)
        diverted = blocked.any(axis=-1)
        twist[diverted] = compute_twist(as_vectors(velocity / speed), *drive)[diverted]
        forward = _limit_forward_speed(twist[..., 0], heading, normals, bounds)
        twist[..., 0] = np.where(body == ROVER, forward, twist[..., 0])

    def _compute_barriers(self, obstacles: Obstacles) -> tuple[Planar, Floats]:
        """Return unit normals, and the maximum speed along each: [world, robot, barrier]."""
        other, limits = obstacles.other, self._limits
        approach = np.maximum(-dot(obstacles.other_velocity, obstacles.normals), 0)
        gap = obstacles.gap - self._get_stop_distance(approach, self._neighbour_acceleration)
        age = np.minimum(other["age"], STALE_SECONDS)  # after which the other has stopped itself
        speed_gain = np.minimum(self._acceleration[:, None] * age / 2, other["max_speed"])
        gap -= (approach + speed_gain) * age
        gap -= self._get_own_stop_distance(obstacles, obstacles.normals)
        edge_gap = obstacles.compute_edge_gaps(limits.geofence)
        edge_gap -= obstacles.robot["radius"] * self._contains_hull
        edge_gap -= self._get_own_stop_distance(obstacles, EDGE_NORMALS)
        normals, gaps = append_edges(*obstacles.select_tightest(gap), edge_gap)
        return normals, BARRIER_RATE * (gaps - limits.margin)

    def _get_own_stop_distance(self, obstacles: Obstacles, normals: Planar) -> Floats:
        speed = dot(obstacles.velocity, normals)
        return self._get_stop_distance(speed, self._acceleration[:, None])

    def _get_stop_distance(self, speed: Floats, acceleration: Floats) -> Floats:
        """Zero for a negative `speed`: moving away does not increase the gap."""
        speed = np.maximum(speed, 0)
        return speed * (self._limits.reaction + speed / (2 * acceleration))


def _limit_forward_speed(
    forward: Floats, heading: Planar, normals: Planar, bounds: Floats
) -> Floats:
    """A rover rolls along its heading while it turns, so that motion must be safe too."""
    return np.clip(forward, *find_interval(dot(heading[..., None], normals), bounds))
