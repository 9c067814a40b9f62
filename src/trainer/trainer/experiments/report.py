"""The parts of an experiment's report: intervals, tables and pictures."""

import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from marl_core.env.statistics import Estimate, summarise_scores
from marl_core.files import write_atomically
from trainer.experiments.work import Failure

REPORT = "report.md"
FAILED, UNDEFINED = "failed", "undefined"
BAND_POINTS = 200


def estimate(values: ArrayLike) -> Estimate:
    """Return the mean and 95% interval of independent values. NaN and None are excluded."""
    samples = np.asarray(values, dtype=float)
    if not len(defined := samples[~np.isnan(samples)]):
        return Estimate(mean=None, ci95=None)
    return summarise_scores([{"": defined}])[""]


def shown(value: Estimate, digits: int = 2) -> str:
    if value["mean"] is None:
        return UNDEFINED
    interval = "" if value["ci95"] is None else f" ± {value['ci95']:.{digits}f}"
    return f"{value['mean']:.{digits}f}{interval}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """In Markdown."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def literal(text: str) -> str:
    """Markdown for one line that shows `text` as it is, in a table's cell too."""
    # An underscore inside a word is no emphasis, and keys are full of them.
    markup = r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(markup, r"\\\g<0>", " ".join(text.split()))


def failed_jobs(failed: Mapping[str, Failure]) -> list[str]:
    """The section that lists them, or nothing if there are none."""
    rows = [(literal(name), literal(failure.reason)) for name, failure in failed.items()]
    return ["## Failed jobs", table(("job", "reason"), rows)] if rows else []


def band(
    axes: Axes, runs: Sequence[Sequence[tuple[float, float]]], label: str, **style: Any
) -> None:
    """Draw the mean of several runs, with its 95% interval shaded if there are two or more.

    Each run is (steps, value) points in order. They are interpolated over the steps that all runs
    cover, or, if there are none, their last points are averaged. `style` is as in `axes.plot`.
    """
    curves = [np.asarray(run, dtype=float).reshape(-1, 2) for run in runs]
    curves = [curve[np.isfinite(curve).all(axis=1)] for curve in curves]
    if not (curves := [curve for curve in curves if len(curve)]):
        return
    first, last = max(curve[0, 0] for curve in curves), min(curve[-1, 0] for curve in curves)
    if first < last:
        steps = np.linspace(first, last, min(max(map(len, curves)), BAND_POINTS))
        values = np.array([np.interp(steps, *curve.T) for curve in curves])  # [run, step]
    else:
        ends = np.array([curve[-1] for curve in curves])
        steps, values, style = ends[:, :1].mean(axis=0), ends[:, 1:], {"marker": "o"} | style
    mean = values.mean(axis=0)
    (line,) = axes.plot(steps, mean, label=label.replace("$", r"\$"), **style)
    if len(curves) > 1:
        half = np.array([estimate(column)["ci95"] for column in values.T])
        shade = axes.fill_between if len(steps) > 1 else axes.vlines
        shade(steps, mean - half, mean + half, color=line.get_color(), alpha=0.2)


def picture(figure: Figure, path: Path, caption: str) -> str:
    """Write a PNG, and return the Markdown that shows it from the same folder."""
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=80)
    write_atomically(path, content.getvalue())
    return f"![{caption}]({path.name})"


def write_report(folder: Path, parts: Iterable[str]) -> Path:
    write_atomically(folder / REPORT, ("\n\n".join(parts) + "\n").encode())
    return folder / REPORT
