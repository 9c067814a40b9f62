"""A table and a plot of the rescue rate for each sweep."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from marl_core.control.policy_options import SCRIPTED
from marl_core.env.statistics import Estimate
from trainer.experiments.report import FAILED, failed_jobs, picture, shown, table, write_report
from trainer.experiments.robustness.design import (
    COUNT,
    DELAY,
    KIND,
    LOSS,
    TEAMS,
    WITH_FAULTS,
    WITHOUT_FAULTS,
    Case,
    Team,
)
from trainer.experiments.work import Failure
from trainer.metrics import to_float

COLOURS = {WITH_FAULTS: "C0", WITHOUT_FAULTS: "C1", SCRIPTED: "grey"}

type Rates = dict[str, dict[Team, Estimate]]  # one sweep's, by the case's value


def write(
    cases: Sequence[Case],
    rescues: Mapping[tuple[int, Team], Estimate | None],
    versions: Mapping[str, str],
    failed: Mapping[str, Failure],
    backend: str,
    folder: Path,
) -> Path:
    """`rescues` are per episode, by the case's number, and None where a job failed.

    `versions` are the hashes of the policies that there are.
    """
    sweeps: dict[str, Rates] = {}
    for (number, team), value in rescues.items():
        case, value = cases[number], value or Estimate(mean=math.nan, ci95=None)
        minutes, interval = case.scenario.episode_seconds / 60, value["ci95"]
        rate = Estimate(
            mean=to_float(value["mean"]) / minutes, ci95=interval and interval / minutes
        )
        sweeps.setdefault(case.sweep, {}).setdefault(case.value, {})[team] = rate

    hashes = ", ".join(
        f"{name} `{versions.get(name, FAILED)[:12]}`" for name in (WITH_FAULTS, WITHOUT_FAULTS)
    )
    text = [
        f"Rescues a minute on `{backend}`. Each ± is a 95% interval over episodes, which are the "
        f"same for every team. Policies' SHA-256: {hashes}."
        + " The dispatcher is central, so it runs on `pybullet`."
        * (backend == "ros"),
        *_pictures(sweeps, folder, f"robustness-{backend}"),
    ]
    titles = {
        KIND: f"Kind of fault, on `{cases[0].scenario.robots[0].name}`",
        COUNT: "Number of faulty robots",
        LOSS: "Loss",
        DELAY: "Delay",
    }
    for sweep, rates in sweeps.items():
        case = next(case for case in cases if case.sweep == sweep)
        rows = [(value, *(_cell(row.get(team)) for team in TEAMS)) for value, row in rates.items()]
        text += [
            f"## {titles[sweep]}",
            f"{len(case.scenario.robots)} robots, {case.episodes} episodes of "
            f"{case.scenario.episode_seconds:g} s.",
            table((sweep, *(team.label for team in TEAMS)), rows),
        ]
    return write_report(folder, text + failed_jobs(failed))


def _cell(rate: Estimate | None) -> str:
    if rate is None:
        return "n/a"
    return FAILED if math.isnan(to_float(rate["mean"])) else shown(rate, 1)


def _pictures(sweeps: Mapping[str, Rates], folder: Path, stem: str) -> Iterator[str]:
    def finished(figure: Figure, name: str, caption: str) -> str:
        figure.axes[0].set(ylabel="rescues a minute")
        handles = figure.axes[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)
        return picture(figure, folder / f"{stem}-{name}.png", caption)

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    _bars(figure.subplots(), sweeps[KIND])
    yield finished(figure, "kinds", "Each kind of fault")
    if curves := [sweep for sweep in sweeps if sweep != KIND]:
        figure = Figure(figsize=(10, 3.6), layout="constrained")
        for place, sweep in enumerate(curves, start=1):
            _lines(figure.add_subplot(1, len(curves), place), sweeps[sweep], sweep)
        yield finished(figure, "sweeps", "Faulty robots, loss and delay")


def _series(rates: Rates, team: Team) -> tuple[list[str], list[float], list[float]]:
    """The cases that apply to a team, its means and their intervals."""
    own = {value: row[team] for value, row in rates.items() if team in row}
    means = [to_float(e["mean"]) for e in own.values()]
    return list(own), means, [e["ci95"] or 0.0 for e in own.values()]


def _bars(axes: Axes, rates: Rates) -> None:
    width = 0.8 / len(TEAMS)
    for number, team in enumerate(TEAMS):
        _, means, intervals = _series(rates, team)
        places = np.arange(len(rates)) + (number + 0.5) * width - 0.4
        style = {"color": COLOURS[team.policy], "alpha": 1.0 if team.guard else 0.45}
        axes.bar(places, means, width, yerr=intervals, label=team.label, **style)  # type: ignore[arg-type]
    axes.set(xticks=range(len(rates)), xticklabels=list(rates), ylim=(0, None), axisbelow=True)


def _lines(axes: Axes, rates: Rates, sweep: str) -> None:
    for team in TEAMS:
        values, means, intervals = _series(rates, team)
        colour = COLOURS[team.policy]
        if len(values) == 1:
            axes.axhline(means[0], color=colour)
            continue
        line = "o-" if team.guard else "x--"
        x = list(map(float, values))
        axes.errorbar(x, means, intervals, fmt=line, color=colour, markersize=4, label=team.label)
    axes.set(xlabel=sweep, ylim=(0, None))
