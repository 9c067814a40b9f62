"""A sweep's grid, what it reuses, and its report. Training and scoring are stood in for."""

import csv
import json
from pathlib import Path

import pytest

from marl_core.dynamics.fast import FastPhysics
from marl_core.errors import InputError, RunError
from trainer.experiments.sweep import run
from trainer.experiments.sweep.grid import make_grid
from trainer.experiments.sweep.scoring import Scoring

SPREAD = Path(__file__).parents[3] / "scenarios/spread.yaml"


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """Runs a grid, and returns how many trainings that took. A policy's return is its seed."""
    log = tmp_path / "trained"

    def train(packed, seed, name, device, folder):
        with open(log, "a") as file:
            file.write("x")
        if packed.unpack(folder).link.loss == 0.9 and seed == 1:
            raise RunError("=SUM(A1) | <b>*\nso")
        (folder / "policy.onnx").write_text(str(seed))
        history = [{"steps": steps + seed, "return": seed} for steps in (10, 20)]
        return {"steps": 20, "seconds": 2.0, "history": history}

    def go(grid):
        log.write_text("")
        run.sweep(grid, Scoring("fast", FastPhysics, 5), tmp_path / "out")
        return len(log.read_text())

    monkeypatch.setattr(run, "_train", train)
    monkeypatch.setattr(run, "score", lambda *job: {"return": {"mean": -float(job[2][0])}})
    return go


def test_the_grid_is_every_combination_read_as_yaml():
    settings = ["training.robots=[2,4],3", "teams.rover.count=1", "training.learning_rate=1e-3"]
    settings += ["faults=[{robot: uav0, kind: zero}]", "training.episode_seconds=null"]
    grid = make_grid(SPREAD, 2, settings, {"algo": ["poca", "iaac"]}, steps=7)
    trainings = [point.scenario.training for point in grid.points]
    assert [(training.algo, training.robots) for training in trainings] == [
        (algo, robots) for algo in ("poca", "iaac") for robots in ((2, 4), (3, 3))
    ]
    assert {(training.steps, training.learning_rate) for training in trainings} == {(7, 0.001)}
    assert [robot.name for robot in grid.points[0].scenario.robots] == ["uav0", "uav1", "rover0"]
    assert grid.points[0].scenario.faults[0].kind == "zero"
    assert trainings[0].episode_seconds is None


def test_a_swept_body_brings_its_own_defaults():
    uav, rover = make_grid(SPREAD, 1, ["teams.0.body=uav,rover"]).points
    assert (
        rover.scenario.teams[0].mass == rover.scenario.teams[1].mass != uav.scenario.teams[0].mass
    )


def test_only_new_seeds_values_and_scenarios_are_trained(sweep, tmp_path):
    assert sweep(make_grid(SPREAD, 1)) == 1
    assert sweep(make_grid(SPREAD, 2, ["link.loss=0.3,0"])) == 3  # no loss is the file's own
    changed = tmp_path / "spread.yaml"
    changed.write_text(SPREAD.read_text() + "# a comment\n")
    assert sweep(make_grid(changed, 1)) == 0
    changed.write_text(SPREAD.read_text().replace("clearance: 0.08", "clearance: 0.1"))
    assert sweep(make_grid(changed, 1)) == 1


def test_the_report_has_intervals_and_failures_and_keeps_text_as_text(sweep, tmp_path):
    path = tmp_path / "=a|$b^$.yaml"
    path.write_bytes(SPREAD.read_bytes())
    with pytest.raises(RunError, match="1 of the jobs failed"):
        sweep(make_grid(path, 3, ["link.loss=0,0.9"]))
    report = (tmp_path / "out/report.md").read_text()
    assert report.startswith(r"# Sweep of =a\|\$b^\$")
    assert "| 0 | 3 | -1.000 ± 2.484 | 2.0 ± 0.0 |" in report
    assert "| 0.9 | 2, 1 failed | -1.000 ± 12.706 |" in report
    assert r"-seed1 (link.loss=0.9) | =SUM(A1) \| \<b\>\* so |" in report
    with open(tmp_path / "out/results.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["return"] for row in rows] == ["-0.0", "-1.0", "-2.0", "-0.0", "", "-2.0"]
    assert (rows[4]["scenario"], rows[4]["reason"]) == ("'=a|$b^$", "'=SUM(A1) | <b>*\nso")
    kept = json.loads((tmp_path / "out" / rows[0]["folder"] / "result.json").read_text())
    assert kept["steps"] == int(rows[0]["steps"])


def test_a_point_keeps_the_folder_that_the_first_version_gave_it():
    """Or an upgrade would train a finished sweep again. A new key must not count while unset."""
    (point,) = make_grid(SPREAD, 1, methods={"arch": ["cnn"]}).points
    assert point.digest == "279632ce476b"


def test_report_distinguishes_undefined_and_absent_metrics(sweep, tmp_path, monkeypatch):
    def score(scoring, packed, policies, directory):
        means = {"return": 1.0, "partial": 2.0 if policies == [b"0"] else None, "never": None}
        means |= {"absent": 3.0} if packed.data["link"]["loss"] else {}
        return {name: {"mean": mean} for name, mean in means.items()}

    monkeypatch.setattr(run, "score", score)
    sweep(make_grid(SPREAD, 2, ["link.loss=0,0.3"]))
    report = (tmp_path / "out/report.md").read_text()
    assert "| 0 | 2 | 1.000 ± 0.000 | 2.000 (1 of 2 seeds) | undefined | n/a |" in report
    with open(tmp_path / "out/results.csv", newline="") as file:
        cells = [(row["partial"], row["never"], row["absent"]) for row in csv.DictReader(file)]
    assert cells == [("2.0", "", ""), ("", "", ""), ("2.0", "", "3.0"), ("", "", "3.0")]


@pytest.mark.parametrize(
    ("values", "algorithms"), [("0.1", ["iaac"]), ("0.1,0.2", ["poca", "iaac"])]
)
def test_ignored_training_key_is_rejected_before_any_job(sweep, tmp_path, values, algorithms):
    with pytest.raises(InputError, match=r"training\.learning_rate .*ignored by algo iaac"):
        sweep(make_grid(SPREAD, 1, [f"training.learning_rate={values}"], {"algo": algorithms}))
    assert not (tmp_path / "out").exists()


def test_constant_training_key_needs_only_one_point_that_reads_it(sweep):
    assert sweep(make_grid(SPREAD, 1, ["training.epochs=2"], {"algo": ["poca", "iaac"]})) == 2
