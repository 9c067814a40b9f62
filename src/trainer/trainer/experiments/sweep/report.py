"""A sweep's table, learning curves and spreadsheet."""

import csv
import io
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from marl_core.files import write_atomically
from marl_core.version import compute_code_version
from trainer.curve import HIDDEN
from trainer.experiments.code_versions import read_code_version
from trainer.experiments.report import (
    FAILED,
    band,
    estimate,
    failed_jobs,
    literal,
    picture,
    shown,
    table,
    write_report,
)
from trainer.experiments.sweep.grid import Grid, Point
from trainer.experiments.sweep.scoring import Scoring
from trainer.experiments.sweep.settings import spelt
from trainer.experiments.work import Failure

SPREADSHEET = "results.csv"
POINTS_PER_FIGURE = 10  # there are that many colours
PANELS_PER_ROW = 3


@dataclass(frozen=True)
class Trial:
    """One seed of one point. What a failed job did not produce is empty."""

    point: Point
    seed: int
    training: dict[str, Any]  # steps, seconds and history
    scores: dict[str, float | None]  # None where no episode defines the metric
    failure: Failure | None

    @classmethod
    def of(cls, point: Point, seed: int, trained: Any, scored: Any) -> Self:
        """From what its two jobs gave."""
        if isinstance(trained, Failure):
            return cls(point, seed, {}, {}, trained)
        if isinstance(scored, Failure):
            return cls(point, seed, trained, {}, Failure(f"scoring: {scored.reason}"))
        return cls(point, seed, trained, {name: e["mean"] for name, e in scored.items()}, None)

    @property
    def job(self) -> str:
        return self.point.job(self.seed)


def write(grid: Grid, scoring: Scoring, trials: Sequence[Trial], out: Path) -> Path:
    groups = [[trial for trial in trials if trial.point is point] for point in grid.points]
    metrics = _names(trial.scores for trial in trials)
    write_atomically(out / SPREADSHEET, _spreadsheet(grid, scoring, groups, metrics))
    header = [*grid.points[0].settings, "seeds", *metrics, "training, s", "folders"]
    failed = {f"{t.job} ({t.point.label})": t.failure for t in trials if t.failure}
    versions = (read_code_version(out / trial.job) for trial in trials)
    training_version = next(filter(None, versions), compute_code_version())
    text = [
        f"# Sweep of {literal(grid.name)}",
        f"Each policy plays the same {scoring.episodes:,} episodes of its own scenario on "
        f"`{scoring.backend}`. Each ± is a 95% interval over the seeds that finished. "
        f"[{SPREADSHEET}]({SPREADSHEET}) has a row for each seed.",
        f"Trained with marl-fleet {literal(training_version)}, "
        f"and evaluated with {compute_code_version()}.",
        table(list(map(literal, header)), (_row(group, metrics) for group in groups)),
        *failed_jobs(failed),
        *_curves(groups, out),
    ]
    return write_report(out, text)


def _names(records: Iterable[Iterable[str]]) -> list[str]:
    """Every key that any record has, with `return` first."""
    names = dict.fromkeys(name for record in records for name in record)
    return sorted(names, key=lambda name: name != "return")


def _row(group: Sequence[Trial], metrics: Sequence[str]) -> list[str]:
    point, finished = group[0].point, [trial for trial in group if not trial.failure]

    def cell(values: Sequence[float | None], digits: int) -> str:
        if not values:
            return "n/a" if finished else FAILED
        defined = [value for value in values if value is not None]
        count = f" ({len(defined)} of {len(values)} seeds)" * (0 < len(defined) < len(values))
        return shown(estimate(defined), digits) + count

    lost = len(group) - len(finished)
    return [
        *(literal(spelt(value)) for value in point.settings.values()),
        str(len(finished)) + f", {lost} {FAILED}" * bool(lost),
        *(cell([t.scores[name] for t in finished if name in t.scores], 3) for name in metrics),
        cell([trial.training["seconds"] for trial in finished], 1),
        f"`{point.digest}-seed*`",
    ]


def _curves(groups: Sequence[Sequence[Trial]], out: Path) -> Iterator[str]:
    for stale in out.glob("curves-*.png"):
        stale.unlink()
    trained = [own for group in groups if (own := [trial for trial in group if trial.training])]
    if trained:
        yield "## Learning curves"
        yield "Training episodes, with exploration noise: means over seeds, and 95% intervals."
    for number, first in enumerate(range(0, len(trained), POINTS_PER_FIGURE), start=1):
        figure = _figure(trained[first : first + POINTS_PER_FIGURE])
        yield picture(figure, out / f"curves-{number}.png", "Learning curves")


def _figure(groups: Sequence[Sequence[Trial]]) -> Figure:
    entries = (entry for group in groups for trial in group for entry in trial.training["history"])
    names = [name for name in _names(entries) if name not in HIDDEN]
    labels = [textwrap.fill(group[0].point.label, 120) for group in groups]
    columns = min(len(names), PANELS_PER_ROW)
    rows, lines = math.ceil(len(names) / columns), sum(label.count("\n") + 1 for label in labels)
    figure = Figure(figsize=(12, 3.2 * rows + 0.25 * lines), layout="constrained")
    legend: dict[str, Line2D] = {}
    for place, name in enumerate(names, start=1):
        axes = figure.add_subplot(rows, columns, place, title=name, xlabel="steps")
        for colour, (group, label) in enumerate(zip(groups, labels, strict=True)):
            histories = (trial.training["history"] for trial in group)
            runs = [[(e["steps"], e[name]) for e in run if name in e] for run in histories]
            band(axes, runs, label, color=f"C{colour}")
        legend |= {str(line.get_label()): line for line in axes.lines}
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", frameon=False)
    return figure


def _spreadsheet(
    grid: Grid, scoring: Scoring, groups: Sequence[Sequence[Trial]], metrics: Sequence[str]
) -> bytes:
    header = ["scenario", *grid.points[0].settings, "seed", "folder", "status", "backend"]
    rows: list[list[Any]] = [[*header, "episodes", *metrics, "steps", "training_seconds", "reason"]]
    for trial in (trial for group in groups for trial in group):
        status, reason = (FAILED, trial.failure.reason) if trial.failure else ("finished", "")
        row = [grid.name, *trial.point.settings.values(), trial.seed, trial.job, status]
        scores = map(trial.scores.get, metrics)
        row += [
            scoring.backend,
            scoring.episodes,
            *("" if score is None else score for score in scores),
        ]
        rows.append([*row, *(trial.training.get(key, "") for key in ("steps", "seconds")), reason])
    content = io.StringIO()
    csv.writer(content).writerows(map(_field, row) for row in rows)
    return content.getvalue().encode()


def _field(value: Any) -> str:
    """A spreadsheet would run text that starts as a formula does, unless a quote comes first."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return "'" * formula + spelt(value)
