"""One job: what it is, where it runs, and how an attempt at it can end."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from marl_core.errors import InputError, RunError, unknown
from marl_core.files import write_atomically
from marl_core.signals import Interrupted
from trainer.metrics import encode_json

RESULT, TRACEBACK = "result.json", "failure.txt"
DEVICES = ("cpu", "cuda")
# Ray starts a cluster of its own for "local", and may for "auto" or "". None of them fits this.
RAY_ADDRESS = re.compile(r"(ray://)?(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>[0-9]{1,5})")

# Gets the job's own folder, may write there, and returns plain data for JSON. It is a module-level
# function or a partial of one, and holds its inputs as values: another machine has no such path.
type Work = Callable[[Path], Any]


@dataclass(frozen=True)
class Pool:
    """Where jobs run: on this machine's cores, or on the Ray cluster at the address `ray`."""

    workers: int | None = None  # jobs at once; None for one a core
    ray: str | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise unknown("device", self.device, DEVICES)
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--jobs {self.workers} is not at least 1")
        if self.ray is not None:
            host_and_port(self.ray)


@dataclass(frozen=True)
class Failure:
    """In place of the result of a job that raised, or whose worker died every time."""

    reason: str


@dataclass(frozen=True)
class WorkerLost:
    """The worker was stopped or killed, so the job may well succeed on another."""

    reason: str


type Outcome = Failure | WorkerLost | None  # None once the result is in the job's folder


class Workers(Protocol):
    """The processes or the cluster behind a Pool."""

    capacity: int

    def __len__(self) -> int:
        """How many jobs have started and not ended."""

    def start(self, name: str, work: Work, folder: Path) -> None: ...

    def ended(self, timeout: float) -> Iterator[tuple[str, Outcome]]:
        """The jobs that have ended, after waiting up to `timeout` seconds for one."""

    def close(self) -> None:
        """Stop the jobs that are left, and keep what they have saved."""


def host_and_port(address: str) -> tuple[str, int]:
    found = RAY_ADDRESS.fullmatch(address)
    if not found or not 0 < int(found["port"]) < 2**16:
        raise InputError(
            f"--ray {address!r} is not the address of a running cluster. "
            "Give HOST:PORT on one of its nodes, or ray://HOST:PORT from elsewhere"
        )
    return found["host"].strip("[]"), int(found["port"])


def attempt(work: Work, folder: Path, home: Path) -> Outcome:
    """Do `work` in `folder`. Messages call it `home`, which is where the user finds its files."""

    def at_home(text: str) -> str:
        return text.replace(str(folder), str(home))

    try:
        (folder / TRACEBACK).unlink(missing_ok=True)
        write_atomically(folder / RESULT, encode_json(work(folder)))
    except (Interrupted, KeyboardInterrupt):
        return WorkerLost("its worker was stopped")
    except (Exception, SystemExit) as error:
        kind = "" if isinstance(error, InputError | RunError) else f"{type(error).__name__}: "
        details = at_home(traceback.format_exc()).encode(errors="replace")
        with suppress(OSError):  # a full disk may be the very failure
            write_atomically(folder / TRACEBACK, details)
        return Failure(at_home(f"{kind}{error}"))
    return None
