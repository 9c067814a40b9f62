"""Means and confidence intervals of episode metrics."""

import math
from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

import numpy as np

from marl_core.env.episode_metrics import Scores


class Estimate(TypedDict):
    """A mean, and the half-width of its 95% confidence interval (None for one episode)."""

    mean: float | None  # None if the metric is undefined in every episode
    ci95: float | None
    episodes: NotRequired[int]  # the number of defined episodes, if any is undefined


def summarise_scores(
    batches: Sequence[Mapping[str, Sequence[float]] | Scores],
) -> dict[str, Estimate]:
    """Return each metric's mean and Student's t interval, over episodes where it is not NaN."""
    from scipy.special import stdtrit  # a robot never imports SciPy

    summary = {}
    for name in batches[0]:
        values = np.concatenate([batch[name] for batch in batches])
        defined = values[~np.isnan(values)]
        count = len(defined)
        mean, ci95 = float(defined.mean()) if count else None, None
        if count > 1:
            ci95 = float(stdtrit(count - 1, 0.975) * defined.std(ddof=1) / math.sqrt(count))
        summary[name] = Estimate(mean=mean, ci95=ci95)
        if count < len(values):
            summary[name]["episodes"] = count
    return summary
