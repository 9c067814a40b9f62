"""Running jobs on a Ray cluster that the user has started. Nothing here starts one."""

import itertools
import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from marl_core.errors import InputError
from marl_core.version import compute_code_version
from trainer.experiments.job_transfer import pack_files, run_remote_job, unpack_files
from trainer.experiments.work import Failure, Outcome, Pool, Work, WorkerLost, host_and_port

GPU_SHARE = 0.25  # of one GPU, for a job on "cuda": the networks are small
MOST_SUBMITTED = 1024  # the cluster queues those that it has no room for
CONNECT_SECONDS, CHECK_SECONDS, CANCEL_SECONDS, SNAPSHOT_SECONDS = 5.0, 120.0, 20.0, 10.0


class RayWorkers:
    """Each job is a task with one CPU and a fresh process. `run_jobs` does the retrying."""

    def __init__(self, address: str, pool: Pool) -> None:
        self.capacity = pool.workers or MOST_SUBMITTED
        self._running: dict[Any, tuple[str, Path, int]] = {}  # name, directory and attempt ID
        self._attempt_ids = itertools.count()
        needs = {"CPU": 1.0} | ({"GPU": GPU_SHARE} if pool.device == "cuda" else {})
        _connect(address)
        try:
            _check_nodes(address, needs)
        except BaseException:
            ray.shutdown()
            raise
        asked = {"num_cpus": needs["CPU"], "num_gpus": needs.get("GPU", 0)}
        self._task = ray.remote(**asked, max_calls=1, max_retries=0)(run_remote_job)
        self._snapshot_store = _create_snapshot_store()
        self._snapshot_request: Any = None

    def __len__(self) -> int:
        return len(self._running)

    def start(self, name: str, work: Work, folder: Path) -> None:
        store, attempt_id = self._snapshot_store, next(self._attempt_ids)

        def send_snapshot(files: dict[str, bytes]) -> None:
            with suppress(RayError):  # the next snapshot replaces a lost one
                ray.get(store.put.remote(attempt_id, files))

        task = self._task.options(name=name).remote(
            compute_code_version(),
            cloudpickle.dumps(work),
            pack_files(folder),
            str(folder),
            send_snapshot,
        )
        self._running[task] = name, folder, attempt_id

    def ended(self, timeout: float) -> Iterator[tuple[str, Outcome]]:
        self._save_snapshots(timeout=0)
        for task in ray.wait(list(self._running), timeout=timeout)[0]:
            name, folder, _ = self._running[task]
            try:
                outcome, files = ray.get(task)
            except RayTaskError as error:
                outcome = Failure(f"its worker could not run it: {error.cause!r}")
            except RayError as error:  # the process or its node died
                outcome = WorkerLost(f"its worker was lost ({type(error).__name__})")
                for _ in range(2):  # a pending request may predate the last snapshot
                    self._save_snapshots(SNAPSHOT_SECONDS)
            else:
                unpack_files(files, folder)
            finally:
                del self._running[task]
            yield name, outcome

    def _save_snapshots(self, timeout: float) -> None:
        """Write the running jobs' newest files here, so that a lost worker's job can resume."""
        if self._snapshot_request is None:
            self._snapshot_request = self._snapshot_store.take_all.remote()
        for request in ray.wait([self._snapshot_request], timeout=timeout)[0]:
            self._snapshot_request = None
            with suppress(RayError):
                snapshots = ray.get(request)
                for _, directory, attempt_id in self._running.values():
                    if attempt_id in snapshots:
                        unpack_files(snapshots[attempt_id], directory)

    def close(self) -> None:
        """A cancelled training saves a checkpoint, which comes back if it is quick about it."""
        try:
            for task in reversed(self._running):  # or a queued job would take a freed place
                ray.cancel(task)
            deadline = time.monotonic() + CANCEL_SECONDS
            while self._running and time.monotonic() < deadline:
                list(self.ended(timeout=0.1))
        finally:
            ray.shutdown()  # Ray kills the tasks of a driver that has left


def _create_snapshot_store() -> Any:
    """Return an actor that holds each attempt's newest files until the driver takes them."""

    class SnapshotStore:  # nested, so that it is pickled by value and its process imports no torch
        def __init__(self) -> None:
            self._snapshots: dict[int, dict[str, bytes]] = {}

        def put(self, attempt_id: int, files: dict[str, bytes]) -> None:
            self._snapshots[attempt_id] = files

        def take_all(self) -> dict[int, dict[str, bytes]]:
            snapshots, self._snapshots = self._snapshots, {}
            return snapshots

    return ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(SnapshotStore).remote()


def _connect(address: str) -> None:
    try:  # Ray itself would keep trying for many minutes
        socket.create_connection(host_and_port(address), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"--ray {address}: no cluster answers there ({error})") from None
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_gcs_server_port_wait_time_s", "1")  # tries, where it is not Ray
    try:
        ray.init(address, logging_level=logging.ERROR)
    except Exception as error:
        ray.shutdown()
        raise InputError(f"--ray {address}: cannot join the cluster: {error}") from None


def _check_nodes(address: str, needs: dict[str, float]) -> None:
    """Refuse a cluster that has no node for the jobs, or one that would run other code."""

    def installed() -> str:  # nested, so that it travels as code to a node that lacks ours
        try:
            from marl_core.version import compute_code_version
        except ImportError:
            return "no marl-fleet, or an older version"
        return f"marl-fleet {compute_code_version()}"

    probe, answers = ray.remote(num_cpus=0, max_retries=0)(installed), {}
    for node in ray.nodes():
        if node["Alive"] and all(node["Resources"].get(k, 0) >= v for k, v in needs.items()):
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            answers[probe.options(scheduling_strategy=there).remote()] = node["NodeManagerAddress"]
    if not answers:
        raise InputError(f"--ray {address}: the cluster has no node with a {' and a '.join(needs)}")
    # A node that is silent or dies now is left to the same check in each job.
    for answer in ray.wait(list(answers), num_returns=len(answers), timeout=CHECK_SECONDS)[0]:
        try:
            found = ray.get(answer)
        except RayError:
            continue
        if found != installed():
            raise InputError(
                f"--ray {address}: node {answers[answer]} has {found}. "
                f"Install {installed()} on every node, as it is here"
            )
