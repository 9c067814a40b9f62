"""The paper's Figures 4, 6 and 9. Thin lines are seeds, and thick ones their mean."""

import math
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from marl_core.arrays import Floats
from trainer.experiments.rescue.design import CRITICS, Design
from trainer.experiments.rescue.results import Results, distances, gather

POINTS = 50  # that a training curve is averaged down to


def rewards(results: Results) -> Figure:
    """The first 4% is left out: its returns are so low that they would flatten the rest."""
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    for axes, cost in zip(figure.subplots(1, 2, sharey=True), (False, True), strict=True):
        for critic in CRITICS:
            episodes, returns = (
                _smoothed(gather(results, critic, key, step_cost=cost))
                for key in ("episodes", "return")
            )
            shown = slice(returns.shape[1] // 25, None)
            _seeds(axes, episodes[0, shown], returns[:, shown], critic)
        axes.set(title=f"{'with' if cost else 'without'} the step cost", xlabel="training episodes")
    figure.axes[0].set(ylabel="return")
    figure.axes[0].legend()
    return figure


def entropies(results: Results) -> Figure:
    """A row for each seed: a head of one seed has nothing to do with that of another."""
    episodes, entropy = (
        _smoothed(gather(results, "attention", key)) for key in ("episodes", "entropy")
    )
    robots = results["attention", True][0]["robots"]
    figure = Figure(figsize=(10, 0.8 + 1.5 * len(entropy)), layout="constrained")
    grid = figure.subplots(len(entropy), len(robots), sharex=True, sharey=True, squeeze=False)
    for seed, robot in product(range(len(entropy)), range(len(robots))):
        axes = grid[seed, robot]
        for head, curve in enumerate(entropy[seed, :, robot].T):
            axes.plot(episodes[seed], curve, linewidth=1.2, label=f"head {head}")
        axes.axhline(math.log(len(robots) - 1), color="grey", linestyle=":", label="uniform")
        grid[0, robot].set(title=robots[robot])
        grid[-1, robot].set(xlabel="training episodes")
        grid[seed, 0].set(ylabel=f"seed {seed}, nats")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper")
    return figure


def distance(results: Results, design: Design) -> Figure:
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    stages = (("early", design.early), ("healthy", design.episodes))
    for axes, (stage, count) in zip(figure.subplots(1, 2), stages, strict=True):
        for critic in CRITICS:
            _seeds(axes, design.tests, distances(results, critic, stage, design.tests), critic)
        axes.set(title=f"after {count:,} episodes", xlabel="test episodes", xticks=design.tests)
        axes.set(ylabel="metres per rescue", ylim=(0, None))
    figure.axes[1].legend()
    return figure


def _seeds(axes: Axes, x: ArrayLike, curves: Floats, critic: str) -> None:
    colour = f"C{CRITICS.index(critic)}"
    axes.plot(x, curves.T, color=colour, linewidth=0.7, alpha=0.5)
    axes.plot(x, curves.mean(axis=0), color=colour, linewidth=2, label=critic)


def _smoothed(curves: Floats) -> Floats:
    """[seed, batch, ...], with neighbouring batches averaged."""
    parts = np.array_split(curves, min(POINTS, curves.shape[1]), axis=1)
    return np.stack([part.mean(axis=1) for part in parts], axis=1)
