"""The report on Tables 6.1 to 6.3."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from marl_core.control.policy_options import SCRIPTED
from trainer.experiments.report import table
from trainer.experiments.thesis.design import ARCHS, Design
from trainer.experiments.thesis.sections import (
    Claim,
    Runs,
    comparison,
    curves,
    during,
    exceeds,
    final,
    minutes,
    opening,
    text,
    times,
    unseen_teams,
)
from trainer.experiments.verdicts import negligible, positive

SELF_PLAY = "self-play"
SIDES = {"pursuer": 82.394, "evader": -73.602}
TOTAL = {"attention": -26.564, "cnn": -39.524, "mlp": -8588.946}
GROUP = {"attention": -26.459, "cnn": -39.331, "mlp": -23.217}
MINUTES = {"attention": 33.62, "cnn": 74.94, "mlp": None}
RETURN = "return_evader"


def report(runs: Runs, design: Design, folder: Path) -> list[str]:
    play = runs[SELF_PLAY]
    sides = [
        (side, f"{theirs:g}", *(text(f(play, f"return_{side}"), 1) for f in (during, final)))
        for side, theirs in SIDES.items()
    ]
    panels = [("catches", [SELF_PLAY]), (RETURN, ARCHS), ("catches", ARCHS)]
    return [
        *opening(runs, design, _claims(runs)),
        curves(panels, runs, folder / "thesis-tag.png"),
        "## Table 6.1: self-play",
        table(("side", "published", "our return, terminal", "final"), sides),
        f"Both sides together took {text(minutes(play), 1)} CPU minutes; the thesis took 6.9 h."
        " Catches in cross-play on `fast`, by the share of training that each side had done:",
        _crossplay(runs),
        "## Table 6.2: evaders' total reward",
        comparison(runs, TOTAL, "return", RETURN, digits=1),
        "## Table 6.3: evaders' group reward",
        comparison(runs, GROUP, "negated catches", "catches", sign=-1, digits=1),
        *times(runs, MINUTES),
        *unseen_teams(runs, ARCHS, "evaders v pursuers", RETURN, design, digits=1),
    ]


def _claims(runs: Runs) -> list[Claim]:
    play = runs[SELF_PLAY]
    drift = during(play, "catches", 0.8) - during(play, "catches", 0.6, 0.8)
    outside = final(runs["mlp"], "out_of_bounds_evader")
    claims = [
        (
            "Table 6.1",
            "self-play settles, taken as to within 10%",
            f"catches move by {text(drift, 1)} in the last fifth",
            negligible(drift, during(play, "catches", 0.6)),
        )
    ]
    for better, worse in pairwise(ARCHS):
        ours = [final(runs[arch], RETURN) for arch in (better, worse)]
        claims.append(
            exceeds(
                "Table 6.2", f"{better} has a higher total reward than {worse}", ours[0], ours[1], 1
            )
        )
    early = [during(runs[arch], RETURN, 0, 0.5) for arch in ("attention", "cnn")]
    claims.append(
        exceeds(
            "§6.3.2",
            "attention learns sooner than cnn: a higher return over the first half",
            early[0],
            early[1],
            1,
        )
    )
    for fewer, more in (("attention", "cnn"), ("mlp", "attention")):
        ours = [final(runs[arch], "catches") for arch in (more, fewer)]
        claims.append(
            exceeds("Table 6.3", f"{fewer} is caught less than {more}", ours[0], ours[1], 1)
        )
    return [
        *claims,
        (
            "§6.3.2",
            "mlp flees the arena, taken as for half its time",
            f"{text(100 * outside, 1)}% outside",
            positive(outside - 0.5),
        ),
        exceeds(
            "§6.4",
            "cnn takes longer to train than attention",
            minutes(runs["cnn"]),
            minutes(runs["attention"]),
            1,
        ),
    ]


def _crossplay(runs: Runs) -> str:
    """The seeds' milestones fall on slightly different steps, so they are matched by order."""
    tables = np.array(
        [[list(row.values()) for row in run["crossplay"].values()] for run in runs[SELF_PLAY]]
    )
    labels = [SCRIPTED, *(f"{share:.0%}" for share in np.linspace(0, 1, tables.shape[1] - 1))]
    rows = [
        (label, *(text(seeds, 0) for seeds in tables[:, row].T)) for row, label in enumerate(labels)
    ]
    return table(("evader, and pursuer across", *labels), rows)
