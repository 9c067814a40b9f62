"""`marl swap`, `status`, `arm` and `stop`, on real nodes."""

import hashlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_msgs.msg import String

from marl_core.fleet.control import STATUS_TOPIC
from robot_base import Base
from ros_harness import wait_until

ROLES = {"roles": ["agent", "scout", "landmark"]}


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def run(operator):
    return operator()


@pytest.fixture
def first(probe_policy):
    return probe_policy("first.onnx", acts_for=["agent", "scout"], **ROLES)


@pytest.fixture
def start(start_node, first, tmp_path):
    def node(name, **given):
        keys = {"policy": first, "body": "uav", "armed": True, "range": 0.1}
        return start_node("marl_policy_node", f"/{name}", state_dir=tmp_path / name, **keys | given)

    return node


def run_spinning(peer, run, *words, **options):
    """Run `marl` while `peer` keeps publishing odometry."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(run, *words, **options)
        peer.until(future.done)
    return future.result()


def await_fleet(run, *names):
    wanted = {name: sorted(set(names) - {name}) for name in names}
    wait_until(lambda: run.survey("peers") == wanted)


def test_a_swap_reaches_the_files_roles_survives_a_restart_and_rolls_back(
    peer, run, start, probe_policy, first
):
    nodes = {"a": start("a"), "b": start("b"), "c": start("c", role="scout")}
    a, b, c = (Base(peer, name, x=float(x)) for x, name in enumerate(nodes, 1))
    await_fleet(run, *nodes)
    second = probe_policy("second.onnx", bias=(0.25, 0), **ROLES)
    large = probe_policy("large.onnx", bias=(0.75, 0), padding=os.urandom(2**21).hex(), **ROLES)
    assert "a, b: now on second.onnx" in run("swap", second)
    assert "b: now on large.onnx" in run("swap", large, "--robot", "b")
    hashes = {"a": digest(second), "b": digest(large), "c": digest(first)}
    assert run.survey("policy") == hashes
    second.unlink(), large.unlink()

    nodes["b"].signal(signal.SIGKILL)
    nodes["b"].wait()
    start("b")
    for base, speed in (a, 0.25), (b, 0.75), (c, 0.5):
        base.expect(speed)
    assert run("swap", "--rollback").split() == [
        "b:",
        "now",
        "on",
        "second.onnx",
        f"({hashes['a'][:12]})",
    ]
    run("swap", first, "--robot", "b", "--robot", "c")  # c has it already
    assert run("swap", "--rollback").split()[0] == "b:"
    assert "a, b: now on" in run("swap", "--rollback")
    a.expect(0.5), b.expect(0.5)
    assert "no robot has an earlier policy" in run("swap", "--rollback", status=2)


def test_one_refusal_or_absence_leaves_the_fleet_as_it_was(run, start, probe_policy, first):
    nodes = {"a0": start("a0", peers=["a0", "a1", "a2"])}
    wait_until(lambda: "a1, a2: no answer" in run("swap", first, status=1))
    nodes |= {"a1": start("a1"), "a2": start("a2")}
    await_fleet(run, *nodes)
    small, good = probe_policy("small.onnx", capacity={"agent": 2}), probe_policy(bias=(0, 1))
    output = run("swap", small, status=2)
    assert "no robot has changed" in output and "a2: policy small.onnx: it was built for" in output
    assert "Did you mean 'a0'" in run("swap", good, "--robot", "aa0", "--robot", "a1", status=2)
    assert run.survey("policy") == dict.fromkeys(nodes, digest(first))

    nodes["a0"].signal(signal.SIGTERM)  # it takes its leave, and is not missed
    assert nodes["a0"].wait() == 0
    output = run("swap", good, status=1, midway=lambda: nodes["a1"].signal(signal.SIGKILL))
    assert "a1: no answer since it was told to switch" in output and "a2: now on" in output
    assert run.survey("policy") == {"a1": None, "a2": digest(good)}
    assert "a1: no answer. To go on" in run("swap", first, status=1)
    start("a1")
    await_fleet(run, "a1", "a2")
    assert run.survey("policy") == {"a1": digest(first), "a2": digest(good)}
    run("swap", good)
    assert "a1, a2: now on" in run("swap", "--rollback")
    assert "a1" not in run("swap", good, "--skip", "a1")


def test_stop_applies_to_late_joiners_and_survives_restart(peer, run, start):
    node, a, late = start("a"), Base(peer, "a", x=1.0), Base(peer, "late", x=2.0)
    a.expect(0.5)
    assert "a: stopped" in run("stop")
    a.expect(0.0)
    node.signal(signal.SIGKILL)
    node.wait()
    start("a"), start("late")
    for base in (a, late):
        base.expect(0.0)
    assert "a, late: an emergency stop holds" in run("arm", status=1)
    assert "emergency stop" in run("status")
    assert "a, late: released" in run("stop", "--release")
    assert "late: armed" in run("arm", "--robot", "late")
    late.expect(0.5)
    assert all(command.twist.linear.x == 0 for command in a.commands)
    run("arm", "--off")
    peer.until(lambda: late.last() == (0, 0, 0))


@pytest.mark.parametrize("released", [False, True])
def test_stop_holds_for_a_node_that_was_suspended(peer, run, start, released):
    statuses, base = peer.record(String, STATUS_TOPIC), Base(peer, "a", x=1.0)
    node, _ = start("a", peers=["b"]), start("b", peers=["a"])
    peer.until(lambda: {json.loads(status.data)["name"] for status in statuses} == {"a", "b"})
    base.expect(0.5)
    node.signal(signal.SIGSTOP)
    for options in [(), ("--release",)][: 1 + released]:
        assert "a: did not confirm" in run_spinning(peer, run, "stop", *options, status=1)
    base.commands.clear()
    node.signal(signal.SIGCONT)
    expected = "set and released while it was unreachable" if released else "emergency stop: not"
    peer.until(lambda: expected in node.output)
    peer.listen(1.0)
    # The signal may have arrived between a command's last check and its publication.
    assert base.commands and not any(command.twist.linear.x for command in base.commands[1:])


def test_duplicate_nodes_disarm_and_every_command_names_them(peer, run, start, start_node, first):
    original, base = start("a"), Base(peer, "a", x=1.0)
    base.expect(0.5)
    duplicate = start_node("marl_policy_node", "/a", policy=first, body="uav", armed=True)
    peer.until(lambda: all("disarmed because" in each.output for each in (original, duplicate)))
    peer.listen(0.5)
    base.commands.clear()
    for words in (["status"], ["arm"], ["arm", "--off"], ["swap", first]):
        output = run(*words, status=1)
        assert "more than one policy node runs for a" in output
        assert all(f"pid {each.process.pid}" in output for each in (original, duplicate))
    peer.listen(0.5)
    assert not any(command.twist.linear.x for command in base.commands)
    duplicate.signal(signal.SIGTERM)
    assert duplicate.wait() == 0
    wait_until(lambda: "a: armed" in run("arm", status=None))
    base.expect(0.5)


def test_late_joiner_with_the_old_policy_is_named_and_does_not_arm(peer, run, start, probe_policy):
    start("a", planned_peers=["a", "late"]).wait_for_output("discovery")
    second = probe_policy("second.onnx", bias=(0.25, 0), **ROLES)
    assert "late: unchanged, as its node is not running" in run("swap", second)
    late, base = start("late", peers=["a"]), Base(peer, "late", x=1.0)
    peer.until(lambda: "disarmed because its policy differs from that of a" in late.output)
    for verb in ("status", "arm"):
        output = run(verb, status=1)
        assert "run different policies" in output and "a: second.onnx" in output
    peer.listen(0.3)
    assert not any(command.twist.linear.x for command in base.commands)
    assert "different" not in run("swap", second)
    run("arm")
    base.expect(0.25)
    run("swap", "--rollback", "--robot", "late")
    run("arm")
    base.expect(0.5)


def test_node_that_missed_a_commit_does_not_drive_on_the_old_policy(peer, run, start, probe_policy):
    node, _, base = start("a", peers=["b"]), start("b", peers=["a"]), Base(peer, "a", x=1.0)
    base.expect(0.5)
    second = probe_policy("second.onnx", bias=(0.25, 0), **ROLES)
    output = run("swap", second, status=1, midway=lambda: node.signal(signal.SIGSTOP))
    assert "b: now on second.onnx" in output
    node.signal(signal.SIGCONT)
    # A commit that was queued during the suspension may still be applied.
    peer.until(lambda: "its policy differs from that of b" in node.output or base.last()[0] == 0.25)


def test_hung_node_is_reported_as_not_answering(peer, run, start, tmp_path):
    hung = start("a")
    start("b")
    await_fleet(run, "a", "b")
    os.mkfifo(tmp_path / "stuck")
    client = peer.node.create_client(SetParameters, "/a/policy_node/set_parameters")
    peer.until(client.service_is_ready)
    stuck = Parameter("policy", value=str(tmp_path / "stuck")).to_parameter_msg()
    client.call_async(SetParameters.Request(parameters=[stuck]))
    wait_until(lambda: run.survey("state").get("a", "") is None)
    hung.signal(signal.SIGKILL)


def test_simulated_fleet_runs_commands_through_its_daemon(
    marl, operator, scenario_file, first, tmp_path
):
    child = marl("sim", scenario_file(episode_seconds=3600), "--fault", "uav0:noise=0.01")
    child.wait_for_output("running")
    (tmp_path / "direct").mkdir()
    (tmp_path / "direct/rclpy.py").write_text("raise SystemExit('it did not use the daemon')")
    run = operator(PYTHONPATH=f"{tmp_path / 'direct'}:{os.environ.get('PYTHONPATH', '')}")
    wait_until(lambda: len(run.survey("state")) == 2)
    assert "rover0, uav0: now on first.onnx" in run("swap", first)
    assert "not a whole ONNX file" in run("swap", scenario_file(), status=2)
    assert "rover0, uav0: stopped" in run("stop")
    assert "an emergency stop holds" in run("arm", status=1)
    header, rover, uav, *_ = (line.split() for line in run("status").splitlines())
    assert header[:5] == ["robot", "role", "policy", "state", "neighbours"]
    assert (rover[0], rover[-1], uav[0], uav[-1]) == ("rover0", "none", "uav0", "noise=0.01")
