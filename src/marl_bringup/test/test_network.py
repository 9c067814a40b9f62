"""A fleet on several machines: network namespaces on one bridge, with real UDP between them."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from marl_core.fleet.loopback import OVERRIDE, RANGE
from ros_harness import wait_until

SUBNET = dict.fromkeys([RANGE, OVERRIDE], "SUBNET")
HOLD = "echo ready; exec sleep infinity"
SWITCH = f"ip link add name lab type bridge mcast_snooping 0; ip link set lab up; {HOLD}"
# DDS takes two machines with one id for one, and would then use shared memory.
MACHINE = """mount -t tmpfs own /dev/shm; printf '%032d\\n' $0 > /dev/shm/id
[ ! -e /etc/machine-id ] || mount --bind /dev/shm/id /etc/machine-id; ip link set lo up; """


class Lab:
    """Machine n has the address 192.0.2.n. Nothing leads out of the namespaces."""

    def __init__(self, spawn):
        self._spawn = spawn
        self._switch = self._hold("unshare", "--map-root-user", "--net", "sh", "-ec", SWITCH)

    def _hold(self, *command):
        """The words that run a command in the namespaces that `command` makes."""
        holder = self._spawn(*command)
        holder.wait_for_output("ready")
        return ["nsenter", "--preserve-credentials", "-U", "-n", "-t", str(holder.process.pid)]

    def _shell(self, place, script):
        subprocess.run([*place, "sh", "-ec", script], check=True, timeout=60)

    def machine(self, number, plugged=True):
        place = self._hold(
            *self._switch, "unshare", "-n", "-m", "sh", "-ec", MACHINE + HOLD, number
        )
        link = f"ip link add name port{number} type veth peer name wifi netns {place[-1]}"
        self._shell(self._switch, f"{link}; ip link set port{number} up")
        self._shell(place, f"ip address add 192.0.2.{number}/24 dev wifi; ip link set wifi up")
        self.plug(number, plugged)
        return [*place, "-m"]

    def plug(self, number, plugged):
        self._shell(
            self._switch, f"ip link set port{number} {'master lab' if plugged else 'nomaster'}"
        )


@pytest.fixture
def lab(spawn, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"] + ":/usr/sbin:/sbin")
    if not shutil.which("faketime"):
        pytest.skip("needs faketime, to set the machines' clocks apart")
    try:
        trial = ["unshare", "--map-root-user", "-n", "-m", "sh", "-ec"]
        trial += [f"{MACHINE} ip link add name left type veth peer name right", "1"]
        subprocess.run(trial, check=True, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"cannot make namespaces: {getattr(error, 'stderr', error)}")
    return Lab(spawn)


def test_a_fleet_over_udp_with_clocks_apart_a_late_joiner_and_a_cut(
    lab, spawn, toy_base, operator, probe_policy, tmp_path
):
    """r0 and r1 run their own nodes. r2's runs on the workstation, across the network."""
    policies = [probe_policy(f"{n}.onnx", bias=(n, 0)) for n in (100, 200)]
    robots = {f"r{n}": {"origin": [0, 3 * n, 0]} for n in range(3)}
    defaults = {"body": "rover", "speed": 0.1, "policy": policies[0].name}
    fleet = tmp_path / "lab.yaml"
    fleet.write_text(json.dumps({"format": 1, "arena": 99, "defaults": defaults, "robots": robots}))
    workstation, late = lab.machine(9), lab.machine(1, plugged=False)
    skewed = ["faketime", "-m", "-f"]
    places = {"r0": [*lab.machine(2), *skewed, "+7s"], "r1": [*late, *skewed, "-5s"]}
    places["r2"] = lab.machine(3)
    logs = {name: toy_base(name, *place, **SUBNET) for name, place in places.items()}
    for name, place in (places | {"r2": workstation}).items():
        words = "robot", fleet, "--robot", name, "--state-dir", tmp_path
        spawn(*place, sys.executable, "-m", "marl_bringup", *words, **SUBNET)
    run, visitor = operator(*workstation, **SUBNET), lab.machine(8)
    unasked = spawn(*visitor, sys.executable, "-m", "marl_bringup", "status")

    wait_until(lambda: run.survey("neighbors") == {"r0": 1, "r2": 1})
    assert "r0, r2: stopped" in run("stop")
    lab.plug(1, True)
    wait_until(lambda: run.survey("state") == dict.fromkeys(robots, "emergency stop"))
    wait_until(lambda: run.survey("neighbors") == dict.fromkeys(robots, 2))
    run("stop", "--release")
    run("arm")
    wait_until(lambda: all(log()[-1][0] > 0.05 for log in logs.values()))
    assert unasked.wait() == 1 and f"{OVERRIDE}=SUBNET" in unasked.output
    peers = "192.0.2.1;192.0.2.2;192.0.2.9"
    assert operator(*visitor, ROS_STATIC_PEERS=peers).survey("state").keys() == robots.keys()

    output = run("swap", policies[1], status=1, midway=lambda: lab.plug(1, False))
    assert "r0, r2: now on 200.onnx" in output and "r1: no answer" in output
    assert run.survey("policy_name") == {"r0": "200.onnx", "r1": None, "r2": "200.onnx"}
    wait_until(lambda: logs["r1"]()[-1][0] == 0)  # cut off from its whole fleet
    halted_count = len(logs["r1"]())
    assert "r1: did not confirm" in run("stop", status=1)
    lab.plug(1, True)
    wait_until(lambda: run.survey("state").get("r1") == "emergency stop")
    assert not any(row[0] for row in logs["r1"]()[halted_count:])
    assert run.survey("policy_name")["r1"] == str(policies[0])
    run("stop", "--release")
    assert "run different policies" in run("arm", status=1)
    assert "r0, r1, r2: now on 200.onnx" in run("swap", policies[1])
    run("arm")

    lab.plug(3, False)
    time.sleep(3)
    before = len(logs["r2"]())
    lab.plug(3, True)
    wait_until(lambda: len(logs["r2"]()) > before + 10 and logs["r2"]()[-1][0] > 0.05)
    assert not [row for row in logs["r2"]()[before:] if row[0] and row[1] > 2.5]
    assert abs(logs["r0"]()[-1][1]) < 2.5 and abs(logs["r1"]()[-1][1]) < 2.5
