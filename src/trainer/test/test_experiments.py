"""The experiments: their verdicts, their reports, and resuming them."""

import json
import math
import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from marl_core.dynamics.fast import FastPhysics
from marl_core.errors import RunError
from marl_core.scenario_file import load_scenario
from marl_core.signals import Interrupted
from trainer.experiments import verdicts
from trainer.experiments.jobs import Pool
from trainer.experiments.report import band
from trainer.experiments.rescue import design as rescue_design
from trainer.experiments.rescue import run as rescue
from trainer.experiments.robustness import design as robustness_design
from trainer.experiments.robustness import run as robustness
from trainer.run import Run

ROOT = Path(__file__).parents[3]
PAPER, RESCUE = (
    load_scenario(ROOT / f"scenarios/{name}.yaml") for name in ("rescue_paper", "rescue")
)
POLICY = str(ROOT / "models/rescue.onnx")


def test_chi_squared_gives_the_papers_values():
    counts = np.array([[112, 12], [48, 49], [0, 0]])
    assert verdicts.chi_squared(counts) == pytest.approx([80.64, 0.01, 0], abs=0.01)


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ([1.0, 1.1, 0.9], "holds"),
        ([-1.0, -1.1, -0.9], "does not hold"),
        ([1.0, 2.0, 3.0], "not shown"),  # 2 ± 2.48
        ([5.0], "not shown"),
    ],
)
def test_a_claim_needs_its_whole_interval(values, verdict):
    assert verdicts.positive(values) == verdict


def test_a_claim_on_several_tests_needs_nearly_all():
    found = [verdicts.nearly_all(np.arange(6) < passed) for passed in (5, 4, 3)]
    assert found == ["holds", "mixed", "does not hold"]


def test_the_full_experiments_attention_run_is_plain_marl_train():
    assert rescue_design.Design().scenario(PAPER, "attention", step_cost=True) == PAPER
    assert rescue_design.Design().scenario(PAPER, "uniform", False).settings.step_cost == 0


def test_rescue_resumes_to_the_same_measures(tmp_path, monkeypatch):
    paper = PAPER.changed(episode_seconds=1.0)
    training = {"worlds": 40, "iaac": {"minibatch": 16, "replay_steps": 5000}}
    design = replace(rescue_design.QUICK, seeds=1, training=training)
    monkeypatch.setattr("trainer.run.draw_curve", lambda *_: b"")
    first, second = (tmp_path / f"{critic}-cost-seed0" for critic in rescue_design.CRITICS)
    learn_batch = Run.learn_batch

    def interrupt_the_second(run, out):
        if out == second and len(run.record.history) == 1:
            os.kill(os.getppid(), signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        return learn_batch(run, out)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Run, "learn_batch", interrupt_the_second)
        rescue.reproduce(paper, FastPhysics, tmp_path, design, Pool(1))
    assert len(Run.load(second).record.history) == 2
    (first / "checkpoint.pt").unlink()  # a finished job needs only its measures

    report = rescue.reproduce(paper, FastPhysics, tmp_path, design, Pool(1)).read_text()
    assert not (first / "checkpoint.pt").exists()
    scenario = design.scenario(paper, "uniform", step_cost=True)
    unbroken = rescue._run(scenario, 0, FastPhysics, design, "cpu", tmp_path / "unbroken")
    assert json.loads((second / "result.json").read_text()) == unbroken
    for name in ("Table 2", "Table 3", "Table 4", "Figure 4", "Figure 6", "Figure 9", "Section"):
        assert f"## {name}" in report and f"| {name}" in report
    assert "0.903 (χ² 80.64)" in report and "nan" not in report
    assert len(list(tmp_path.glob("*.png"))) == 3


@pytest.mark.parametrize("backend", ["fast", "pybullet", "ros"])
def test_robustness_covers_every_kind_and_spares_a_robot_of_each_role(backend):
    cases = list(robustness_design.DESIGNS[backend].cases(RESCUE))
    assert len({fault.kind for case in cases for fault in case.scenario.faults}) == 8
    worst = max((case.scenario for case in cases), key=lambda scenario: len(scenario.faults))
    faulty = {fault.robot for fault in worst.faults}
    assert len({robot.team.role for robot in worst.robots if robot.name not in faulty}) == 3


def counted(path, policy, episodes):
    """Two rescues, less one with no guard and one for each fault. A long delay is an error."""
    scenario = load_scenario(path)
    if scenario.link.delay > 0.5:
        raise ValueError("too | late")
    with open(path.parents[3] / "asked", "a") as log:
        print(scenario.link.delay, file=log)
    return {"rescues": {"mean": 1.0 + scenario.guard - len(scenario.faults), "ci95": 0.5}}


def test_robustness_scores_each_case_once_and_reports_rates(tmp_path):
    def run(design):
        ready = dict.fromkeys(("with-faults", "without-faults"), POLICY)
        return robustness.reproduce(RESCUE, "fast", counted, tmp_path, design, ready).read_text()

    design = replace(robustness_design.QUICK["fast"], seconds=3.0)
    report = run(design)
    assert "| zero | 20.0 ± 10.0 | 0.0 ± 10.0 | 20.0 ± 10.0 | 0.0 ± 10.0 | 20.0 ± 10.0 |" in report
    assert "| 0.3 | 40.0 ± 10.0 | 20.0 ± 10.0 | 40.0 ± 10.0 | 20.0 ± 10.0 | n/a |" in report
    asked = (tmp_path / "asked").read_text().split()
    assert len(asked) == 6 * 2 + 4  # the two policies are one file; the dispatcher has no link
    run(replace(design, delays=(0.2, 0.4)))
    assert (tmp_path / "asked").read_text().split()[16:] == ["0.4", "0.4"]


def test_robustness_reports_around_a_failed_training_and_a_failed_case(tmp_path, monkeypatch):
    monkeypatch.setattr(Run, "start", lambda *_: 1 / 0)
    design = replace(robustness_design.QUICK["ros"], delays=(0.6,))
    with pytest.raises(RunError, match=r"(?s)3 of the jobs failed.*without-faults: ZeroDivision"):
        robustness.reproduce(RESCUE, "fast", counted, tmp_path, design, {"with-faults": POLICY})
    report = (tmp_path / "fast/report.md").read_text()
    assert "| zero | 20.0 ± 10.0 | 0.0 ± 10.0 | failed | failed | 20.0 ± 10.0 |" in report
    assert "| 0.6 | failed | failed | failed | failed | n/a |" in report
    assert r"ValueError: too \| late" in report


def test_rescue_names_its_failed_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(Run, "start", lambda *_: 1 / 0)
    with pytest.raises(RunError, match=r"(?s)8 of the jobs failed.*uniform-free-seed1: Zero"):
        rescue.reproduce(PAPER, FastPhysics, tmp_path, rescue_design.QUICK)


def test_a_band_is_the_mean_and_interval_where_all_runs_have_points():
    axes = Figure().subplots()
    band(axes, [[(0, 0), (10, 10)], [(2, 4), (4, math.nan), (5, 7), (12, 14)], []], "$a$")
    (line,), (shade,) = axes.lines, axes.collections
    assert line.get_xydata().tolist() == [[2, 3], [6, 7], [10, 11]]
    assert line.get_label() == r"\$a\$"
    assert shade.get_paths()[0].vertices[:, 1].max() == pytest.approx(11 + 12.706, abs=0.01)
    band(axes, [[(1, 1)], [(3, 5)]], "one batch each")
    assert axes.lines[1].get_xydata().tolist() == [[2, 3]]
