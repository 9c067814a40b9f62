"""A robot's side of a swap. A thread validates and stores a file while the old policy runs."""

import copy
import hashlib
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from marl_core.control.pipeline import AgentPipeline
from marl_core.control.policy_file import Policy
from marl_core.errors import InputError
from marl_core.fleet.control import BUSY, CHECKING, DONE, LEASE_SECONDS, READY, SwapProposal
from marl_policy_node.inputs.observation_builder import count_observed_roles
from marl_policy_node.policy_runner import PolicyRunner, load_shared_policy
from marl_policy_node.policy_store import PolicyStore, Version
from marl_policy_node.settings import NodeSettings

MAX_ANSWERS = 8
STAGGER_SECONDS = 0.05  # between robots' validations, so that a machine loads one file at a time


@dataclass
class _PendingSwap:
    proposal: SwapProposal
    future: "Future[Policy]"
    last_request_time: float
    committed: bool = False


class Swapper:
    """A proposal is validated, waits for its commit, and is stored before its policy runs.

    `wake` is called from the worker thread when `apply_result` has a result to apply.
    """

    def __init__(
        self,
        settings: NodeSettings,
        runner: PolicyRunner,
        store: PolicyStore,
        wake: Callable[[], None],
    ) -> None:
        self.answers: dict[str, str] = {}
        self.has_timed_out = False  # the last proposal, which the other robots may have committed
        self._runner, self._store, self._wake = runner, store, wake
        self._worker = ThreadPoolExecutor(1)
        self._swap: _PendingSwap | None = None
        if initial := runner.policy:
            version, override = Version(initial.name, initial.sha256), not settings.restore_policy
            store.restore(version, initial.content, settings.policy_group, override)
            if (last := store.versions[-1]).sha256 != initial.sha256:
                runner.set_policy(
                    runner.validate_policy(Policy(store.read_content(last), last.name))
                )

    def set_answer(self, key: str, text: str) -> None:
        older = [(k, v) for k, v in self.answers.items() if k != key]
        self.answers = dict([*older, (key, text)][-MAX_ANSWERS:])

    def handle_proposal(self, proposal: SwapProposal, content: bytes) -> None:
        if proposal.id in self.answers:
            return
        if self._swap:
            self.set_answer(proposal.id, BUSY)
            return
        self.set_answer(proposal.id, CHECKING)
        self.has_timed_out = False
        pipeline = self._runner.pipeline
        snapshot = copy.deepcopy(pipeline) if pipeline.has_readings else None
        future = self._submit_task(self._validate_proposal, proposal, content, snapshot)
        self._swap = _PendingSwap(proposal, future, time.monotonic())

    def handle_request(self, key: str, verb: str) -> None:
        swap = self._swap
        if not swap or swap.proposal.id != key:
            if verb == "abort" and key not in self.answers:  # it arrived before its proposal
                self.set_answer(key, "aborted")
            return
        swap.last_request_time = time.monotonic()
        if verb == "abort" and not swap.committed:
            self._finish_swap("aborted")
        elif verb == "commit" and self.answers.get(key) == READY and not swap.committed:
            swap.future = self._submit_task(
                self._commit_proposal, swap.proposal, swap.future.result()
            )
            swap.committed = True

    def apply_result(self) -> bool:
        """Apply the worker thread's result. Returns True if the policy changed."""
        if not (swap := self._swap):
            return False
        if not swap.committed and time.monotonic() - swap.last_request_time > LEASE_SECONDS:
            self._finish_swap("the proposal timed out: no request from its sender")
            self.has_timed_out = True
        elif swap.future.done():
            try:
                policy = swap.future.result()
            except Exception as error:  # the old policy keeps running after any validation error
                self._finish_swap(str(error))
                return False
            if swap.committed:
                self._runner.set_policy(policy)
                self._finish_swap(DONE)
                return True
            self.answers[swap.proposal.id] = READY
        return False

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        self._store.close()

    def _finish_swap(self, answer: str) -> None:
        assert self._swap
        self.set_answer(self._swap.proposal.id, answer)
        self._swap = None

    def _submit_task(self, function: Callable[..., Policy], *arguments: object) -> "Future[Policy]":
        future = self._worker.submit(function, *arguments)
        future.add_done_callback(lambda _: self._wake())
        return future

    def _validate_proposal(
        self, proposal: SwapProposal, content: bytes, snapshot: AgentPipeline | None
    ) -> Policy:
        store, name = self._store, proposal.name
        time.sleep(
            STAGGER_SECONDS * sum(robot < self._runner.member.name for robot in proposal.robots)
        )
        if proposal.sha256 is None:
            if not store.generation:
                raise InputError("it has no earlier policy to roll back to")
            if store.versions[-1].sha256 != proposal.robots[self._runner.member.name]:
                raise InputError("its policy has changed since the rollback was requested")
            content, name = store.read_content(store.versions[-2]), store.versions[-2].name
        elif hashlib.sha256(content).hexdigest() != proposal.sha256:
            raise InputError("the received file does not match its SHA-256")
        policy = self._runner.validate_policy(load_shared_policy(content, name))
        inputs = None
        if snapshot:
            inputs = snapshot.build_inputs(policy, np.ones((1, 1), dtype=bool)).select_robot(0)
            policy.require_room(count_observed_roles(snapshot))
            used = set(snapshot.entities.role_names).intersection(
                (self._runner.policy or policy).info.roles
            )
            if missing := used - set(policy.info.roles):
                raise InputError(f"policy {name}: its roles lack {min(missing)!r}, which is in use")
        policy.check_latency(inputs)
        if proposal.sha256:
            store.stage(Version(name, policy.sha256), content)
        return policy

    def _commit_proposal(self, proposal: SwapProposal, policy: Policy) -> Policy:
        if proposal.sha256:
            self._store.push(
                Version(policy.name, policy.sha256, proposal.generation, proposal.assignment)
            )
        else:
            self._store.pop(proposal.assignment)
        return policy
