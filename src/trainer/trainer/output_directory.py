"""Locking the output directory of a run or an experiment. Importing this does not load torch."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from marl_core.errors import InputError, RunError
from marl_core.files import PARTIAL_FILE_PATTERN

LOG_DIRECTORY = "tensorboard"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` if it does not exist, and hold an exclusive lock on it.

    A file error in the block, such as a full disk, is raised as RunError.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(directory, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"--out {directory}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"--out {directory}: it is locked by another run") from None
        for partial in directory.glob(PARTIAL_FILE_PATTERN):
            partial.unlink()
        yield
    except OSError as error:
        if error.filename is None:
            raise
        raise RunError(f"{error.filename}: {error.strerror}") from None
    finally:
        os.close(descriptor)
