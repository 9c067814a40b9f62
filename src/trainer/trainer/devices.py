"""Where networks learn. They always act on the CPU, beside the simulator."""

import copy
import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from torch import nn

from marl_core.errors import InputError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # of glibc's mallopt
KEPT_BYTES = {M_TRIM_THRESHOLD: 2**28, M_MMAP_THRESHOLD: 2**25}


def prepare(device: str) -> None:
    """Set this process up for training there."""
    _prepare_thread()
    for option, size in KEPT_BYTES.items():  # or each minibatch faults its pages anew
        ctypes.CDLL(None).mallopt(option, size)
    if device == "cuda" and not torch.cuda.is_available():
        cause = "it finds no GPU" if torch.version.cuda else "this build has no CUDA"
        raise InputError(f"--device cuda: torch is {torch.__version__}, and {cause}")


def _prepare_thread() -> None:
    torch.set_num_threads(1)  # the result then does not depend on the number of cores
    torch.set_flush_denormal(True)  # sharp attention makes many, and they are slow


def on_two_threads[Part, Result](
    work: Callable[[Part], Result], parts: Sequence[Part]
) -> list[Result]:
    """`map`, with the later half of `parts` on a second thread."""
    middle = len(parts) // 2
    later = _helper(os.getpid()).submit(lambda: list(map(work, parts[middle:])))
    return [*map(work, parts[:middle]), *later.result()]


@cache
def _helper(_process: int) -> ThreadPoolExecutor:
    """One for each process, since a thread does not survive a fork."""
    return ThreadPoolExecutor(1, initializer=_prepare_thread)


def on_cpu[Network: nn.Module](network: Network) -> Network:
    """The network itself if it is there, and otherwise a copy."""
    return network if next(network.parameters()).is_cpu else copy.deepcopy(network).cpu()
