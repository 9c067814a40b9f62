"""The tutorial's example, from the command line to a ROS fleet."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from marl_bringup.cli import main

EXAMPLE = Path(__file__).parents[3] / "examples/formation"
WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None  # any import of it now fails
from marl_bringup.cli import main
sys.exit(main())
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy of the example with short episodes, and a brief training of it in `run`."""
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("own") / "formation")
    scenario = folder / "formation.yaml"
    scenario.write_text(scenario.read_text().replace("episode_seconds: 30", "episode_seconds: 8"))
    assert main(["train", str(scenario), "--out", str(folder / "run"), "--steps", "400000"]) == 0
    return folder


@pytest.fixture
def scores(project, marl, tmp_path):
    def evaluate(*options):
        words = "eval", project / "formation.yaml", "--episodes", 2, "--json", "out.json"
        assert marl(*words, *options).wait() == 0
        metrics = json.loads((tmp_path / "out.json").read_text())["metrics"]
        return {name: estimate["mean"] for name, estimate in metrics.items()}

    return evaluate


def test_a_brief_training_keeps_formation_on_ros_as_in_pybullet(project, scores):
    ros = scores("--policy", project / "run", "--backend", "ros")
    assert ros == pytest.approx(scores("--policy", project / "run"), abs=1e-3)
    assert ros["formation_error"] < 0.5 * scores("--policy", "random")["formation_error"]


def test_a_fault_reaches_it_on_ros_as_in_pybullet(project, scores):
    faulty = "--policy", project / "run", "--fault", "uav0:zero"
    ros = scores(*faulty, "--backend", "ros")
    assert ros == pytest.approx(scores(*faulty), abs=1e-3)
    assert ros["formation_error"] > scores(*faulty[:2])["formation_error"]


def test_running_a_scenario_that_names_an_own_network_needs_no_torch(project, spawn):
    scenario = project / "with_network.yaml"
    scenario.write_text((project / "formation.yaml").read_text() + "  arch: force_field.py\n")
    words = "eval", scenario, "--policy", project / "run", "--episodes", 1
    child = spawn(sys.executable, "-c", WITHOUT_TORCH, *words)
    assert child.wait() == 0 and "formation_error" in child.output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["eval"], "task formation needs training"),
        (["sim"], "task formation needs training"),
        (["train", "--out", "run", "--arch", "atention"], "attention"),
        (["train", "--out", "run", "--arch", "lost.py"], "lost.py does not exist"),
    ],
)
def test_bad_input_is_refused(words, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main([*words, str(EXAMPLE / "formation.yaml")]) == 2
    assert message in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
