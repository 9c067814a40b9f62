"""The rules that turn measurements into a verdict on a claim."""

import numpy as np
from numpy.typing import ArrayLike

from marl_core.arrays import Floats
from trainer.experiments.report import estimate

HOLDS, FAILS, NOT_SHOWN, MIXED = "holds", "does not hold", "not shown", "mixed"
CRITICAL = 3.84  # chi-squared with one degree of freedom, at 5%
SMALL = 0.1
NEARLY_ALL = 0.8  # of the tests; an even split fails one in twenty by chance


def chi_squared(counts: Floats) -> Floats:
    """Of counts [..., 2] against an even split."""
    return np.diff(counts)[..., 0] ** 2 / np.maximum(counts.sum(axis=-1), 1)


def positive(values: ArrayLike) -> str:
    """The claim that their mean is above zero, by its 95% interval."""
    found = estimate(values)
    if found["mean"] is None or found["ci95"] is None or abs(found["mean"]) <= found["ci95"]:
        return NOT_SHOWN
    return HOLDS if found["mean"] > 0 else FAILS


def tied(values: ArrayLike) -> str:
    """The claim that no difference from zero is found."""
    return HOLDS if positive(values) == NOT_SHOWN else FAILS


def negligible(values: ArrayLike, level: ArrayLike) -> str:
    """The claim that their mean is under SMALL times that of `level`. Noise alone shows nothing."""
    margin = SMALL * abs(float(np.mean(np.asarray(level, dtype=float))))
    size = np.asarray(values, dtype=float) * np.sign(estimate(values)["mean"] or 0)
    return positive(margin - size)


def nearly_all(passed: ArrayLike) -> str:
    """A claim that each of several tests should bear out."""
    share = np.mean(np.asarray(passed, dtype=float))
    return HOLDS if share >= NEARLY_ALL else MIXED if share > 0.5 else FAILS
