"""A time limit on onnxruntime calls, enforced by one monitor thread in each process.

The limit counts the CPU time of the calling thread, which runs the whole graph. Suspending the
process or loading the machine therefore never triggers it.
"""

import os
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import onnxruntime

type Tensors = Mapping[str, Any]  # NumPy arrays, by their name in the graph

TIMEOUT = 5.0  # CPU s for each call
TIMEOUT_PER_ROW = 1e-4  # additional CPU s for each entity row of the batch
POLL_INTERVAL = 0.25  # s


class _Monitor:
    """Sets `terminate` on the RunOptions of each call in `calls` that exceeds its timeout."""

    def __init__(self) -> None:
        self.calls: dict[Any, tuple[int, float]] = {}  # CPU clock id and timeout, by RunOptions
        self.thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._stop = threading.Event()

    def start(self) -> None:
        with self._lock:
            if not self.thread:
                self._stop.clear()
                self.thread = threading.Thread(target=self._poll, name="inference", daemon=True)
                self.thread.start()

    def prepare_fork(self) -> None:
        """Join the thread, so that it holds no lock in the child. The next call restarts it."""
        self._lock.acquire()
        thread, self.thread = self.thread, None
        if thread:
            self._stop.set()
            thread.join()

    def resume_in_parent(self) -> None:
        self._lock.release()
        if self.calls:
            self.start()

    def resume_in_child(self) -> None:
        self.calls.clear()
        self._lock.release()

    def _poll(self) -> None:
        start_times: dict[Any, float] = {}  # at the first poll, so that a call reads no clock
        while not self._stop.wait(POLL_INTERVAL):
            previous, start_times = start_times, {}
            for options, (clock_id, timeout) in self.calls.copy().items():
                with suppress(OSError):  # the calling thread has exited since the copy
                    now = time.clock_gettime(clock_id)
                    start_times[options] = previous.get(options, now)
                    if now - start_times[options] > timeout:
                        options.terminate = True


_monitor = _Monitor()
os.register_at_fork(
    before=_monitor.prepare_fork,
    after_in_parent=_monitor.resume_in_parent,
    after_in_child=_monitor.resume_in_child,
)


def run_with_timeout(session: Any, outputs: Sequence[str], inputs: Tensors) -> list[Any]:
    """Return `session.run(outputs, inputs)`. Raises TimeoutError, or any onnxruntime error."""
    options = onnxruntime.RunOptions()
    timeout = TIMEOUT + TIMEOUT_PER_ROW * inputs["mask"].size
    _monitor.calls[options] = time.pthread_getcpuclockid(threading.get_ident()), timeout
    try:
        if not _monitor.thread:
            _monitor.start()
        return session.run(outputs, inputs, options)
    except Exception:  # onnxruntime's errors share no base class
        if options.terminate:
            raise TimeoutError(f"inference timed out after {timeout:.2g} s of CPU time") from None
        raise
    finally:
        _monitor.calls.pop(options, None)
