"""Claiming a run directory, and saving and loading its checkpoint."""

import io
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch

from marl_core.errors import InputError, RunError
from marl_core.files import write_atomically
from trainer.output_directory import lock_directory

CHECKPOINT = "checkpoint.pt"
CHECKPOINT_FORMAT = 1


@contextmanager
def claim_run_directory(directory: Path, resume: bool) -> Iterator[None]:
    """Lock `directory` for one run. Unless `resume` is true, it must be empty or absent."""
    if resume and not (directory / CHECKPOINT).is_file():
        raise InputError(f"--resume: {directory} has no {CHECKPOINT}")
    with lock_directory(directory):
        if not resume and any(directory.iterdir()):
            raise InputError(
                f"--out {directory} is not empty. Choose another directory, or add --resume"
            )
        try:
            yield
        except OSError as error:
            if error.filename is None or not (directory / CHECKPOINT).is_file():
                raise
            raise RunError(
                f"{error.filename}: {error.strerror}. The checkpoint is intact: "
                "fix the cause, and add --resume"
            ) from None


def save_checkpoint(directory: Path, state: dict[str, Any]) -> None:
    content = io.BytesIO()
    torch.save({"format": CHECKPOINT_FORMAT, **state}, content)
    write_atomically(directory / CHECKPOINT, content.getvalue())


def load_checkpoint(directory: Path) -> dict[str, Any]:
    """Load only tensors and primitive values, so that unpickling cannot execute code."""
    path = directory / CHECKPOINT
    try:
        with ZipFile(path) as archive:  # torch writes checksums, but does not verify them
            if archive.testzip():
                raise BadZipFile
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, LookupError, BadZipFile, pickle.UnpicklingError):
        raise InputError(f"{path} is corrupted, or is not a checkpoint") from None
    format_version = state.get("format") if isinstance(state, dict) else None
    if format_version != CHECKPOINT_FORMAT:
        raise InputError(
            f"{path} has format {format_version!r}; this version reads {CHECKPOINT_FORMAT}"
        )
    return dict(state)
