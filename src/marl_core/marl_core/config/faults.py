"""The fault schema, and the syntax of `--fault` and of fault requests."""

import math
import re
from typing import Self

from pydantic import Field, ValidationError, field_validator, model_validator

from marl_core.errors import InputError, unknown
from marl_core.schema import Section, describe

KINDS = ("zero", "broken", "silence", "freeze", "noise", "bias", "motor", "remove")
SENSOR_KINDS = ("zero", "silence", "freeze", "noise", "bias")
DEFAULT_SIZES = {  # the default of each kind that has a size
    "noise": 0.05,  # standard deviation on each planar axis, in m and m/s
    "bias": 0.5,  # m, in a direction drawn for each robot and episode
    "motor": 0.7,  # fraction of each command that is lost
}
CLEAR = "clear"
DEFAULT_START = 1.0  # s; the guard has received valid odometry by then

_NUMBER = r"\d*\.?\d+(?:e-?\d+)?"
_SYNTAX = re.compile(rf"([^:]+):([^=@]+)(?:=({_NUMBER}))?(?:@({_NUMBER})(?:-({_NUMBER})?)?)?")


def validate_fault_kind(kind: str) -> str:
    if kind not in KINDS:
        raise unknown("fault kind", kind, KINDS)
    return kind


class Fault(Section):
    """One fault of one robot. Times are seconds into each episode."""

    robot: str
    kind: str
    start: float = Field(default=DEFAULT_START, ge=0, le=86400)
    end: float | None = Field(default=None, le=86400)
    size: float | None = Field(default=None, gt=0, le=10)

    _validate_kind = field_validator("kind")(validate_fault_kind)

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.end is not None and self.end <= self.start:
            raise ValueError(f"end={self.end:g} s is not after start={self.start:g} s")
        if self.size is not None and self.kind not in DEFAULT_SIZES:
            raise ValueError(f"{self.kind!r} takes no size; {', '.join(DEFAULT_SIZES)} do")
        if self.kind == "motor" and self.level > 1:
            raise ValueError(
                f"motor: size is the fraction of drive lost, at most 1, not {self.size:g}"
            )
        return self

    def __str__(self) -> str:
        """Return the fault in the syntax of `parse_fault`."""
        size = f"={self.size:g}" if self.size else ""
        end = f"-{self.end:g}" if self.end else ""
        interval = f"@{self.start:g}{end}" if end or self.start != DEFAULT_START else ""
        return f"{self.robot}:{self.kind}{size}{interval}"

    @property
    def level(self) -> float:
        """`size`, else the default size of `kind`, else 1."""
        return self.size or DEFAULT_SIZES.get(self.kind, 1.0)


def compute_first_tick(seconds: float, control_rate_hz: float) -> int:
    """Return the first control tick at or after `seconds`."""
    return math.ceil(round(seconds * control_rate_hz, 6))


def parse_fault(text: str) -> Fault:
    """Parse `ROBOT:KIND[=SIZE][@START[-END]]`."""
    match = _SYNTAX.fullmatch(text.strip())
    if not match:
        raise InputError(f"fault {text!r} is not ROBOT:KIND, or ROBOT:KIND=SIZE@START-END")
    numbers = zip(("size", "start", "end"), match.groups()[2:], strict=True)
    try:
        return Fault(robot=match[1], kind=match[2], **{k: float(v) for k, v in numbers if v})
    except ValidationError as error:
        raise InputError(f"fault {text!r}: {describe(error)}") from None


def parse_request(text: str) -> Fault | None:
    """Parse a request to a running fleet: a fault without times, or None for `ROBOT:clear`."""
    if "@" in text:
        raise InputError(
            f"fault {text!r}: a live request starts immediately, so it takes no @START"
        )
    return None if text.partition(":")[2] == CLEAR else parse_fault(text)


def split_faults(text: str) -> list[str]:
    """Split the comma-separated faults of a ROS parameter or launch argument."""
    return [part.strip() for part in text.split(",") if part.strip()]
