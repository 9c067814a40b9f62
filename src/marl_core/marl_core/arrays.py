"""Array types, and planar vectors as complex numbers (x + iy), where a rotation is a product."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating]
type Ints = NDArray[np.integer]
type Bools = NDArray[np.bool_]
type Planar = NDArray[np.complexfloating]


def as_planar(vectors: Floats) -> Planar:
    """[..., 2] to complex [...]. A contiguous float64 array is viewed, not copied."""
    return np.ascontiguousarray(vectors, dtype=np.float64).view(np.complex128)[..., 0]


def as_vectors(planar: Planar) -> Floats:
    """Complex [...] to [..., 2]."""
    return np.ascontiguousarray(planar, dtype=np.complex128)[..., None].view(np.float64)


def all_finite(values: Floats) -> Bools:
    """Along the last axis. Nearly always the whole array is, which is far quicker to tell."""
    finite = np.isfinite(values)
    return np.ones(values.shape[:-1], dtype=bool) if finite.all() else np.asarray(finite.all(-1))


def limit_length(planar: Planar, longest: Floats | float) -> Planar:
    """Shorten the vectors that are longer than `longest`, keeping their direction."""
    return planar * (longest / np.maximum(np.abs(planar), longest))
