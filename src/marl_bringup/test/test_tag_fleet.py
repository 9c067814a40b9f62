"""Tag, and the thesis's networks, from the command line to a ROS fleet."""

import json

import pytest
from geometry_msgs.msg import Twist, TwistStamped
from visualization_msgs.msg import MarkerArray

from marl_bringup.cli import main
from marl_bringup.job import Job
from marl_bringup.shipped import find_scenario
from marl_core.control.policy_file import Policy
from marl_core.errors import InputError
from marl_core.scenario_file import load_scenario
from ros_harness import SPREAD_LAUNCH, needs_launch


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    """The folder of `marl reproduce tag --quick`."""
    out = tmp_path_factory.mktemp("thesis")
    assert main(["reproduce", "tag", "--quick", "--out", str(out)]) == 0
    return out


def test_the_tag_experiment_reports_every_table(experiment):
    report = (experiment / "tag/report.md").read_text()
    for name in ("Table 6.1", "Table 6.2", "Table 6.3"):
        assert f"## {name}" in report and f"| {name} |" in report
    assert "-8588.95" in report and "nan" not in report
    assert [line.endswith("| refused |") for line in report.splitlines()[-3:]] == [
        False,
        True,
        True,
    ]


def test_an_mlp_refuses_a_larger_team(experiment):
    folder = experiment / "tag-mlp-seed0"
    Job.create("tag_paper", robots=6, policies=[str(folder)])
    with pytest.raises(InputError, match="built for at most 3 evader, not 4"):
        Job.create("tag_paper", robots=12, policies=[str(folder)])
    with pytest.raises(InputError, match="built for at most 3 evader, not 4"):
        Policy.load(folder / "tag_paper_evader.onnx").require_member("evader", index=3)


def test_each_team_runs_its_own_network_on_ros_as_in_pybullet(experiment, marl, tmp_path):
    tag = load_scenario(find_scenario("tag")).model_dump()
    evader, pursuer = tag["teams"]
    teams = [evader | {"name": arch, "count": 1} for arch in ("attention", "cnn", "mlp")]
    tag |= {"teams": [*teams, pursuer | {"count": [1, 2]}], "episode_seconds": 4, "arena": 1.8}
    (tmp_path / "mixed.yaml").write_text(json.dumps(tag))
    job = ["eval", "mixed.yaml", "--episodes", 3]
    for team in teams:
        job += ["--policy", f"{team['name']}={experiment}/tag-{team['name']}-seed0"]
    scores = {}
    for backend in ("ros", "pybullet"):
        assert marl(*job, "--backend", backend, "--json", "out.json").wait() == 0
        metrics = json.loads((tmp_path / "out.json").read_text())["metrics"]
        scores[backend] = {name: estimate["mean"] for name, estimate in metrics.items()}
    assert scores["ros"]["catches"] > 0
    assert scores["ros"] == pytest.approx(scores["pybullet"], abs=1e-3)


@needs_launch
def test_the_tag_launch_file_drives_both_sides(peer, spawn):
    *command, spread = SPREAD_LAUNCH
    child = spawn(*command, spread.with_name("tag_sim.launch.py"), "robots:=3")
    markers = peer.record(MarkerArray, "/world/entities")
    commands = [peer.record(TwistStamped, f"/{name}0/cmd_vel") for name in ("evader", "pursuer")]
    peer.until(lambda: markers and all(heard and heard[-1].twist != Twist() for heard in commands))
    assert markers[-1].markers[-1].ns == "obstacle" and child.process.poll() is None
