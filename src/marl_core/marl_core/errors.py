"""The two kinds of failure that a command reports without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, option or parameter is wrong. Commands exit with status 2."""


class RunError(RuntimeError):
    """A run that started could not go on. Commands exit with status 1."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """Build the error for a name that is not among `valid`, with the nearest one as a hint."""
    choices = sorted(valid)
    nearest = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"unknown {kind} {name!r}.{hint} Valid: {', '.join(choices)}")
