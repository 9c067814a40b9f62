"""Scoring a job on any backend."""

import mmap
import os
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from marl_bringup.fleet import SwappedResult, run_fleet
from marl_bringup.job import Job
from marl_bringup.plan import OutputOptions
from marl_bringup.report import Result
from marl_core.arrays import Floats
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.dynamics.physics import Physics
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.controllers import create_team_controller
from marl_core.env.episode_metrics import Scores
from marl_core.env.scoring import get_batch_size, score_episodes, split_episodes
from marl_core.env.statistics import summarise_scores
from marl_core.errors import InputError, RunError
from marl_core.fleet.domains import claim_free_domain
from marl_core.signals import Interrupted, StopRequest
from marl_core.worker_pool import WorkerExit, WorkerPool

MIN_COMPILED_STEPS = 20_000  # robots times ticks; a smaller job ends before Numba has loaded
STALL_SECONDS, STALL_SECONDS_PER_ROBOT = 60.0, 0.1  # for one tick, or for a worker's start-up
POLL_SECONDS = 0.1


class BatchResult(NamedTuple):
    episodes: range
    scores: Scores
    start_time: float
    end_time: float


class _Heartbeats:
    """One flag for each worker, in shared memory. A worker sets its flag at each tick."""

    def __init__(self, worker_count: int) -> None:
        self._flags = mmap.mmap(-1, worker_count)
        self._silences = dict.fromkeys(range(worker_count), 0.0)
        self._poll_time = time.monotonic()

    def send(self, index: int) -> None:
        self._flags[index] = 1

    def remove_worker(self, index: int) -> None:
        del self._silences[index]

    def poll_silence(self) -> float:
        """Return the longest silence in seconds, excluding time that this process was suspended."""
        previous_time, self._poll_time = self._poll_time, time.monotonic()
        elapsed = min(self._poll_time - previous_time, 10 * POLL_SECONDS)
        for index, silence in self._silences.items():
            if self._flags[index]:
                self._flags[index], self._silences[index] = 0, 0.0
            else:
                self._silences[index] = silence + elapsed
        return max(self._silences.values(), default=0.0)


def evaluate(
    job: Job, backend: str, record: Path | None = None, processes: int | None = None
) -> Result:
    """`fast` and `pybullet` divide the episodes among all cores; `ros` is a fleet in lockstep."""
    if backend == "ros":
        outputs = OutputOptions(record=record)
        result = run_fleet(job, True, claim_free_domain, outputs, processes=processes)
        if isinstance(result, SwappedResult):
            raise RunError("a policy was swapped during the evaluation, so its scores are invalid")
        return result
    if backend == "fast":  # the workers inherit the loaded kernels, outside their timing
        env = BatchedEnv(job.scenario, _create_physics(job, backend), Draws(0, np.arange(1)))
        env.observe(["x"])
        env.step(np.zeros_like(env.state.robots.position))
    results = sorted(_run_workers(job, backend), key=lambda result: result.episodes.start)
    _, scores, start_times, end_times = zip(*results, strict=True)
    seconds = max(end_times) - min(start_times)
    return Result(summarise_scores(scores), job.episodes * job.scenario.ticks / seconds)


def _run_workers(job: Job, backend: str) -> list[BatchResult]:
    batches = split_episodes(range(job.episodes), get_batch_size(job.scenario, backend))
    worker_count = min(len(os.sched_getaffinity(0)), len(batches))
    pool: WorkerPool[BatchResult | Exception] = WorkerPool()
    results: list[BatchResult] = []
    heartbeats = _Heartbeats(worker_count)
    timeout = STALL_SECONDS + STALL_SECONDS_PER_ROBOT * len(job.scenario.robots)
    with StopRequest() as stop, closing(pool):
        for index in range(worker_count):
            own_batches, on_tick = batches[index::worker_count], partial(heartbeats.send, index)
            pool.start(str(index), partial(_run_batches, job, backend, own_batches, on_tick))
        with tqdm(total=job.episodes, unit="episode", leave=False, disable=None) as bar:
            while len(results) < len(batches):
                messages = list(pool.receive(POLL_SECONDS))
                if stop:
                    count = sum(len(result.episodes) for result in results)
                    raise Interrupted(stop, f"stopped after {count} episodes")
                for name, message in messages:
                    if isinstance(message, BatchResult):
                        results.append(message)
                        bar.update(len(message.episodes))
                    elif not isinstance(message, WorkerExit):
                        raise message
                    elif message.status:
                        raise RunError(
                            f"evaluation worker exited unexpectedly (backend={backend}, "
                            f"status={message.status}); possibly out of memory"
                        )
                    else:
                        heartbeats.remove_worker(int(name))
                if heartbeats.poll_silence() > timeout:
                    policies = ", ".join(dict.fromkeys(job.policies.values()))
                    raise RunError(
                        f"{backend} evaluation worker completed no tick for {timeout:.0f} s: "
                        f"task {job.scenario.task_name} or policy {policies} hangs"
                    )
    return results


def _run_batches(
    job: Job, backend: str, batches: Sequence[range], on_tick: Callable[[], None]
) -> Iterator[BatchResult | Exception]:
    def compute_action(env: BatchedEnv) -> Floats:
        on_tick()
        return controller(env)

    try:
        controller = create_team_controller(job.scenario, job.policies, backend == "pybullet")
        physics = _create_physics(job, backend)
        for episodes in batches:
            start_time = time.monotonic()
            scores = score_episodes(job.scenario, physics, compute_action, episodes, seed=job.seed)
            yield BatchResult(episodes, scores, start_time, time.monotonic())
    except Exception as error:  # the parent raises it
        if not isinstance(error, InputError | RunError):
            error.add_note(f"In the worker:\n{traceback.format_exc()}")
        yield error


def _create_physics(job: Job, backend: str) -> Physics:
    if backend == "pybullet":
        from sim_bridge.world import BulletPhysics

        return BulletPhysics(job.scenario)
    step_count = job.episodes * job.scenario.ticks * len(job.scenario.robots)
    return FastPhysics(job.scenario, compiled=step_count >= MIN_COMPILED_STEPS)
