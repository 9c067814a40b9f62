"""Exact projection of a planar velocity onto an intersection of half-planes."""

import numpy as np

from marl_core.arrays import Floats, Planar

UNBOUNDED = 1e6
TOLERANCE = 1e-9


def dot(vectors: Planar, directions: Planar) -> Floats:
    return vectors.real * directions.real + vectors.imag * directions.imag


def find_interval(slope: Floats, bound: Floats) -> tuple[Floats, Floats]:
    """Return the minimum and maximum t that satisfy slope t <= bound along the last axis."""
    limit = (bound + TOLERANCE) / np.where(np.abs(slope) > TOLERANCE, slope, TOLERANCE)
    minimum = np.where(slope < -TOLERANCE, limit, -UNBOUNDED).max(axis=-1)
    return minimum, np.where(slope > TOLERANCE, limit, UNBOUNDED).min(axis=-1)


def project_velocity(desired: Planar, normals: Planar, bounds: Floats) -> Planar:
    """Return the nearest u to `desired` with u·normals <= bounds, for non-negative `bounds`.

    It is `desired` itself, or the nearest feasible point on one of the boundary lines.
    """
    foot, tangent = bounds * normals, 1j * normals
    all_normals, all_bounds = normals[..., None, :], bounds[..., None, :]
    slack = all_bounds - dot(foot[..., None], all_normals)
    interval = find_interval(dot(tangent[..., None], all_normals), slack)
    candidates = foot + tangent * np.clip(dot(desired[..., None], tangent), *interval)
    infeasible = (dot(candidates[..., None], all_normals) > all_bounds + 1e-6).any(axis=-1)
    candidates = np.where(infeasible, 0, candidates)
    nearest = np.abs(candidates - desired[..., None]).argmin(axis=-1)
    projected = np.take_along_axis(candidates, nearest[..., None], axis=-1)[..., 0]
    return np.where((dot(desired[..., None], normals) <= bounds).all(axis=-1), desired, projected)
