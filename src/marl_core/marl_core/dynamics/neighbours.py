"""Neighbour searches, which avoid comparing all pairs in a large fleet."""

import numpy as np

from marl_core.arrays import Bools, Floats, Ints, Planar, as_planar, as_vectors
from marl_core.kernels import kernel
from marl_core.state import Objects, Robots, gaps_to_pillars

MIN_TREE_POINTS = 96  # per world; below this, comparing all pairs is faster than a k-d tree
MIN_SORTED_ROBOTS = 16  # per world; below this, comparing all pairs is faster than sorting by x
# m. Training flushes denormal numbers, and SciPy's tree then crashes on a split at exactly zero.
TREE_OFFSET = 4096.0


def find_neighbours(
    points: Planar, present: Bools, observer_count: int, max_distance: float | None
) -> tuple[Ints, Bools]:
    """Find the neighbours of the first `observer_count` of `points` [world, point].

    Returns the indices of the points within `max_distance`, which broadcast to
    [world, observer, slot], and the mask of valid slots.
    """
    count = points.shape[1]
    if max_distance is not None and observer_count > 1 and count >= MIN_TREE_POINTS:
        return _find_neighbours_by_tree(points, present, observer_count, max_distance)
    slots = np.arange(count - 1)
    indices = slots + (slots >= np.arange(observer_count)[:, None])
    valid = np.ones((len(points), *indices.shape), dtype=bool)
    if not present.all():
        valid = present.take(indices, axis=1) & present[:, :observer_count, None]
    if max_distance is not None:
        offset = points.take(indices, axis=1) - points[:, :observer_count, None]
        valid &= np.square(offset.real) + np.square(offset.imag) <= max_distance * max_distance
    return indices[None], valid


def _find_neighbours_by_tree(
    points: Planar, present: Bools, observer_count: int, max_distance: float
) -> tuple[Ints, Bools]:
    from scipy.spatial import KDTree  # a robot is a single observer, so it never imports SciPy

    world, point = np.nonzero(present)
    present_points = points[world, point]
    tree = KDTree(
        np.column_stack([present_points.real, present_points.imag, world * 2.0 * max_distance])
        + TREE_OFFSET
    )
    pairs = tree.query_pairs(max_distance, output_type="ndarray")
    pairs = np.concatenate([pairs, pairs[:, ::-1]])
    source, target = pairs[point[pairs[:, 0]] < observer_count].T
    order = np.argsort(source * len(present_points) + target)
    source, target = source[order], target[order]
    counts = np.bincount(source, minlength=len(present_points))
    slot = np.arange(len(source)) - (np.cumsum(counts) - counts)[source]
    indices = np.full((len(points), observer_count, counts.max(initial=0)), -1)
    indices[world[source], point[source], slot] = point[target]
    return indices, indices >= 0


def compute_nearest_distance(queries: Planar, points: Planar, present: Bools) -> Floats:
    """Return the distance from each of `queries` [world, query] to the nearest present point."""
    if points.shape[1] < MIN_TREE_POINTS:
        return _compute_nearest_distance_brute_force(queries, points, present)
    from scipy.spatial import KDTree

    trees = (
        KDTree(as_vectors(world_points[mask]) + TREE_OFFSET)
        for world_points, mask in zip(points, present, strict=True)
    )
    return np.array(
        [t.query(as_vectors(p) + TREE_OFFSET)[0] for t, p in zip(trees, queries, strict=True)]
    )


@kernel
def _compute_nearest_distance_brute_force(
    queries: Planar, points: Planar, present: Bools
) -> Floats:
    squared_distances = np.empty(queries.shape)
    for w in range(len(queries)):
        for query in range(queries.shape[1]):
            minimum = np.inf
            for point in range(points.shape[1]):
                offset = points[w, point] - queries[w, query]
                if present[w, point]:
                    minimum = min(minimum, offset.real * offset.real + offset.imag * offset.imag)
            squared_distances[w, query] = minimum
    return np.sqrt(squared_distances)


def find_candidate_pairs(
    robots: Robots, seconds: float, margin: float, half_height: Floats
) -> tuple[Ints, Ints, Ints]:
    """Return (world, first, second) of each pair that could come within `margin` in `seconds`.

    A pair is excluded if its height difference is at least the sum of its `half_height` values.
    """
    max_distance = 2 * (float(robots.radius.max()) + _get_speed_bound(robots) * seconds) + margin
    position, (worlds, count) = as_planar(robots.position), robots.present.shape
    order = (
        np.argsort(position.real)
        if count >= MIN_SORTED_ROBOTS
        else np.zeros((0, 0), dtype=np.int64)
    )
    capacity = worlds * count * 4 + 1
    while True:
        pairs = np.empty((3, capacity), dtype=np.int64)
        pair_count = _sweep_pairs(
            position, robots.z, robots.present, order, max_distance, half_height, pairs
        )
        if pair_count < capacity:
            return pairs[0, :pair_count], pairs[1, :pair_count], pairs[2, :pair_count]
        capacity *= 4


@kernel
def _sweep_pairs(
    position: Planar,
    z: Floats,
    present: Bools,
    order: Ints,
    max_distance: float,
    half_height: Floats,
    pairs: Ints,
) -> int:
    """Fill `pairs` and return their count. An `order` by x ends each scan at `max_distance`."""
    pair_count, count, ordered = 0, position.shape[1], len(order) > 0
    for w in range(len(position)):
        for a in range(count):
            i = order[w, a] if ordered else a
            for b in range(a + 1, count):
                j = order[w, b] if ordered else b
                offset = position[w, j] - position[w, i]
                if ordered and offset.real > max_distance:
                    break
                if pair_count == pairs.shape[1]:
                    return pair_count
                pairs[0, pair_count], pairs[1, pair_count], pairs[2, pair_count] = (
                    w,
                    min(i, j),
                    max(i, j),
                )
                near = (
                    offset.real * offset.real + offset.imag * offset.imag
                    <= max_distance * max_distance
                )
                same_height = abs(z[w, i] - z[w, j]) < half_height[i] + half_height[j]
                pair_count += int(near & same_height & present[w, i] & present[w, j])
    return pair_count


def find_candidate_pillars(
    robots: Robots, pillars: Objects, seconds: float
) -> tuple[Ints, Ints, Ints]:
    """Return (world, robot, pillar) of each pair that could touch in `seconds`."""
    near = np.nonzero(gaps_to_pillars(robots, pillars) < _get_speed_bound(robots) * seconds)
    world, robot, pillar = map(np.ascontiguousarray, near)
    return world, robot, pillar


def _get_speed_bound(robots: Robots) -> float:
    return 1.5 * max(robots.speed.max(), robots.velocity.max(), -robots.velocity.min())


def count_contacts(robots: Robots, pairs: tuple[Ints, Ints, Ints], touched: Bools) -> Ints:
    """Return each robot's contact count, [world, robot]. `touched` is a mask over `pairs`."""
    contact_counts = np.zeros(robots.present.shape, dtype=np.int64)
    _accumulate_contacts(pairs, touched, contact_counts)
    return contact_counts


@kernel
def _accumulate_contacts(
    pairs: tuple[Ints, Ints, Ints], touched: Bools, contact_counts: Ints
) -> None:
    world, first, second = pairs
    for pair in range(len(world)):
        contact_counts[world[pair], first[pair]] += touched[pair]
        contact_counts[world[pair], second[pair]] += touched[pair]
