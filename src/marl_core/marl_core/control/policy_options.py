"""The values of `--policy` and `--opponent`."""

from collections.abc import Collection, Iterable
from pathlib import Path

from marl_core.errors import InputError, unknown

SCRIPTED, RANDOM = "scripted", "random"


def parse_policy_option(option: str, kind: str, targets: Collection[str]) -> tuple[str | None, str]:
    """Split `[TARGET=]SOURCE`. `kind` names the targets in errors: "team" or "role".

    An existing path is a source even if it contains `=`.
    """
    name, separator, source = option.partition("=")
    target: str | None = name
    if not (separator and name.isidentifier()) or Path(option).exists():
        target, source = None, option
    elif name not in targets:
        raise unknown(kind, name, targets)
    if not source:
        raise InputError("policy: the value is empty")
    return target, source


def parse_policy_options(
    options: Iterable[str], kind: str, targets: Collection[str]
) -> dict[str | None, str]:
    """Return each option's source by target; None is the default. No option may be unused."""
    sources: dict[str | None, str] = {}
    for option in options:
        target, source = parse_policy_option(option, kind, targets)
        if sources.setdefault(target, source) != source:
            raise InputError(
                f"policy: both {sources[target]} and {source} are given for "
                f"{f'{kind} {target}' if target else f'every {kind}'}. "
                f"Give one for each {kind}, as {kind.upper()}=P"
            )
    if None in sources and sources.keys() >= set(targets):
        raise InputError(f"policy {sources[None]} is unused: every {kind} has its own")
    return sources
