"""From `marl train` to a fleet, as the README tells it."""

import json

import pytest

from marl_bringup.job import Job
from marl_bringup.shipped import SCENARIOS
from marl_core.control.policy_file import Policy


def test_a_trained_folder_can_be_inspected_and_evaluated(marl, scenario_file, tmp_path):
    scenario = scenario_file(training={"worlds": 8})
    assert marl("train", scenario, "--out", "run", "--steps", 500, "--seed", 3).wait() == 0

    inspection = marl("inspect", "run/short.onnx")
    assert inspection.wait() == 0
    lines = [line.split() for line in inspection.output.splitlines()]
    assert ["task", '"spread"'] in lines
    assert ["seed", "3"] in lines

    distances = {}
    for backend in ("fast", "pybullet", "ros"):
        options = ["--policy", "run", "--backend", backend, "--episodes", 2, "--json", "out.json"]
        child = marl("eval", scenario, *options)
        assert child.wait() == 0
        assert "run/short.onnx" in child.output
        metrics = json.loads((tmp_path / "out.json").read_text())["metrics"]
        distances[backend] = metrics["landmark_distance"]["mean"]
    assert distances["ros"] == pytest.approx(distances["pybullet"], abs=1e-3)
    assert distances["fast"] == pytest.approx(distances["pybullet"], rel=0.1)


@pytest.mark.parametrize("name", sorted(path.stem for path in SCENARIOS.glob("*.yaml")))
def test_every_shipped_scenario_has_its_own_policy(name):
    for path in Job.create(name).policies.values():
        assert Policy.load(path).info.scenario == name
        assert ("/models/paper/" in path) == name.endswith("_paper")
