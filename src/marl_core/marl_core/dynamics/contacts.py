"""The `fast` backend's contacts in the plane. Pucks use springs; other contacts are inelastic."""

import math

import numpy as np

from marl_core.arrays import Bools, Floats, Ints, Planar
from marl_core.kernels import jit_helper, kernel

SOFTNESS = 1e-3  # m: the softplus scale of MPE's contact force
CUTOFF_GAP = 20 * SOFTNESS  # m of gap beyond which that force is under a nanonewton

type Pairs = tuple[Ints, Ints, Ints]  # world, robot, and the other robot or the pillar


@kernel
def resolve_wall_contacts(
    position: Floats, velocity: Floats, walls: Floats, radius: Floats
) -> None:
    """Clamp `position` and `velocity` [world, robot, 2] in place. `walls` are half-widths."""
    for w in range(len(walls)):
        for i in range(len(radius)):
            for axis in range(2):
                if abs(position[w, i, axis]) >= walls[w] - radius[i]:
                    if velocity[w, i, axis] * position[w, i, axis] > 0:
                        velocity[w, i, axis] = 0.0
                    position[w, i, axis] = math.copysign(walls[w] - radius[i], position[w, i, axis])


@kernel
def resolve_pillar_contacts(
    pairs: Pairs,
    robots: tuple[Planar, Planar, Floats, Floats, Bools],
    pillars: tuple[Planar, Floats],
    impulse: float,
) -> None:
    """Update `robots` (position, velocity, radius, mass, is soft) in place.

    `pillars` are position and radius. `impulse` is the spring impulse per metre of penetration.
    """
    (world, robot, pillar), (position, velocity, radius, mass, soft) = pairs, robots
    corrections = np.zeros((len(world), 2), np.complex128)
    for pair in range(len(world)):
        w, i, k = world[pair], robot[pair], pillar[pair]
        normal, overlap = _compute_contact(
            position[w, i] - pillars[0][w, k], radius[i] + pillars[1][k]
        )
        if soft[i]:
            corrections[pair, 1] = normal * (impulse * _compute_penetration(overlap) / mass[i])
        elif overlap > 0:
            corrections[pair, 0] = normal * overlap
            corrections[pair, 1] = normal * _compute_closing_speed(-velocity[w, i], normal)
    for pair in range(len(world)):
        position[world[pair], robot[pair]] += corrections[pair, 0]
        velocity[world[pair], robot[pair]] += corrections[pair, 1]


@kernel
def resolve_robot_contacts(
    pairs: Pairs,
    robots: tuple[Planar, Planar, Floats, Floats, Bools],
    spring_position: Planar,
    impulse: float,
    clearance: float,
    touched: Bools,
) -> None:
    """As `resolve_pillar_contacts`. Sets `touched` for each pair within `clearance`.

    Spring forces are evaluated at `spring_position`. All corrections are computed from the same
    state, so the order of `pairs` does not matter.
    """
    (world, first, second), (position, velocity, radius, mass, soft) = pairs, robots
    contact_pairs, contact_count = np.empty(len(world), np.int64), 0
    corrections = np.empty((len(world), 2), np.complex128)
    for pair in range(len(world)):
        w, i, j = world[pair], first[pair], second[pair]
        offset, contact_distance = position[w, i] - position[w, j], radius[i] + radius[j]
        touched[pair] |= _compute_squared_norm(offset) < (contact_distance + clearance) ** 2
        both_soft = soft[i] & soft[j]
        offset = spring_position[w, i] - spring_position[w, j] if both_soft else offset
        if _compute_squared_norm(offset) < (contact_distance + CUTOFF_GAP * both_soft) ** 2:
            normal, overlap = _compute_contact(offset, contact_distance)
            if both_soft:
                velocity_change = (
                    impulse * _compute_penetration(overlap) * (1 / mass[i] + 1 / mass[j])
                )
            else:
                velocity_change = _compute_closing_speed(velocity[w, j] - velocity[w, i], normal)
            corrections[contact_count, 0] = 0j if both_soft else normal * overlap
            corrections[contact_count, 1] = normal * velocity_change
            contact_pairs[contact_count] = pair
            contact_count += 1
    for index in range(contact_count):
        w, i, j = (
            world[contact_pairs[index]],
            first[contact_pairs[index]],
            second[contact_pairs[index]],
        )
        mass_fraction = mass[j] / (mass[i] + mass[j])
        position[w, i] += corrections[index, 0] * mass_fraction
        position[w, j] += corrections[index, 0] * (mass_fraction - 1)
        velocity[w, i] += corrections[index, 1] * mass_fraction
        velocity[w, j] += corrections[index, 1] * (mass_fraction - 1)


@jit_helper
def _compute_squared_norm(vector: complex) -> float:
    return vector.real * vector.real + vector.imag * vector.imag


@jit_helper
def _compute_contact(offset: complex, contact_distance: float) -> tuple[complex, float]:
    """Return the unit normal and the overlap in metres."""
    distance = math.sqrt(_compute_squared_norm(offset))
    return offset * (1 / distance) if distance else 1 + 0j, contact_distance - distance


@jit_helper
def _compute_closing_speed(velocity: complex, normal: complex) -> float:
    return max((velocity * normal.conjugate()).real, 0.0)


@jit_helper
def _compute_penetration(overlap: float) -> float:
    """Return MPE's softplus of `overlap`."""
    if abs(overlap) > CUTOFF_GAP:
        return max(overlap, 0.0)
    return max(overlap, 0.0) + SOFTNESS * math.log1p(math.exp(-abs(overlap) / SOFTNESS))
