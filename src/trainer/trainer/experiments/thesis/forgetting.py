"""The report on Tables 6.4 and 6.5."""

from pathlib import Path

import numpy as np

from marl_core.arrays import Floats
from trainer.experiments.report import table
from trainer.experiments.thesis.design import PHASES, SWITCHED, Design
from trainer.experiments.thesis.job import WITH_OBSTACLES
from trainer.experiments.thesis.sections import (
    Claim,
    Runs,
    comparison,
    curves,
    exceeds,
    final,
    opening,
    text,
    times,
)
from trainer.experiments.thesis.tag import RETURN
from trainer.experiments.verdicts import negligible

SWITCHING = "-switching"
PUBLISHED = {
    "Table 6.4": {"attention": -27.0775, f"attention{SWITCHING}": -28.2093},
    "Table 6.5": {"cnn": -49.89, f"cnn{SWITCHING}": -170.209},
}
MINUTES = {
    "attention": 33.62,
    f"attention{SWITCHING}": 33.62,
    "cnn": 73.86,
    f"cnn{SWITCHING}": 73.98,
}


def report(runs: Runs, design: Design, folder: Path) -> list[str]:
    panels = [(RETURN, list(pair)) for pair in PUBLISHED.values()]
    parts = [
        *opening(runs, design, _claims(runs)),
        curves(panels, runs, folder / "thesis-forgetting.png", design.switches[1:]),
    ]
    for name, published in PUBLISHED.items():
        parts += [f"## {name}", comparison(runs, published, "return", RETURN, digits=1)]
    rows = [(kind, *(text(seeds, 1) for seeds in _phases(runs, kind))) for kind in MINUTES]
    header = [f"after phase {n + 1}, {('off', 'on')[n % 2]}" for n in range(PHASES)]
    return [
        *parts,
        "## What is kept of the skill with obstacles",
        f"The return on the same {design.fast_episodes} episodes with obstacles, on `fast`. Runs "
        "that do not switch have obstacles in every phase.",
        table(("run", *header), rows),
        *times(runs, MINUTES),
    ]


def _phases(runs: Runs, kind: str) -> Floats:
    """[phase, seed]."""
    return np.array(
        [[e[WITH_OBSTACLES] for e in run["history"] if WITH_OBSTACLES in e] for run in runs[kind]]
    ).T


def _claims(runs: Runs) -> list[Claim]:
    cost = {a: final(runs[a], RETURN) - final(runs[a + SWITCHING], RETURN) for a in SWITCHED}
    _, on, off, _ = _phases(runs, f"attention{SWITCHING}")
    zero = np.zeros_like(on)
    return [
        (
            "Table 6.4",
            "switching costs attention nothing, taken as under 10%",
            f"it costs {text(cost['attention'], 1)}",
            negligible(cost["attention"], final(runs["attention"], RETURN)),
        ),
        exceeds("Table 6.5", "switching lowers cnn's return", cost["cnn"], zero, 1),
        exceeds(
            "§6.4", "switching costs cnn more than attention", cost["cnn"], cost["attention"], 1
        ),
        exceeds("§6.3.3", "attention is worse for a while when obstacles return", on, off, 1),
        exceeds(
            "§8.1", "attention is no worse when obstacles return than when they left", off, on, 1
        ),
    ]
