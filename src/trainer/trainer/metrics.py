"""Means of metrics that may be undefined, and their JSON encoding."""

import json
import math
from typing import Any

import numpy as np

from marl_core.env.episode_metrics import Scores


def compute_defined_means(scores: Scores) -> dict[str, float]:
    """Return each metric's mean over its non-NaN episodes. A metric with none is omitted."""
    defined = {name: values[~np.isnan(values)] for name, values in scores.items()}
    return {name: float(values.mean()) for name, values in defined.items() if len(values)}


def encode_json(data: Any) -> bytes:
    """Return standard JSON, with null for NaN and the infinities."""
    return json.dumps(json.loads(json.dumps(data), parse_constant=lambda _: None)).encode()


def to_float(mean: float | None) -> float:
    """Return `mean`, or NaN if it is undefined."""
    return math.nan if mean is None else mean
