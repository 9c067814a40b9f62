"""The heartbeat protocol and the policy conflict rule, on a simulated network."""

import random

import pytest

from marl_core.fleet.control import (
    EmergencyStopState,
    PolicyAssignment,
    RunningPolicy,
    find_policy_conflicts,
)
from marl_policy_node.fleet_monitor import ISOLATED, RECOVERING, FleetMonitor

STEP_SECONDS = 0.05
STOP = EmergencyStopState(stops=("stop",))


class Process:
    """A stalled process queues messages up to a limit, and a disconnected one loses them."""

    def __init__(self, network, name, continue_alone):
        self.name, self.departed, self.queue = name, set(), []
        self.monitor = FleetMonitor(
            {name}, self.departed, continue_alone, get_time=lambda: network.time
        )
        self.monitor.set_policy(name, RunningPolicy(role="agent", policy="a"))
        self.stop_state, self.disarm_reason = EmergencyStopState(), ""
        self.stalled = self.disconnected = False
        self.driving_times = []

    def run_once(self, now):
        for heartbeat in self.queue:
            self.monitor.receive(heartbeat)
            self.stop_state = self.stop_state.merged(heartbeat.stop_state)
        self.queue = []
        self.disarm_reason = self.monitor.update() or self.disarm_reason
        halted = self.monitor.get_problem() or self.monitor.is_starting
        if not (halted or self.disarm_reason or self.stop_state.stops):
            self.driving_times.append(now)
        return self.monitor.build_heartbeat(self.stop_state)


class Network:
    def __init__(self, names, continue_alone=False, loss=0.0, seed=0):
        self.time, self.loss, self.rng = 0.0, loss, random.Random(seed)
        self.processes = [Process(self, name, continue_alone) for name in names]
        self.run(6)
        assert all(process.driving_times for process in self.processes)

    def run(self, seconds):
        for _ in range(round(seconds / STEP_SECONDS)):
            self.time += STEP_SECONDS
            for sender in self.processes:
                heartbeat = None if sender.stalled else sender.run_once(self.time)
                for receiver in self.processes if heartbeat and not sender.disconnected else ():
                    is_lost = receiver.disconnected or self.rng.random() < self.loss
                    if not is_lost and len(receiver.queue) < 4:
                        receiver.queue.append(heartbeat)

    def interrupt(self, processes, kind, seconds):
        for process in processes:
            setattr(process, kind, True)
        self.run(seconds)
        for process in processes:
            setattr(process, kind, False)

    def is_driving(self, process):
        return process.driving_times[-1] == self.time


@pytest.mark.parametrize("kind", ["stalled", "disconnected"])
@pytest.mark.parametrize("seed", range(20))
def test_robot_never_drives_after_a_gap_that_hid_a_stop(kind, seed):
    rng = random.Random(seed)
    network = Network("abcd"[: rng.randint(2, 4)], loss=rng.choice([0, 0.2]), seed=seed)
    informed, *others = network.processes
    affected = rng.sample(others, rng.randint(1, len(others)))
    network.interrupt(affected, kind, rng.uniform(2, 20))
    informed.stop_state, gap_end = STOP, network.time
    for process in others:
        if process not in affected:
            process.stop_state = STOP
    network.run(10)
    for process in affected:
        assert process.driving_times[-1] < gap_end
        assert process.stop_state.stops == STOP.stops


@pytest.mark.parametrize("kind", ["stalled", "disconnected"])
@pytest.mark.parametrize("seconds", [0.6, 3, 60])
def test_robot_resumes_as_soon_as_its_peers_answer(kind, seconds):
    network = Network("abc")
    network.interrupt(network.processes[:1], kind, seconds)
    network.run(0.5)
    assert all(map(network.is_driving, network.processes))


@pytest.mark.parametrize("names", ["a", "abc"])
@pytest.mark.parametrize("seconds", [1, 5, 7])
def test_stall_of_every_node_waits_for_discovery_and_a_long_one_disarms(names, seconds):
    network = Network(names)
    network.interrupt(network.processes, "stalled", seconds)
    network.run(1.9)
    assert {process.monitor.get_problem() for process in network.processes} == {RECOVERING}
    network.run(3)
    for process in network.processes:
        assert network.is_driving(process) == (seconds < 6)
        assert ("may have missed `marl stop`" in process.disarm_reason) == (seconds > 6)


def test_disconnected_robot_halts_within_two_seconds_and_the_rest_drive():
    network = Network("abc")
    isolated, *others = network.processes
    cut_time = network.time
    network.interrupt([isolated], "disconnected", 30)
    assert 1 < isolated.driving_times[-1] - cut_time < 1.6
    assert isolated.monitor.get_problem() == ISOLATED
    assert all(map(network.is_driving, others))


def test_continue_alone_drives_through_a_cut_and_then_receives_the_stop():
    network = Network("ab", continue_alone=True)
    isolated, other = network.processes
    other.stop_state = STOP
    network.interrupt([isolated], "disconnected", 30)
    assert network.is_driving(isolated)
    network.run(0.4)
    assert not network.is_driving(isolated)


def test_clean_exit_of_the_last_peer_is_not_isolation():
    network = Network("ab")
    network.processes.pop()
    network.processes[0].departed.add("b")
    network.run(10)
    assert network.is_driving(network.processes[0])


def test_duplicates_are_found_until_one_exits():
    network = Network("aab")
    counts = [len(each.monitor.find_duplicates(each.name)) for each in network.processes]
    assert counts == [2, 2, 0]
    network.processes.pop(0)
    network.run(3.5)
    assert not network.processes[0].monitor.find_duplicates("a")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"source": "fleet"}, {}, True),
        ({"source": "fleet"}, {"source": "fleet"}, True),
        ({"group": "spread"}, {"group": "spread"}, True),
        ({"group": "spread"}, {"group": "other.onnx"}, False),
        ({}, {}, False),
        ({"source": "fleet"}, {"source": "individual"}, False),
        ({"source": "fleet", "skipped": ("b",)}, {}, False),
        ({"source": "fleet", "skipped": ("c",)}, {}, True),
    ],
)
def test_only_unrequested_policy_differences_within_a_role_conflict(first, second, expected):
    a = RunningPolicy(role="agent", policy="1", assignment=PolicyAssignment(**first))
    b = RunningPolicy(role="agent", policy="2", assignment=PolicyAssignment(**second))
    assert find_policy_conflicts("a", {"a": a, "b": b}) == ["b"] * expected
    assert find_policy_conflicts("b", {"a": a, "b": b}) == ["a"] * expected
    for update in ({"role": "scout"}, {"policy": "1"}):
        assert not find_policy_conflicts("a", {"a": a, "b": b.model_copy(update=update)})
