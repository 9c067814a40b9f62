"""Runs `marl` in a child process, as a user does, and measures it from outside."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from marl_core.errors import RunError
from marl_core.fleet.domains import claim_free_domain

POLL_SECONDS = 0.1
MAX_ERROR_LENGTH = 2000  # characters from the end of a failed command's output


def claim_bench_domain() -> AbstractContextManager[int]:
    """Reserve a ROS domain for `marl sim`, below those that `marl eval` selects."""
    return claim_free_domain(range(20, 40), purpose="bench")


class Command:
    """One `marl` process. Times are seconds since its start."""

    def __init__(
        self, process: subprocess.Popen[bytes], name: str, log: Path, result_file: Path
    ) -> None:
        self.process, self._name, self._log, self._result_file = process, name, log, result_file
        self._start_time = time.monotonic()
        self.peak_megabytes = 0.0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start_time

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    @property
    def output(self) -> str:
        """Its standard output and standard error so far."""
        return self._log.read_text(errors="replace")

    def measure_memory(self) -> dict[int, float]:
        """Return MB by process id, without mapped files. `peak_megabytes` includes them."""
        sizes, total = {}, 0.0
        with suppress(psutil.Error):
            parent = psutil.Process(self.process.pid)
            for process in (parent, *parent.children()):
                memory = process.memory_info()
                sizes[process.pid] = (memory.rss - memory.shared) / 1e6
                total += memory.rss / 1e6
        self.peak_megabytes = max(self.peak_megabytes, total)
        return sizes

    def wait_for_output(self, text: str) -> None:
        """Raises RunError if the process exits without printing `text`."""
        while self.running and text not in self.output:
            time.sleep(POLL_SECONDS)
        if text not in self.output:
            raise self._create_error(f"exited without printing {text!r}")

    def wait_until_ready(self) -> float:
        """Return the time at which every robot sends commands and receives the others."""
        self.wait_for_output("running:")
        return self.seconds

    def wait(self) -> float:
        """Return the time of its exit. Raises RunError if the exit status is not 0."""
        if self.process.wait():
            raise self._create_error("failed")
        return self.seconds

    def wait_for_result(self) -> dict[str, Any]:
        """Return its JSON result, with each metric's mean (None if undefined) at the top level."""
        while self.running:
            self.measure_memory()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(POLL_SECONDS + self.seconds / 20)
        self.wait()
        result: dict[str, Any] = json.loads(self._result_file.read_text())
        return result | {name: estimate["mean"] for name, estimate in result["metrics"].items()}

    def _create_error(self, cause: str) -> RunError:
        return RunError(f"`{self._name}` {cause}:\n{self.output[-MAX_ERROR_LENGTH:].strip()}")


@contextmanager
def start_marl(
    directory: Path, *arguments: object, json_result: bool = False, **environment: object
) -> Iterator[Command]:
    """Run `marl` in `directory`, and terminate it on exit from the context.

    `json_result` adds the `--json` option that `Command.wait_for_result` needs.
    """
    words = [str(argument) for argument in arguments]
    with tempfile.TemporaryDirectory(prefix="marl-command-") as temporary_directory:
        log, result_file = (Path(temporary_directory, name) for name in ("log", "result.json"))
        with (
            log.open("w") as log_file,
            subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "marl_bringup",
                    *words,
                    *[f"--json={result_file}"] * json_result,
                ],
                cwd=directory,
                env=os.environ | {key: str(value) for key, value in environment.items()},
                stdout=log_file,
                stderr=subprocess.STDOUT,
            ) as process,
        ):
            try:
                yield Command(process, " ".join(["marl", *words]), log, result_file)
            finally:
                process.terminate()
