"""The parts of the training benchmarks. The whole of them takes minutes."""

import math

import pytest

from marl_bringup.bench import training
from marl_bringup.bench.in_mpe2 import compare
from marl_bringup.shipped import MODELS, find_scenario
from marl_core.control.policy_file import Policy
from marl_core.errors import RunError
from marl_core.scenario_file import load_scenario


def test_pairing_by_seed_narrows_the_interval():
    scenario = load_scenario(find_scenario("mpe_spread"))
    scores = compare(Policy.load(MODELS / "mpe_spread.onnx"), scenario, episodes=30)
    ours, scripted, difference = scores["ours"], scores["scripted"], scores["difference"]
    assert scripted["mean"] > -7
    assert difference["mean"] == pytest.approx(ours["mean"] - scripted["mean"])
    assert difference["ci95"] < ours["ci95"] / 2


def test_the_general_actor_reaches_the_goal_before_its_command_ends(tmp_path, monkeypatch):
    monkeypatch.delitem(training.SPRINTS, "structured")
    figures = training.seconds_to_return(tmp_path)
    assert 0 < figures["general"] < figures["general_whole"] < math.inf


def test_a_failed_command_is_an_error_and_no_figure(tmp_path):
    (tmp_path / "best").mkdir()
    (tmp_path / "best/notes.txt").touch()
    with pytest.raises(RunError, match="is not empty"):
        training.best_return(tmp_path)
