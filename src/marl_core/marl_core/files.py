"""Reading and writing whole files."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from marl_core.errors import InputError

MAX_POLICY_BYTES = 64 * 2**20
PARTIAL_FILE_PATTERN = ".*.partial"  # matches what a crash in `write_atomically` leaves


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path`, so that after a crash it has either the old or the complete new content.

    A symlink is replaced, never followed. On OSError no temporary file remains.
    """
    partial = path.with_name(PARTIAL_FILE_PATTERN.replace("*", path.name))
    with _set_error_filename(path):
        try:
            partial.unlink(missing_ok=True)
            with open(partial, "xb") as file:  # O_EXCL does not follow a symlink
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        except BaseException:
            with suppress(OSError):
                partial.unlink()
            raise


def append_to_file(path: Path, content: bytes) -> None:
    """Append to `path`, creating it if necessary. Raises OSError if it is a symlink."""

    def open_without_following(name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW, 0o666)

    with _set_error_filename(path), open(path, "ab", opener=open_without_following) as file:
        file.write(content)


def create_subdirectory(root: Path, relative_path: Path | str) -> Path:
    """Create and return `root / relative_path`. Raises OSError for a symlink below `root`."""
    directory = root
    for name in Path(relative_path).parts:
        directory /= name
        if directory.is_symlink():
            raise OSError(errno.ELOOP, "it is a symlink, which is not followed", str(directory))
        directory.mkdir(exist_ok=True)
    return directory


@contextmanager
def _set_error_filename(path: Path) -> Iterator[None]:
    """An OSError from `write` has no filename, and one from `open` may name a temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def read_policy(path: Path | str) -> bytes:
    """Return at most MAX_POLICY_BYTES + 1 bytes, which suffices to detect an oversized file."""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_POLICY_BYTES + 1)
    except OSError as error:
        raise InputError(f"policy {path}: {error.strerror}") from None


def require_no_bag(directory: Path) -> None:
    """Raise InputError unless `directory` is absent or empty."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"record {directory}: it is not a new or empty folder")
