"""The base of every model that validates what users write, and the types that they share."""

import reprlib
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from marl_core.errors import unknown
from marl_core.plugins import is_file

MAX_ROBOTS = 4096
SWITCHES = {"yes": True, "on": True, "no": False, "off": False}

_BRIEF = reprlib.Repr()  # limits the length of a value in an error message
_BRIEF.maxlevel, _BRIEF.maxstring = 2, 60


def resolve_path(text: str, info: ValidationInfo) -> str:
    """Return an absolute path. `text` is relative to the context's `directory`, if any."""
    directory = (info.context or {}).get("directory", "")
    return str(Path(directory, Path(text).expanduser()).absolute())


def _plugin(text: str, info: ValidationInfo) -> str:
    return resolve_path(text, info) if is_file(text) else text


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _as_meant(value: Any, kind: Any) -> Any:
    """`2e6` and `2.0` serve for a whole number, and `on` or `no` for a boolean, as in ROS."""
    if kind is bool and isinstance(value, str):
        return SWITCHES.get(value.lower(), value)
    return list(map(_whole, value)) if isinstance(value, list) else _whole(value)


def _as_range(value: Any) -> Any:
    if isinstance(value, list | tuple):
        if len(value) != 2:
            raise ValueError("should be one number, or a range of two: [low, high]")
        return tuple(value)
    return (value, value)


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("a range goes from low to high")
    return bounds


FilePath = Annotated[str, Field(min_length=1), AfterValidator(resolve_path)]
Plugin = Annotated[str, AfterValidator(_plugin)]  # a name, or the path of a Python file
Count = Annotated[int, Field(ge=0, le=MAX_ROBOTS)]
Factor = Annotated[float, Field(ge=0.1, le=10)]
Share = Annotated[float, Field(ge=0, le=1)]
CountRange = Annotated[tuple[Count, Count], BeforeValidator(_as_range), AfterValidator(_ascending)]
FactorRange = Annotated[
    tuple[Factor, Factor], BeforeValidator(_as_range), AfterValidator(_ascending)
]


class Section(BaseModel):
    """A mapping whose unknown keys are errors that suggest the nearest key.

    A key with no value, such as one whose entries are commented out, takes its default.
    """

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    raise unknown("key", key, cls.model_fields)
            given = ((key, value) for key, value in data.items() if value is not None)
            return {key: _as_meant(v, cls.model_fields[key].annotation) for key, v in given}
        return data


def describe(error: ValidationError) -> str:
    """Word each problem as `teams.0.count: what is wrong (got value)`."""
    problems = []
    for problem in error.errors():
        text = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "model_type":
            text = "should be a mapping of keys to values"
        if not isinstance(problem["input"], dict):
            text += f" (got {_BRIEF.repr(problem['input'])})"
        key = ".".join(map(str, problem["loc"]))
        problems.append(f"{key}: {text}" if key else text)
    return "; ".join(dict.fromkeys(problems))
