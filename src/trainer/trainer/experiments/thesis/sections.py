"""The parts that the three reports share."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from marl_core.arrays import Floats
from trainer.experiments.report import band, estimate, picture, shown, table
from trainer.experiments.thesis.design import Design
from trainer.experiments.thesis.job import Measures
from trainer.experiments.verdicts import positive

TERMINAL = 0.1  # share of a run's steps whose mean is its terminal score

type Runs = Mapping[str, Sequence[Measures]]  # by kind, in the order of the seeds
type Claim = tuple[
    str, str, str, str
]  # where the thesis makes it, the claim, our figure, the verdict


def final(runs: Sequence[Measures], metric: str) -> Floats:
    """Each seed's score in PyBullet."""
    return np.array([run["final"][metric] for run in runs])


def during(
    runs: Sequence[Measures], metric: str, start: float = 1 - TERMINAL, end: float = 1.0
) -> Floats:
    """Each seed's mean over the batches that overlap this part of its training."""
    means = []
    for run in runs:
        steps, values = np.array([(each["steps"], each[metric]) for each in run["history"]]).T
        share = np.r_[0, steps] / steps[-1]
        means.append(values[(share[1:] > start) & (share[:-1] < end)].mean())
    return np.array(means)


def minutes(runs: Sequence[Measures]) -> Floats:
    return np.array([run["minutes"] for run in runs])


def text(values: Floats, digits: int = 2) -> str:
    return shown(estimate(values), digits)


def ratio(value: float | np.floating, base: float | np.floating) -> str:
    return f"{value / base:.2f}" if base else "n/a"


def exceeds(source: str, claim: str, larger: Floats, smaller: Floats, digits: int = 2) -> Claim:
    """A claim that one figure is above another, judged seed by seed."""
    return source, claim, f"by {text(larger - smaller, digits)}", positive(larger - smaller)


def opening(runs: Runs, design: Design, claims: Iterable[Claim]) -> list[str]:
    seeds = len(next(iter(runs.values())))
    return [
        f"Seeds: {seeds}. Each run has {design.steps:,} steps. Final scores are from "
        f"{design.final_episodes} episodes in PyBullet, the same for every run. Terminal scores "
        "are the last tenth of training on `fast`, with exploration noise, as the thesis gives "
        "them. Each ± is a 95% interval over seeds.",
        table(("thesis", "claim", "ours", "verdict"), claims),
    ]


def comparison(
    runs: Runs,
    published: Mapping[str, float],
    name: str,
    metric: str,
    sign: int = 1,
    digits: int = 2,
) -> str:
    """Ours beside theirs, each also as a multiple of the first row's."""
    base = next(iter(published))
    rows = []
    for kind, theirs in published.items():
        ours, first = (sign * final(runs[each], metric) for each in (kind, base))
        terminal = text(sign * during(runs[kind], metric), digits)
        row = (terminal, text(ours, digits), ratio(ours.mean(), first.mean()))
        rows.append((kind, f"{theirs:g}", ratio(theirs, published[base]), *row))
    header = ("run", "published", "ratio", f"our {name}, terminal", "final", "ratio")
    return table(header, rows)


def times(runs: Runs, published: Mapping[str, float | None]) -> list[str]:
    base = next(iter(published))
    rows = [
        (
            kind,
            f"{theirs:g}" if theirs else "interrupted",
            ratio(theirs, published[base] or 0) if theirs else "n/a",
            text(minutes(runs[kind]), 1),
            ratio(minutes(runs[kind]).mean(), minutes(runs[base]).mean()),
        )
        for kind, theirs in published.items()
    ]
    header = ("run", "published minutes, RTX 3060", "ratio", "our CPU minutes", "ratio")
    return ["## Training time", table(header, rows)]


def unseen_teams(
    runs: Runs, archs: Sequence[str], heading: str, metric: str, design: Design, digits: int = 2
) -> list[str]:
    rows = []
    for team in runs[archs[0]][0]["unseen"]:
        cells = []
        for arch in archs:
            scores = [s[metric] for run in runs[arch] if (s := run["unseen"][team]) is not None]
            cells.append(text(np.array(scores), digits) if scores else "refused")
        rows.append((team, *cells))
    return [
        "## Teams that training never drew",
        f"`{metric}` over {design.unseen_episodes} episodes on `fast`, in the same arena.",
        table((heading, *archs), rows),
    ]


def curves(
    panels: Sequence[tuple[str, Sequence[str]]], runs: Runs, path: Path, marks: Sequence[int] = ()
) -> str:
    """One panel for each (metric, kinds of run), with lines at the steps in `marks`."""
    figure = Figure(figsize=(4.2 * len(panels), 3.4), layout="constrained")
    for axes, (metric, kinds) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        spans = []
        for kind in kinds:
            points = [[(e["steps"] / 1e6, e[metric]) for e in run["history"]] for run in runs[kind]]
            band(axes, points, kind)
            spans += [abs(value) for run in points for _, value in run]
        for step in marks:
            axes.axvline(step / 1e6, color="grey", linewidth=0.8)
        if metric == "return_evader":  # an evader that has left the arena pays thousands
            axes.set_yscale("symlog", linthresh=10)
            axes.set_ylim(-1.3 * max(spans) - 1, -min(spans) / 1.3)
        elif metric == "landmark_distance":  # the intervals of three seeds can reach below zero
            axes.set(yscale="log", ylim=(min(spans) / 1.3, 1.3 * max(spans)))
        else:
            axes.set_ylim(bottom=0)
        axes.set(title=metric, xlabel="million steps")
        axes.legend(frameon=False)
    return picture(figure, path, "Training episodes, with 95% intervals over seeds")
