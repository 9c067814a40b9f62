"""Reading `--set KEY=V1,V2`, and putting a value at a dotted key of a scenario's data."""

import json
from typing import Any

from marl_core.errors import InputError, unknown
from marl_core.scenario_file import parse_yaml


def parse_setting(text: str) -> tuple[str, list[Any]]:
    """The key, and its values. They are a YAML list without the outer brackets."""
    key, _, listed = text.partition("=")
    try:
        values = parse_yaml(f"[{listed}]")
        json.dumps(values)  # a date, say, is YAML but is no setting
    except (ValueError, TypeError):
        raise InputError(f"--set {text}: the values are not plain YAML, as in 0.5,[2,4]") from None
    if not (all(key.split(".")) and isinstance(values, list) and values):
        raise InputError(f"--set {text}: give KEY=V1,V2, as in link.loss=0,0.3")
    return key, values


def spelt(value: Any) -> str:
    """As it could be typed."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def with_value(data: Any, path: list[str], value: Any) -> Any:
    """A copy of `data` with `value` at `path`. A list's entry goes by its number or its name."""
    if not path:
        return value
    step, *rest = path
    if isinstance(data, list):
        places = {str(number): number for number in range(len(data))}
        places |= {e["name"]: n for n, e in enumerate(data) if isinstance(e, dict) and "name" in e}
        if step not in places:
            raise unknown("entry", step, places)
        return [with_value(e, rest, value) if n == places[step] else e for n, e in enumerate(data)]
    section = {} if data is None else data
    if not isinstance(section, dict):
        raise InputError(f"{spelt(data)} is a value, and has no key {step!r}")
    return section | {step: with_value(section.get(step), rest, value)}
