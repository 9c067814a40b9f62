"""Faults and the link on real topics."""

import json
from pathlib import Path

import pytest
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry

from marl_core.scenario_file import load_scenario
from ros_harness import SPREAD_LAUNCH, needs_launch

EVERY_KIND = [
    *("food0:zero@1-3", "food1:freeze@2-4", "medicine0:silence@1.5-3.5", "information0:noise@0"),
    *("food0:remove@5-6.5", "food1:bias@6", "medicine0:motor@4-8", "information0:broken@7-8.5"),
]


@pytest.mark.parametrize("guard", [[], ["--no-guard"]], ids=["guarded", "unguarded"])
def test_lockstep_equals_pybullet_with_every_fault_and_a_poor_link(marl, tmp_path, guard):
    rescue = load_scenario(Path(__file__).parents[3] / "scenarios/rescue.yaml")
    path = tmp_path / "short.yaml"
    path.write_text(rescue.changed(episode_seconds=12, arena=1.8).model_dump_json())
    job = ["eval", path, "--episodes", 2, "--loss", 0.3, "--delay", 0.2, "--burst", 0.2, *guard]
    job += [word for fault in EVERY_KIND for word in ("--fault", fault)]
    children = {b: marl(*job, "--backend", b, "--json", f"{b}.json") for b in ("ros", "pybullet")}
    scores = {}
    for backend, child in children.items():
        assert child.wait() == 0
        metrics = json.loads((tmp_path / f"{backend}.json").read_text())["metrics"]
        scores[backend] = {name: estimate["mean"] for name, estimate in metrics.items()}
    assert scores["ros"]["rescues"] >= 1
    assert scores["ros"] == pytest.approx(scores["pybullet"], abs=1e-3)


def is_blank(odometry):
    return (odometry.pose.pose, odometry.twist) == (Odometry().pose.pose, Odometry().twist)


def test_marl_fault_zeroes_a_running_robots_topic_and_clears_it(
    peer, marl, scenario_file, probe_policy
):
    fleet = marl("sim", scenario_file(episode_seconds=3600), "--policy", probe_policy())
    odometry = peer.record(Odometry, "/uav0/odom")
    commands = peer.record(TwistStamped, "/uav0/cmd_vel")
    fleet.wait_for_output("running")

    def fault(*words):
        child = marl("fault", *words)
        peer.until(lambda: child.process.poll() is not None)
        return child.wait(), child.output.strip()

    assert fault("uav0", "zero") == (0, "uav0: zero")
    peer.until(lambda: is_blank(odometry[-1]) and commands[-1].twist == Twist())
    status, message = fault("uav7", "zero")
    assert status == 2 and "Valid: rover0, uav0" in message
    status, message = fault("uav0", "melt")
    assert status == 2 and "Valid: bias, broken" in message
    status, message = fault("uav0", "silence@0-2")
    assert status == 2 and "takes no @" in message
    assert fault("uav0", "clear") == (0, "uav0: no fault")
    peer.until(lambda: not is_blank(odometry[-1]) and commands[-1].twist != Twist())


def test_a_silent_robot_does_not_end_a_real_time_run(marl, scenario_file):
    assert marl("sim", scenario_file(episode_seconds=12), "--fault", "uav0:silence@0.5").wait() == 0


@needs_launch
def test_the_rescue_launch_file_takes_faults(peer, spawn):
    *command, spread = SPREAD_LAUNCH
    arguments = "fault:=food0:zero,medicine0:noise@2-4", "no_guard:=true", "loss:=0.1"
    child = spawn(*command, spread.with_name("rescue_sim.launch.py"), *arguments)
    odometry = peer.record(Odometry, "/food0/odom")
    commands = peer.record(TwistStamped, "/food0/cmd_vel")
    peer.until(lambda: len(odometry) > 5 and all(map(is_blank, odometry[-5:])))
    commands.clear()
    peer.until(lambda: commands and commands[-1].twist != Twist())  # unguarded, it drives on
    assert child.process.poll() is None
