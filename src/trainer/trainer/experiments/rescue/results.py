"""Reading the measures of all runs as arrays, with the seed first."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from marl_core.arrays import Floats
from trainer.experiments.rescue.measures import Measures

type Results = dict[tuple[str, bool], list[Measures]]  # by critic and step cost, one for each seed


def gather(results: Results, critic: str, *keys: str | int, step_cost: bool = True) -> Floats:
    """The entry at the path `keys` of each seed's measures."""
    entries: list[Any] = results[critic, step_cost]
    for key in keys:
        entries = [entry[key] for entry in entries]
    return np.array(entries, dtype=float)


def settled(curves: Floats) -> Floats:
    """From [seed, batch, ...], the mean over the last tenth of the batches."""
    return curves[:, -max(curves.shape[1] // 10, 1) :].mean(axis=1)


def divide_by_rescues(totals: Floats, rescue_counts: Floats) -> Floats:
    """Return `totals / rescue_counts`, with NaN where a count is 0."""
    return totals / np.where(rescue_counts > 0, rescue_counts, np.nan)


def distances(results: Results, critic: str, stage: str, tests: Sequence[int]) -> Floats:
    """Distance per rescue in the first `tests` episodes, [seed, test]. NaN with no rescue."""
    distance = gather(results, critic, stage, "distance").cumsum(axis=1)
    rescues = gather(results, critic, stage, "rescues").sum(axis=(2, 3)).cumsum(axis=1)
    return divide_by_rescues(distance, rescues)[:, np.array(tests) - 1]
