"""`marl sim` and `marl eval --backend ros`, on real nodes."""

import hashlib
import io
import json
import multiprocessing
import re
import signal
import sys

import pytest
from geometry_msgs.msg import Twist, TwistStamped

from marl_bringup import domains, evaluation
from marl_bringup.job import Job
from marl_bringup.policy_history import PolicyHistory
from marl_bringup.progress import Progress
from marl_core.errors import InputError, RunError
from ros_harness import DEADLINE, wait_until

VARYING_TEAMS = [
    {"name": "uav", "body": "uav", "role": "agent", "count": [0, 2]},
    {"name": "rover", "body": "rover", "role": "agent", "count": [1, 2]},
]

HANGING_TASK = """
from pathlib import Path
from marl_core.tasks.spread import Spread

class Hanging(Spread):
    call_count = 0

    def score(self, *arguments):
        self.call_count += 1
        while self.call_count > 5:
            Path(__file__).with_name("hanging").touch()
            sum(range(10**12))  # holds the GIL, and runs no signal handler
        return super().score(*arguments)
"""


@pytest.fixture
def hanging_scenario(scenario_file, tmp_path):
    (tmp_path / "task.py").write_text(HANGING_TASK)
    return scenario_file(task="task.py")


@pytest.fixture
def scores(marl, tmp_path):
    """Starts `marl`, and returns a function that waits for its mean scores."""

    def start(*words):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.json"
        child = marl(*words, "--json", path)

        def result():
            assert child.wait() == 0
            assert not child.family()
            metrics = json.loads(path.read_text())["metrics"]
            return {name: estimate["mean"] for name, estimate in metrics.items()}

        return result

    return start


@pytest.fixture
def endless(marl, scenario_file):
    return lambda *words: marl("sim", scenario_file(episode_seconds=3600), *words)


def test_real_time_ends_by_itself_with_scores(marl, scenario_file, tmp_path):
    scenario = scenario_file(episode_seconds=3)
    child = marl("sim", scenario, "--json", "scores.json")
    assert child.wait() == 0
    assert not child.family()
    result = json.loads((tmp_path / "scores.json").read_text())
    names = {"return", "collisions", "crashes", "out_of_bounds", "coverage", "landmark_distance"}
    assert result["metrics"].keys() == names
    assert all(name in child.output for name in names)
    assert result["ticks_per_second"] > 0


def test_lockstep_equals_pybullet_on_the_shipped_scenario(scores):
    ros, pybullet = scores("sim", "spread", "--lockstep"), scores("eval", "spread", "--episodes", 1)
    assert ros() == pytest.approx(pybullet(), abs=1e-3)


def test_two_evaluations_at_once_under_load_equal_pybullet(scores, spawn, scenario_file):
    """They share robots' names and ROS_DOMAIN_ID. Robots join and leave between episodes."""
    scenario = scenario_file(teams=VARYING_TEAMS, episode_seconds=6, link={"range": 2.0})
    common = ["eval", scenario, "--episodes", 4]
    jobs = [[*common, "--seed", 1], [*common, "--seed", 2, "--policy", "rover=random"]]
    jobs[1] += ["--safety", "--fault", "rover0:zero@2-4", "--loss", 0.3]
    expected = [scores(*job)() for job in jobs]
    assert expected[0] != expected[1]
    for _ in range(2):
        spawn(sys.executable, "-c", "while True: pass")
    results = [
        scores(*j, "--backend", "ros", "--processes", n) for j, n in zip(jobs, (4, 2), strict=True)
    ]
    for result, wanted in zip(results, expected, strict=True):
        assert result() == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda s: s.name
)
def test_a_signal_stops_the_robots_and_leaves_no_process(peer, endless, probe_policy, number):
    child = endless("--policy", probe_policy())
    commands = [peer.record(TwistStamped, f"/{name}/cmd_vel") for name in ("uav0", "rover0")]
    peer.until(lambda: all(heard and heard[-1].twist != Twist() for heard in commands))
    child.signal(number)
    peer.until(lambda: not child.family())
    peer.until(lambda: all(heard[-1].twist == Twist() for heard in commands))
    assert child.wait() == (-number if number == signal.SIGKILL else 128 + number)
    assert "Traceback" not in child.output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda s: s.name)
