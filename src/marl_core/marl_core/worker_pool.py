"""Forked worker processes, which inherit their parent's imports and never outlive it."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from marl_core.signals import SIGNALS, exit_with_parent

GRACE_SECONDS = 60.0  # between SIGTERM and SIGKILL, in which a worker can save a checkpoint


class WorkerExit(NamedTuple):
    """A worker's last message. A negative `status` is a signal number."""

    status: int | None


class WorkerPool[Result]:
    """Each worker runs one generator, and sends each value that it yields to the parent."""

    def __init__(self) -> None:
        self._workers: dict[Any, tuple[str, BaseProcess]] = {}  # by the parent's end of its pipe

    def __len__(self) -> int:
        """Return the number of workers whose `WorkerExit` has not been received."""
        return len(self._workers)

    def start(self, name: str, generate: Callable[[], Iterable[Result]]) -> None:
        context = multiprocessing.get_context("fork")
        reader, writer = context.Pipe(duplex=False)
        process = context.Process(target=_run_worker, args=(generate, writer, os.getpid()))
        with writer:
            process.start()
        self._workers[reader] = name, process

    def receive(self, timeout: float) -> Iterator[tuple[str, Result | WorkerExit]]:
        """Yield one message from each worker that has any within `timeout` seconds."""
        reader: Any
        for reader in wait(list(self._workers), timeout):
            name, process = self._workers[reader]
            try:
                message = reader.recv()
            except (EOFError, OSError):  # OSError: it was killed in the middle of a message
                process.join()
                reader.close()
                del self._workers[reader]
                message = WorkerExit(process.exitcode)
            yield name, message

    def close(self) -> None:
        """Send SIGTERM to the remaining workers, and SIGKILL after GRACE_SECONDS."""
        deadline = time.monotonic() + GRACE_SECONDS
        # Repeatedly, because a process that has just forked still has the parent's handlers.
        while running := [process for _, process in self._workers.values() if process.is_alive()]:
            for process in running:
                (process.terminate if time.monotonic() < deadline else process.kill)()
            running[0].join(1.0)
        while self._workers:
            self._workers.popitem()[0].close()


def _run_worker(generate: Callable[[], Iterable[Any]], writer: Connection, parent_id: int) -> None:
    for number in SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    exit_with_parent(parent_id)
    for result in generate():
        writer.send(result)
