"""The report on Tables 5.1 and 5.2."""

from itertools import pairwise
from pathlib import Path

from trainer.experiments.thesis.design import ARCHS, Design
from trainer.experiments.thesis.sections import (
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
from trainer.experiments.verdicts import positive

GROUP = {"attention": -6.765, "cnn": -9.642, "mlp": -22.763}
INDIVIDUAL = {"attention": -0.023, "cnn": -0.114, "mlp": -1.007}
MINUTES = {"attention": 37.06, "cnn": 69.96, "mlp": 35.11}
MEANINGFUL = 0.25  # share of the first batch's distance


def report(runs: Runs, design: Design, folder: Path) -> list[str]:
    distance = "landmark_distance"
    claims = [
        exceeds(
            source,
            f"{better} {verb} than {worse}",
            final(runs[worse], metric),
            final(runs[better], metric),
            digits,
        )
        for source, verb, metric, digits in (
            ("Table 5.1", "gets nearer the landmarks", distance, 3),
            ("Table 5.2", "collides less", "collisions", 1),
        )
        for better, worse in pairwise(ARCHS)
    ]
    gain = 1 - during(runs["mlp"], distance) / during(runs["mlp"], distance, 0, 1e-9)
    claims += [
        (
            "§5.4",
            f"mlp fails to improve meaningfully, taken as by {MEANINGFUL:.0%}",
            f"distance falls by {text(100 * gain, 0)}%",
            positive(MEANINGFUL - gain),
        ),
        exceeds(
            "§5.4",
            "cnn takes longer to train than attention",
            minutes(runs["cnn"]),
            minutes(runs["attention"]),
            1,
        ),
    ]
    return [
        *opening(runs, design, claims),
        curves([(distance, ARCHS), ("collisions", ARCHS)], runs, folder / "thesis-spread.png"),
        "## Table 5.1: group reward",
        comparison(runs, GROUP, "landmark distance", distance, digits=3),
        "## Table 5.2: collision penalty",
        comparison(runs, INDIVIDUAL, "collisions", "collisions", digits=1),
        *times(runs, MINUTES),
        *unseen_teams(runs, ARCHS, "agents", distance, design, digits=3),
    ]
