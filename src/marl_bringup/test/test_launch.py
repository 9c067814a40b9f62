"""The launch files, under the real `ros2 launch`."""

import os
import signal

import pytest
from geometry_msgs.msg import Twist, TwistStamped

from ros_harness import SPREAD_LAUNCH, needs_launch, wait_until

pytestmark = needs_launch


@pytest.fixture
def launch(spawn):
    return lambda *words: spawn(*SPREAD_LAUNCH, *words)


def test_it_takes_relative_paths_and_ends_after_its_episodes(
    launch, scenario_file, probe_policy, tmp_path
):
    (tmp_path / "numpy.py").write_text("raise SystemExit('imported from the working directory')")
    child = launch(
        f"scenario:={scenario_file().name}",
        f"policy:=uav={probe_policy().name},rover=random",
        *("robots:=3", "episodes:=2", "lockstep:=true", "sead:=1"),
    )
    assert child.wait() == 0
    assert "episode 1: " in child.output
    assert "[uav1-" in child.output
    assert "Did you mean 'seed'?" in child.output
    wait_until(lambda: not child.family())


@pytest.mark.parametrize(
    ("number", "send"),
    [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGKILL, os.kill)],
    ids=["ctrl_c", "sigterm", "sigkill"],
)
def test_a_signal_stops_the_robots_and_leaves_no_process(peer, launch, probe_policy, number, send):
    child = launch("robots:=2", f"policy:={probe_policy()}")
    commands = [peer.record(TwistStamped, f"/{name}/cmd_vel") for name in ("uav0", "rover0")]
    peer.until(lambda: all(heard and heard[-1].twist != Twist() for heard in commands))
    send(child.process.pid, number)
    peer.until(lambda: not child.family())
    peer.until(lambda: all(heard[-1].twist == Twist() for heard in commands))


def test_a_second_fleet_is_refused_and_a_dead_node_ends_the_first(launch, marl):
    first = launch("robots:=2")
    first.wait_for_output("rover0.policy_node")
    for second in (launch(), marl("sim", "spread")):
        assert second.wait() != 0
        assert "already has a fleet" in second.output
    first.member("__ns:=/rover0").kill()
    assert first.wait() != 0
    assert "node rover0 ended early" in first.output
    wait_until(lambda: not first.family())


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("robots:=many", "'many'"),
        ("policy:=missing.onnx", "missing.onnx: No such file"),
        ("scenario:=sprad", "Did you mean 'spread'?"),
        ("lockstep:=maybe", "'maybe'"),
    ],
)
def test_bad_arguments_are_named_before_any_node_starts(launch, argument, cause):
    child = launch(argument)
    assert child.wait() != 0
    assert cause in child.output
    assert "Traceback" not in child.output
    assert "process started" not in child.output


def test_hung_simulator_fails_launch(launch):
    child = launch("robots:=2", "processes:=1", "lockstep:=true")
    child.wait_for_output("episode 0: ")
    child.member("sim_bridge").suspend()
    assert child.wait() != 0
    assert "node sim_bridge has made no progress for 20 s" in child.output
    wait_until(lambda: not child.family())


def test_suspended_node_does_not_outlive_killed_launch(launch):
    child = launch("robots:=2")
    child.wait_for_output("rover0.policy_node")
    child.member("__ns:=/rover0").suspend()
    child.signal(signal.SIGKILL)
    wait_until(lambda: not child.family())
