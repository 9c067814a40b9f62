"""Quaternions in ROS's and PyBullet's order: [..., (x, y, z, w)]."""

import numpy as np

from marl_core.arrays import Floats


def _compute_product_weights() -> Floats:
    """R = I + 2 (v vᵀ - |v|² I + w [v]ₓ), as the weight of each product of two components."""
    weights = np.zeros((4, 4, 3, 3))
    for a, b, c in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        weights[a, a, b, b] = weights[a, a, c, c] = weights[c, 3, a, b] = -2
        weights[a, b, a, b] = weights[a, b, b, a] = weights[c, 3, b, a] = 2
    return weights.reshape(16, 9)


_PRODUCT_WEIGHTS, _IDENTITY = _compute_product_weights(), np.eye(3)


def compute_rotation_matrix(quaternion: Floats) -> Floats:
    """Return matrices [..., 3, 3] that map body-frame vectors to the shared frame."""
    products = (quaternion[..., None] * quaternion[..., None, :]).reshape(-1, 16)
    return (products @ _PRODUCT_WEIGHTS).reshape(*quaternion.shape[:-1], 3, 3) + _IDENTITY


def compute_yaw(rotation: Floats) -> Floats:
    """Return the yaw of rotation matrices."""
    return np.arctan2(rotation[..., 1, 0], rotation[..., 0, 0])


def rotate_to_shared(rotation: Floats, vector: Floats) -> Floats:
    """Express body-frame vectors [..., 3] in the shared frame."""
    return np.einsum("...ij,...j->...i", rotation, vector)


def rotate_to_body(rotation: Floats, vector: Floats) -> Floats:
    """Express shared-frame vectors [..., 3] in the body frame."""
    return np.einsum("...ji,...j->...i", rotation, vector)