def test_a_signal_during_start_up_leaves_no_process(endless, number):
    child = endless()
    child.member("sim_bridge")
    child.signal(number)
    wait_until(lambda: not child.family())
    assert "Traceback" not in child.output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda s: s.name)
def test_a_signal_ends_an_evaluation_and_its_workers(marl, number):
    child = marl("eval", "spread", "--episodes", 10_000)
    wait_until(lambda: len(child.family()) > 1)
    child.signal(number)
    wait_until(lambda: not child.family())
    assert child.wait() != 0
    assert "Traceback" not in child.output


def expect_failure(child, message):
    assert child.wait() == 1
    assert message in child.output.splitlines()[-1]
    assert "Traceback" not in child.output
    assert not child.family()


def test_a_node_that_dies_is_named(endless):
    child = endless()
    child.wait_for_output("running")
    child.member("__ns:=/rover0").kill()
    expect_failure(child, "node rover0 ended early, with signal 9")


@pytest.mark.parametrize(
    ("word", "message"),
    [("__ns:=/rover0", "rover0 sent no cmd_vel for"), ("sim_bridge", "sim_bridge has made no")],
    ids=["robot", "simulator"],
)
def test_a_node_that_hangs_is_named(endless, word, message):
    child = endless("--lockstep")
    child.wait_for_output("running")
    child.member(word).suspend()
    expect_failure(child, message)


def test_a_node_that_never_appears_is_named(endless):
    child = endless()
    child.member("__ns:=/rover0").suspend()
    expect_failure(child, "rover0 sent no cmd_vel within")


def test_a_second_fleet_in_the_domain_is_refused(endless, marl, domain):
    first = endless()
    first.wait_for_output("running")
    second = marl("sim", "spread")
    assert second.wait() == 2
    assert f"ROS domain {domain} already has a fleet" in second.output
    assert first.process.poll() is None


def test_other_nodes_in_the_domain_are_no_fleet(peer, marl, scenario_file):
    assert marl("sim", scenario_file(), "--lockstep").wait() == 0


def test_a_simulator_started_by_hand_is_a_fleet(marl, start_node, scenario_file):
    parameters = {"scenario": scenario_file(episode_seconds=0.1), "patience": 0}
    start_node("sim_bridge", **parameters).wait_for_output("episode 0")
    for second in (marl("sim", "spread"), start_node("sim_bridge", **parameters)):
        assert second.wait() == 2
        assert "already has a" in second.output


def test_a_policy_node_started_by_hand_is_a_fleet(start_node, probe_policy, monkeypatch):
    monkeypatch.setattr(domains, "DISCOVERY_SECONDS", DEADLINE)
    node = start_node("marl_policy_node", "/me", policy=probe_policy(), body="uav")
    node.wait_for_output("not armed")
    with pytest.raises(InputError, match="already has a fleet"), domains.claim_current_domain():
        pass


def test_hung_node_does_not_outlive_killed_command(marl, hanging_scenario, tmp_path):
    child = marl("sim", hanging_scenario, "--policy", "random", "--lockstep", "--processes", 1)
    wait_until((tmp_path / "hanging").exists)
    child.signal(signal.SIGKILL)
    wait_until(lambda: not child.family())


@pytest.mark.parametrize("backend", ["fast", "pybullet"])
def test_evaluation_fails_when_worker_hangs(backend, hanging_scenario, monkeypatch):
    monkeypatch.setattr(evaluation, "STALL_SECONDS", 2.0)
    job = Job.create(str(hanging_scenario), policies=["random"])
    with pytest.raises(RunError, match="completed no tick for 2 s: task task"):
        evaluation.evaluate(job, backend)
    assert not multiprocessing.active_children()


