"""Recording which code ran each job, so that no report mixes results of different versions."""

from collections.abc import Iterable
from pathlib import Path

from marl_core.errors import InputError
from marl_core.files import write_atomically
from marl_core.version import compute_code_version
from trainer.checkpoint import CHECKPOINT
from trainer.experiments.work import RESULT

CODE_VERSION_FILE = "code_version.txt"
UNRECORDED_VERSION = "0.2.0 or earlier"


def read_code_version(directory: Path) -> str | None:
    """Return the version that wrote the job's result or checkpoint, or None if it has neither."""
    if not any((directory / name).exists() for name in (RESULT, CHECKPOINT)):
        return None
    path = directory / CODE_VERSION_FILE
    return path.read_text(errors="replace").strip() if path.exists() else UNRECORDED_VERSION


def record_code_version(directory: Path) -> None:
    write_atomically(directory / CODE_VERSION_FILE, f"{compute_code_version()}\n".encode())


def require_single_code_version(output_directory: Path, job_names: Iterable[str]) -> None:
    """Raise InputError if finishing these jobs would give results of more than one version."""
    names_by_version: dict[str, list[str]] = {}
    unfinished_count = 0
    for name in job_names:
        unfinished_count += not (output_directory / name / RESULT).exists()
        if version := read_code_version(output_directory / name):
            names_by_version.setdefault(version, []).append(name)
    if len({*names_by_version, *[compute_code_version()] * unfinished_count}) > 1:
        lines = [f"--out {output_directory}: the results would mix versions of marl-fleet"]
        lines += [
            f"  {version} ran {len(names)} of the jobs, such as {names[0]}"
            for version, names in names_by_version.items()
        ]
        lines += [
            f"  {compute_code_version()} is installed, and {unfinished_count} of the jobs "
            "would run with it",
            "Use the earlier version, or choose a new --out to run all jobs again",
        ]
        raise InputError("\n".join(lines))
