"""The height difference at which two robots cannot collide."""

from typing import Any

VERTICAL_CLEARANCE = 0.5  # m of height difference above which two robots need not avoid each other


def passes_over(height_difference: Any) -> Any:
    """Return a mask of the same shape, for a NumPy array or a torch tensor."""
    return abs(height_difference) > VERTICAL_CLEARANCE
