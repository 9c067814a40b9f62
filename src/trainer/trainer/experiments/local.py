"""Running jobs on this machine, each in a process of its own."""

import os
from collections.abc import Iterator
from pathlib import Path

from marl_core.worker_pool import WorkerExit, WorkerPool
from trainer.experiments.work import Outcome, Pool, Work, WorkerLost, attempt


class LocalWorkers:
    """The processes are forked, so that no job imports torch again."""

    def __init__(self, pool: Pool) -> None:
        self.capacity = pool.workers or len(os.sched_getaffinity(0))
        self._workers: WorkerPool[Outcome] = WorkerPool()
        self._outcomes: dict[str, Outcome] = {}  # of jobs whose process has not exited yet

    def __len__(self) -> int:
        return len(self._workers)

    def start(self, name: str, work: Work, directory: Path) -> None:
        self._workers.start(name, lambda: [attempt(work, directory, directory)])

    def ended(self, timeout: float) -> Iterator[tuple[str, Outcome]]:
        for name, message in self._workers.receive(timeout):
            if isinstance(message, WorkerExit):
                lost = WorkerLost(f"its worker ended with status {message.status}")
                yield name, self._outcomes.pop(name, lost)
            else:
                self._outcomes[name] = message

    def close(self) -> None:
        self._workers.close()
