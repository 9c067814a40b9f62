"""Loops over robots, which are plain Python until `compile_kernels` has Numba compile them.

Each is thus written once, and a robot, which runs them for itself alone, never imports Numba.
Numba's disk cache detects changes to a kernel's own file only. A kernel therefore uses no constant
from another file except the body codes, which the policy format fixes.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

_helpers: list[Callable[..., Any]] = []
_compiling = False


def compile_kernels() -> None:
    """From now on, each kernel is compiled at its first call, or loaded from the cache."""
    global _compiling
    _compiling = True


def jit_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function that the kernels of its file call."""
    _helpers.append(function)
    return function


class kernel[**Arguments, Result]:
    """Mark a function of arrays and numbers. `plain` is the function, and `options` are Numba's."""

    def __init__(self, function: Callable[Arguments, Result], **options: Any) -> None:
        self.plain, self._options = function, options
        self._compiled: Callable[Arguments, Result] | None = None

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return (self.call_compiled if _compiling else self.plain)(*arguments, **keywords)

    def call_compiled(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        """Call the compiled function, even before `compile_kernels`."""
        compiled = self._compiled or self._create_dispatcher()
        try:
            return compiled(*arguments, **keywords)
        except OSError:  # the cache is on a full disk or unreadable; the kernel has not run
            return self._create_dispatcher(use_cache=False)(*arguments, **keywords)

    def _create_dispatcher(self, use_cache: bool = True) -> Callable[Arguments, Result]:
        import numba

        while _helpers:
            numba.extending.register_jitable(error_model="numpy")(_helpers.pop())
        dispatcher = numba.njit(error_model="numpy", **self._options)(self.plain)
        if use_cache and dispatcher is not self.plain:  # NUMBA_DISABLE_JIT returns `plain`
            with suppress(RuntimeError):  # no cache directory is writable
                dispatcher.enable_caching()
        compiled: Callable[Arguments, Result] = dispatcher
        self._compiled = compiled
        return compiled