def test_heartbeats_ignore_active_and_finished_workers(monkeypatch):
    times = iter([0.0, 0.5, 1.0, 1.5, 3600.0])
    with monkeypatch.context() as patch:
        patch.setattr(evaluation.time, "monotonic", lambda: next(times))
        heartbeats = evaluation._Heartbeats(2)
        silences = [heartbeats.poll_silence()]
        heartbeats.send(0)
        silences.append(heartbeats.poll_silence())
        heartbeats.remove_worker(1)
        silences += [heartbeats.poll_silence(), heartbeats.poll_silence()]
    assert silences == [0.5, 1.0, 0.5, 1.5]  # an hour's suspension counts as 1 s


def test_children_import_nothing_from_working_directory(spawn, scenario_file, tmp_path):
    for name in ("rclpy", "numpy", "random", "uuid"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported the wrong module')")
    command = [sys.executable, "-P", "-m", "marl_bringup"]  # as the `marl` script runs
    assert spawn(*command, "sim", scenario_file(), "--lockstep", PYTHONSAFEPATH=None).wait() == 0


def test_scores_name_swapped_policy(marl, scenario_file, probe_policy, tmp_path):
    first, second = probe_policy(), probe_policy("second.onnx", bias=(0.0, 0.5))
    options = ["--policy", first, "--episodes", 1, "--json", "scores.json"]
    child = marl("sim", scenario_file(episode_seconds=20), *options)
    child.wait_for_output("running")
    assert marl("swap", second).wait() == 0
    assert child.wait() == 0
    policies = json.loads((tmp_path / "scores.json").read_text())["policies"]
    digest = hashlib.sha256(second.read_bytes()).hexdigest()[:12]
    for name in ("uav0", "rover0"):
        pattern = (
            rf"{first} in ticks 1-\d+, then .*second.onnx \(SHA-256 {digest}\) in ticks \d+-200"
        )
        assert re.fullmatch(pattern, policies[name]) and policies[name] in child.output


def test_policy_history_counts_only_swaps_in_finished_episodes(scenario_file):
    history = PolicyHistory(Job.create(str(scenario_file()), policies=["random"]))
    unchanged = {"robot": "rover0", "policy": "random", "policy_name": "random"}
    swap = {"robot": "uav0", "policy": "ab" * 32, "policy_name": "new.onnx"}
    for event in [unchanged, {"tick": 1}, {"tick": 2}, {"scores": {}}, swap, {"tick": 1}]:
        history.add_event(event)
    assert history.describe_swaps() == {}
    for event in [{"tick": 2}, {"scores": {}}]:
        history.add_event(event)
    assert history.describe_swaps() == {
        "uav0": "random in ticks 1-2, then new.onnx (SHA-256 abababababab) in ticks 3-4",
        "rover0": "random",
    }


def test_simulator_has_longer_timeout_during_start_up():
    report = io.StringIO()
    progress = Progress(report, robot_count=2)
    progress.last_event_time -= 60
    assert progress.describe_stall() is None
    report.write(json.dumps({"ready": True, "at": progress.last_event_time}) + "\n")
    report.seek(0)
    assert len(list(progress.read_events())) == 1
    assert progress.describe_stall() == "node sim_bridge has made no progress for 20 s"


@pytest.mark.parametrize("module", ["marl_bringup", "marl_policy_node.watchdog", "sim_bridge"])
def test_module_started_by_hand_ignores_working_directory(module, spawn, tmp_path):
    for name in ("argparse", "rclpy"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported the wrong module')")
    child = spawn(sys.executable, "-m", module, "--ros-args", "-p", PYTHONSAFEPATH=None)
    assert child.wait() == 2 and "wrong module" not in child.output
