"""The example of a user's own URDF, through the commands of docs/bodies.md."""

import json
import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[3] / "examples/own_robot"


def test_one_command_refits_and_then_all_backends_agree(marl, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "mine", ignore=shutil.ignore_patterns("*.json"))
    scenario = tmp_path / "mine/carts.yaml"
    scenario.write_text(scenario.read_text() + "episode_seconds: 6\n")
    unfitted = marl("eval", scenario, "--backend", "fast")
    assert unfitted.wait() == 2 and "marl fit" in unfitted.output
    assert marl("fit", scenario).wait() == 0
    fits = [json.loads((f / "reduced_models.json").read_text()) for f in (scenario.parent, EXAMPLE)]
    assert fits[0] == {key: pytest.approx(fit, rel=0.02) for key, fit in fits[1].items()}
    distance = {}
    for backend in ("fast", "pybullet", "ros"):
        run = marl("eval", scenario, "--backend", backend, "--episodes", 1, "--json", "s.json")
        assert run.wait() == 0
        metrics = json.loads((tmp_path / "s.json").read_text())["metrics"]
        distance[backend] = metrics["landmark_distance"]["mean"]
    assert distance["ros"] == pytest.approx(distance["pybullet"], abs=1e-3)
    assert distance["fast"] == pytest.approx(distance["pybullet"], rel=0.05)
