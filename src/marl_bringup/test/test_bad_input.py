"""Bad input gets status 2 and a message that names the cause, before any process starts."""

import os
import shutil
import subprocess

import pytest

from marl_bringup.cli import main
from marl_bringup.shipped import MODELS

VERBS = [["sim"], ["eval"], ["eval", "--backend", "ros"]]


@pytest.fixture
def refusal(monkeypatch, capsys, tmp_path, domain):
    """Runs `marl` in this process, where any other exception fails the test. Returns its words."""

    def forbidden(*_arguments, **_options):
        pytest.fail("a process was started")

    def run(*words):
        with monkeypatch.context() as patch:
            patch.chdir(tmp_path)
            patch.setattr(subprocess.Popen, "_execute_child", forbidden)
            patch.setattr(os, "fork", forbidden)
            try:
                status = main([str(word) for word in words])
            except SystemExit as end:
                status = end.code
        assert status == 2
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize("verb", [*VERBS, ["train", "--out", "run"]], ids=" ".join)
def test_bad_scenarios(refusal, scenario_file, tmp_path, verb):
    assert "Did you mean 'spread'?" in refusal(*verb, "sprad")
    assert "missing.yaml: No such file" in refusal(*verb, "missing.yaml")
    assert "Did you mean 'episode_seconds'?" in refusal(*verb, scenario_file(episode_second=1))
    assert "control_rate_hz" in refusal(*verb, scenario_file(control_rate_hz=-1))
    boat = {"name": "a", "body": "boat", "role": "agent", "count": 1}
    assert "'boat'" in refusal(*verb, scenario_file(teams=[boat]))
    (tmp_path / "broken.yaml").write_text("teams: [")
    assert "not valid YAML" in refusal(*verb, "broken.yaml")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("verb", VERBS, ids=" ".join)
def test_bad_policies(refusal, probe_policy, tmp_path, verb):
    (tmp_path / "cut.onnx").write_bytes((MODELS / "spread.onnx").read_bytes()[:1000])
    (tmp_path / "empty").mkdir()
    for policy, cause in [
        ("missing.onnx", "missing.onnx: No such file"),
        ("cut.onnx", "cut.onnx: not a whole"),
        ("empty", "has none of spread_uav.onnx"),
        ("", "empty"),
        ("boat=random", "unknown team 'boat'"),
        (probe_policy("tag.onnx", task="tag"), "task 'tag', not 'spread'"),
        (probe_policy("fast.onnx", control_rate_hz=20), "20 Hz, not 10 Hz"),
    ]:
        assert cause in refusal(*verb, "spread", "--policy", policy)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sim spread --policy scripted", "'scripted' is central"),
        ("eval spread --backend ros --policy uav=scripted", "'scripted' is central"),
        ("sim spread --robots 0", "not 0"),
        ("sim spread --robots 101", "not 101"),
        ("sim spread --episodes 0", "--episodes"),
        ("sim spread --seed -1", "--seed"),
        ("sim spread --json nowhere/scores.json", "nowhere/scores.json"),
        ("eval spread --policy random --policy scripted", "both random and scripted"),
        ("sim spread --policy uav=random --policy uav=a.onnx", "given for team uav"),
        ("eval spread --policy a.onnx --policy uav=random --policy rover=random", "is unused"),
        ("robot turtlebot3 --policy a.onnx --policy b.onnx", "not a.onnx and b.onnx"),
        ("sim spread --json out --gif ./out", "would overwrite the output of --json"),
        ("sim spread --json out --record out", "would overwrite the output of --record"),
        ("eval spread --backend gazebo", "gazebo"),
        ("inspect missing.onnx", "missing.onnx"),
        ("train spread --out run --minutes nan", "--minutes"),
    ],
)
def test_bad_options(refusal, line, cause):
    assert cause in refusal(*line.split())


@pytest.mark.parametrize("command", ["eval --json", "sim --json", "sim --gif"])
def test_output_never_overwrites_an_input(refusal, scenario_file, tmp_path, command):
    verb, option = command.split()
    scenario = scenario_file().rename(tmp_path / "scenario.json")
    policy = shutil.copy(MODELS / "spread.onnx", tmp_path / "policy.bin")
    (tmp_path / "reduced_models.json").write_text("{}")
    (tmp_path / "symbolic").symlink_to(policy)
    (tmp_path / "hard").hardlink_to(scenario)
    contents = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    for output in ("scenario.json", "policy.bin", "reduced_models.json", "symbolic", "hard"):
        message = refusal(verb, scenario, "--policy", policy, option, output)
        assert f"{option} {output} would overwrite the input file" in message
    assert contents == {path: path.read_bytes() for path in contents}


@pytest.mark.parametrize("name", ["policy.onnx", "fleet.yaml", "part_0.mcap", "bag_0.db3"])
@pytest.mark.parametrize("command", ["replay . --policy random --json", "fit --out"])
def test_output_never_overwrites_a_file_of_an_input_type(refusal, tmp_path, command, name):
    (tmp_path / name).write_text("content")
    assert "would overwrite an input file" in refusal(*command.split(), name)
    assert (tmp_path / name).read_text() == "content"


@pytest.mark.parametrize("value", ["abc", "-1", "233"])
def test_a_bad_domain(refusal, monkeypatch, value):
    monkeypatch.setenv("ROS_DOMAIN_ID", value)
    assert f"ROS_DOMAIN_ID must be 0 to 232, not '{value}'" in refusal("sim", "spread")


def test_the_command_itself_prints_one_line(marl):
    child = marl("sim", "spread", "--policy", "missing.onnx")
    assert child.wait() == 2
    assert child.output == "error: policy missing.onnx: No such file or directory\n"
