"""The thesis's experiments: their design, and their reports on made-up measures."""

from dataclasses import replace

import pytest

from marl_core.dynamics.fast import FastPhysics
from marl_core.errors import RunError
from trainer.experiments.jobs import Failure, Pool
from trainer.experiments.thesis import forgetting, run
from trainer.experiments.thesis.design import QUICK, Design
from trainer.experiments.thesis.job import WITH_OBSTACLES
from trainer.experiments.verdicts import negligible


def measures(score, phases=(0, 0, 0, 0)):
    scores = dict.fromkeys(("landmark_distance", "collisions", "return_evader"), score)
    history = [scores | {"steps": 10 * n, WITH_OBSTACLES: p} for n, p in enumerate(phases, start=1)]
    return {"history": history, "minutes": 1 + abs(score), "final": scores, "unseen": {"9": None}}


def verdicts(report):
    rows = [line.strip("| ").split(" | ") for line in report.splitlines()]
    return {row[1]: row[3] for row in rows if len(row) == 4 and row[0][0] in "T§"}


def test_the_full_attention_runs_are_plain_marl_train(shipped):
    for name in ("spread_paper", "tag_paper"):
        assert Design().scenario(shipped(name)) == shipped(name)


def test_obstacles_start_off_and_switch_every_half_million_steps(shipped):
    stages = Design().evasion(shipped("tag_paper"), "cnn", switching=True).stages()
    found = {step: stage.settings.obstacles for step, stage in stages.items()}
    assert found == {0: (0, 0), 500_000: (2, 4), 1_000_000: (0, 0), 1_500_000: (2, 4)}


def test_a_failed_run_is_reported_and_its_seed_left_out(shipped, monkeypatch, tmp_path):
    scores = {"attention": 2.0, "cnn": 1.0, "mlp": 3.0}

    def run_jobs(jobs, out, pool):
        results = {name: measures(scores[name.split("-")[1]]) for name in jobs}
        return results | {
            "spread-attention-seed2": measures(99),
            "spread-cnn-seed2": Failure("no luck"),
        }

    monkeypatch.setattr(run, "run_jobs", run_jobs)
    design = replace(QUICK, seeds=3)
    with pytest.raises(RunError, match="spread-cnn-seed2: no luck"):
        run.reproduce("spread", shipped("spread_paper"), FastPhysics, tmp_path, design, Pool())
    report = (tmp_path / "spread/report.md").read_text()
    assert "Seeds: 2." in report and "| spread-cnn-seed2 | no luck |" in report
    assert "| cnn | -9.642 | 1.43 | 1.000 ± 0.000 | 1.000 ± 0.000 | 0.50 |" in report
    assert verdicts(report)["attention gets nearer the landmarks than cnn"] == "does not hold"
    assert verdicts(report)["cnn gets nearer the landmarks than mlp"] == "holds"


def test_the_thesiss_own_figures_bear_out_its_claims_on_forgetting(tmp_path):
    published = {k: v for table in forgetting.PUBLISHED.values() for k, v in table.items()}
    runs = {
        kind: [
            measures(score + noise * ("-" in kind), (-60, -30, -35, -28))
            for noise in (-0.2, 0, 0.2)
        ]
        for kind, score in published.items()
    }
    found = verdicts("\n".join(forgetting.report(runs, Design(), tmp_path)))
    assert list(found.values()) == ["holds"] * 4 + ["does not hold"]  # the last is the dip's denial


def test_a_wide_interval_does_not_show_that_a_change_is_negligible():
    changes = [[-1, -1.1, -0.9], [-90, 5, 80], [-30, -31, -29]]
    found = [negligible(change, [100, 100, 100]) for change in changes]
    assert found == ["holds", "not shown", "does not hold"]
