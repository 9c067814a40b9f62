"""Signal handling: SIGINT, SIGTERM and SIGHUP set a flag that a loop polls."""

import ctypes
import signal
from pathlib import Path
from types import FrameType
from typing import Any, Self

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# A process that commands a robot must also send a stop on Ctrl-\ and Ctrl-Z.
MOTION_SIGNALS = (*SIGNALS, signal.SIGQUIT, signal.SIGTSTP)
PARENT_PID_VARIABLE = "MARL_PARENT_PID"  # environment variable: a node exits when this process does
PR_SET_PDEATHSIG = 1


def exit_with_parent(parent_id: int) -> None:
    """Have Linux send this process SIGTERM when its parent exits, even by SIGKILL."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    if not Path(f"/proc/{parent_id}/exe").exists():  # the parent exited before the prctl call
        signal.raise_signal(signal.SIGTERM)


class StopRequest:
    """Inside the `with` block, each of `signals` only makes this object truthy."""

    def __init__(self, signals: tuple[int, ...] = SIGNALS) -> None:
        self._signals = signals
        self.signal: int | None = None

    def __bool__(self) -> bool:
        return self.signal is not None

    def _handle_signal(self, number: int, _frame: FrameType | None) -> None:
        self.signal = number

    def __enter__(self) -> Self:
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        numbers = [number for number in self._signals if number != signal.SIGHUP or not under_nohup]
        self._previous_handlers = {
            number: signal.signal(number, self._handle_signal) for number in numbers
        }
        return self

    def __exit__(self, *_error: Any) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)


class Interrupted(Exception):
    """Work ended early but cleanly because of a signal. `status` is the exit status."""

    def __init__(self, request: StopRequest, message: str) -> None:
        super().__init__(message)
        self.status = 128 + (request.signal or 0)
