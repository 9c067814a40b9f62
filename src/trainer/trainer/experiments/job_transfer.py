"""Transferring a job's files to and from a worker that has no shared file system."""

import os
import pickle
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from marl_core.errors import InputError, RunError
from marl_core.files import PARTIAL_FILE_PATTERN, create_subdirectory, write_atomically
from marl_core.version import compute_code_version
from trainer.experiments.work import RESULT, TRACEBACK, Failure, Outcome, attempt
from trainer.output_directory import LOG_DIRECTORY, lock_directory

type Files = dict[str, bytes]  # by path relative to the job directory

POLL_SECONDS = 1.0  # between checks for a new checkpoint
TEMPORARY_PREFIX = "marl-worker-"


def _list_files(directory: Path) -> list[Path]:
    return [
        path
        for path in directory.rglob("*")
        if path.is_file() and not path.is_symlink() and not path.match(PARTIAL_FILE_PATTERN)
    ]


def pack_files(directory: Path) -> Files:
    return {str(path.relative_to(directory)): path.read_bytes() for path in _list_files(directory)}


def unpack_files(files: Files, directory: Path) -> None:
    """Write `files` under `directory`. RESULT is last, so its presence implies completeness."""
    directory.mkdir(exist_ok=True)
    (directory / TRACEBACK).unlink(missing_ok=True)
    for name in sorted(files, key=lambda name: name == RESULT):
        create_subdirectory(directory, Path(name).parent)
        write_atomically(directory / name, files[name])


def run_remote_job(
    driver_version: str,
    work: bytes,
    files: Files,
    driver_directory: str,
    send_snapshot: Callable[[Files], object],
) -> tuple[Outcome, Files]:
    """Run a job on the worker. `work` is unpickled only if `driver_version` matches.

    While the job runs, a thread calls `send_snapshot` with its files after each change.
    """
    if (version := compute_code_version()) != driver_version:
        return Failure(f"its worker has marl-fleet {version}, not {driver_version}"), files
    # Ray's own handler raises SystemExit, which would count as the job's failure.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _create_temporary_directory() as temporary_directory:
        directory = temporary_directory / Path(driver_directory).name
        unpack_files(files, directory)
        with _send_snapshots(directory, send_snapshot):
            outcome = attempt(
                lambda path: pickle.loads(work)(path), directory, Path(driver_directory)
            )
        return outcome, pack_files(directory)


@contextmanager
def _send_snapshots(directory: Path, send_snapshot: Callable[[Files], object]) -> Iterator[None]:
    def read_modification_times() -> dict[Path, int]:
        """The log changes after every batch, so it does not trigger a snapshot."""
        paths = (path for path in _list_files(directory) if path.parent.name != LOG_DIRECTORY)
        return {path: path.stat().st_mtime_ns for path in paths}

    def poll_directory(sent_times: dict[Path, int]) -> None:
        while not finished.wait(POLL_SECONDS):
            with suppress(FileNotFoundError):  # a file was removed after it was listed
                if (times := read_modification_times()) != sent_times:
                    files = pack_files(directory)
                    files.pop(RESULT, None)  # only the final transfer completes a job
                    send_snapshot(files)
                    sent_times = times

    finished = threading.Event()
    threading.Thread(target=poll_directory, args=[read_modification_times()], daemon=True).start()
    try:
        yield
    finally:
        finished.set()


@contextmanager
def _create_temporary_directory() -> Iterator[Path]:
    """Also removes those of killed workers, which are non-empty and no longer locked."""
    for path in Path(tempfile.gettempdir()).glob(f"{TEMPORARY_PREFIX}*"):
        with suppress(OSError, InputError, RunError):
            if not path.is_symlink() and path.stat().st_uid == os.getuid() and any(path.iterdir()):
                with lock_directory(path):
                    shutil.rmtree(path)
    with (
        tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, ignore_cleanup_errors=True) as name,
        lock_directory(Path(name)),
    ):
        yield Path(name).resolve()
