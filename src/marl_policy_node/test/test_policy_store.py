"""A robot's side of swaps, without ROS."""

import hashlib
import json
import random
import time

import pytest

from marl_core.errors import InputError
from marl_core.fleet.control import BUSY, CHECKING, DONE, READY, PolicyAssignment, SwapProposal
from marl_policy_node.policy_runner import PolicyRunner
from marl_policy_node.policy_store import MAX_ROLLBACKS, PolicyStore, Version
from marl_policy_node.settings import NodeSettings
from marl_policy_node.swap import Swapper
from ros_harness import wait_until


class Robot:
    def __init__(self, policy, directory, **parameters):
        settings = NodeSettings(policy=str(policy), body="uav", **parameters)
        member, cache = settings.member("me", "/me/odom"), settings.create_cache()
        cache.add_member(member)
        self.runner = PolicyRunner(settings, member, cache)
        self.store = PolicyStore(directory and str(directory), settings.state_owner)
        self.swapper = Swapper(settings, self.runner, self.store, lambda: None)
        self.proposal_count = 0

    def propose(self, content, sha256=None):
        """No `content` rolls back."""
        self.proposal_count += 1
        sha256 = sha256 or (content and hashlib.sha256(content).hexdigest()) or None
        running = {"me": self.runner.policy.sha256}
        proposal = SwapProposal(
            id=str(self.proposal_count),
            robots=running,
            sha256=sha256,
            generation=self.proposal_count,
        )
        self.swapper.handle_proposal(proposal, content)
        return self.wait_for_new_answer(proposal.id, CHECKING)

    def wait_for_new_answer(self, key, answer):
        def has_changed():
            self.swapper.apply_result()
            return self.swapper.answers[key] != answer

        wait_until(has_changed, lambda: time.sleep(0.001))
        return self.swapper.answers[key]

    def swap(self, content):
        if (answer := self.propose(content)) != READY:
            return answer
        self.swapper.handle_request(str(self.proposal_count), "commit")
        return self.wait_for_new_answer(str(self.proposal_count), READY)

    def close(self):
        self.swapper.close()


@pytest.mark.parametrize("stored", [False, True])
def test_swaps_rollbacks_and_restarts_behave_as_a_bounded_stack(stored, probe_policy, tmp_path):
    files = [probe_policy(f"{number}.onnx", bias=(number, 0)) for number in range(7)]
    directory, rng = tmp_path / "state" if stored else None, random.Random(0)
    robot, stack = Robot(files[0], directory), [files[0].read_bytes()]
    for _ in range(200):
        if (draw := rng.random()) < 0.55:
            content = rng.choice(files).read_bytes()
            assert robot.swap(content) == DONE
            stack = (stack + [content] * (content != stack[-1]))[-MAX_ROLLBACKS - 1 :]
        elif draw < 0.9:
            assert (robot.swap(b"") == DONE) == (len(stack) > 1)
            stack = stack[:-1] or stack
        elif stored:
            assert robot.propose(rng.choice(files).read_bytes()) == READY  # and never committed
            robot.close()
            robot = Robot(files[0], directory)
        assert robot.runner.policy.content == stack[-1]
    assert not stored or len(list(directory.glob("*.onnx"))) <= MAX_ROLLBACKS + 2


def test_new_initial_policy_overrides_stored_policy_and_rolls_back(probe_policy, tmp_path):
    old, swapped, new = (probe_policy(f"{n}.onnx", bias=(n, 0)) for n in range(3))
    robot = Robot(old, tmp_path / "state")
    robot.swap(swapped.read_bytes())
    robot.close()
    robot = Robot(new, tmp_path / "state")
    assert robot.runner.policy.content == new.read_bytes()
    assert robot.swap(b"") == DONE and robot.runner.policy.content == swapped.read_bytes()
    robot.close()
    robot.store.get_path(robot.store.versions[-1]).write_bytes(b"")
    with pytest.raises(InputError, match="its content has changed"):
        Robot(new, tmp_path / "state")


def test_pending_proposal_is_exclusive_and_times_out(probe_policy, monkeypatch):
    robot, content = Robot(probe_policy(), None), probe_policy("b", bias=(0, 1)).read_bytes()
    assert robot.propose(content[:-1], hashlib.sha256(content).hexdigest()).endswith("its SHA-256")
    assert [robot.propose(content), robot.propose(content)] == [READY, BUSY]
    monkeypatch.setattr("marl_policy_node.swap.LEASE_SECONDS", 0)
    assert (
        robot.wait_for_new_answer("2", READY)
        == "the proposal timed out: no request from its sender"
    )
    robot.swapper.handle_request("2", "commit")
    assert not robot.swapper.apply_result() and robot.runner.policy.content != content


def test_format_1_directory_opens_whole_and_an_explicit_policy_overrides_it(probe_policy, tmp_path):
    files = [probe_policy(f"{n}.onnx", bias=(n, 0)) for n in range(2)]
    hashes = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
    (directory := tmp_path / "state").mkdir()
    for file, sha256 in zip(files, hashes, strict=True):
        (directory / f"{sha256}.onnx").write_bytes(file.read_bytes())
    versions = [["0.onnx", hashes[0], 1], ["1.onnx", hashes[1], 1]]
    stored = {"format": 1, "given": hashes[0], "versions": versions}
    (directory / "policies.json").write_text(json.dumps(stored))
    (directory / "stop.json").write_text('{"stops":["a"],"released":[]}')

    robot = Robot(files[0], directory, state_owner="/lab1/fleet.yaml")
    assert (robot.runner.policy.sha256, robot.store.assignment.source) == (hashes[1], "fleet")
    assert robot.store.load_stop_state().stops == ("a",)
    robot.close()
    robot = Robot(files[0], directory, restore_policy=False)
    assert (robot.runner.policy.sha256, robot.store.assignment.source) == (hashes[0], "startup")
    assert robot.swap(b"") == DONE and robot.runner.policy.sha256 == hashes[1]
    robot.close()
    with pytest.raises(InputError, match=r"belongs to fleet /lab1/fleet\.yaml"):
        Robot(files[0], directory, state_owner="/lab2/fleet.yaml")


def test_store_records_how_each_policy_was_assigned(tmp_path):
    individual, fleet = PolicyAssignment(source="individual"), PolicyAssignment(source="fleet")
    initial, swapped = Version("initial", "0" * 64), Version("swapped", "1" * 64, 1, individual)
    store = PolicyStore(str(tmp_path))
    store.restore(initial, b"", "spread", override=False)
    store.push(swapped)
    store.close()
    store = PolicyStore(str(tmp_path))
    store.restore(initial, b"", "spread", override=False)
    assert store.assignment == individual
    store.push(swapped._replace(assignment=fleet))
    assert (store.assignment, len(store.versions)) == (fleet, 2)
    for rollback, expected in (
        (fleet, PolicyAssignment(group="spread")),
        (
            PolicyAssignment(source="fleet", skipped=("c",)),
            PolicyAssignment(group="spread", skipped=("c",)),
        ),
        (individual, individual),
    ):
        store.push(swapped)
        store.pop(rollback)
        assert store.assignment == expected
    store.close()
