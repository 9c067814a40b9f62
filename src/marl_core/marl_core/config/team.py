"""A scenario's teams. docs/scenarios.md and docs/bodies.md describe each key."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self
from xml.etree import ElementTree

from pydantic import Field, ValidationInfo, field_validator, model_validator

from marl_core.config.body_types import (
    BODIES,
    DEFAULT_ALTITUDE,
    DEFAULT_RADIUS,
    PUCK_DRAG,
    BodyName,
)
from marl_core.config.fitted_parameters import (
    FITTED_FILE,
    load_builtin_parameters,
    load_fitted_parameters,
)
from marl_core.config.urdf import compute_total_mass, read_urdf
from marl_core.schema import CountRange, FilePath, Section, resolve_path

MAX_SCALED = {"radius": 0.5, "mass": 100.0}  # the limits for scaling a built-in URDF
DRIVE_KEYS = {
    "puck": (),
    "rover": ("acceleration", "turn_acceleration", "turn_rate", "traction", "wheels"),
    "uav": ("acceleration", "thrust_to_weight", "motor_lag", "arm"),
}


class Drive(Section):
    """The limits of a body's onboard control and motors. None selects the built-in value."""

    acceleration: float | None = Field(default=None, ge=0.05, le=10)
    turn_acceleration: float | None = Field(default=None, ge=0.1, le=100)
    turn_rate: float | None = Field(default=None, ge=0.1, le=20)
    traction: float | None = Field(default=None, ge=0.01, le=10)
    wheels: list[str] | None = Field(default=None, min_length=2, max_length=16)
    thrust_to_weight: float | None = Field(default=None, ge=1.2, le=10)
    motor_lag: float | None = Field(default=None, ge=0.001, le=0.1)
    arm: float | None = Field(default=None, ge=0.01, le=2)


class Team(Section):
    """Robots of one body and role, named `<name><index>`."""

    name: str = Field(max_length=64)
    body: BodyName
    role: str
    count: CountRange
    speed: float = Field(default=BODIES["puck"].speed, ge=0.05, le=3)
    mass: float = Field(default=BODIES["puck"].mass, ge=0.02, le=1000)
    radius: float = Field(default=DEFAULT_RADIUS, ge=0.04, le=2)
    altitude: float = Field(default=DEFAULT_ALTITUDE, ge=0.6, le=100)
    drag: float = Field(default=PUCK_DRAG, ge=0.1, le=20)
    speed_cap: float | None = Field(default=None, gt=0)
    urdf: FilePath | None = None
    drive: Drive = Field(default_factory=Drive)
    reduced: dict[str, Annotated[float, Field(gt=0)]] | None = Field(
        default=None, validate_default=True
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_body_defaults(cls, data: Any, info: ValidationInfo) -> Any:
        name = data.get("body") if isinstance(data, dict) else None
        if not (body := isinstance(name, str) and BODIES.get(name)):
            return data
        defaults = {"speed": body.speed, "mass": body.mass}
        if isinstance(urdf := data.get("urdf"), str):
            if data.get("radius") is None:
                raise ValueError("radius is required with urdf: the radius of its bounding circle")
            if data.get("mass") is None:
                defaults["mass"] = compute_total_mass(read_urdf(resolve_path(urdf, info)))
        return data | {key: value for key, value in defaults.items() if data.get(key) is None}

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if not (name.isascii() and name.isidentifier() and name[0].isalpha()) or "__" in name:
            raise ValueError(
                "a ROS name starts with a letter, followed by letters, digits and single '_'"
            )
        return name

    @field_validator("reduced")
    @classmethod
    def _load_fitted_parameters(cls, reduced: Any, info: ValidationInfo) -> Any:
        """Default to the parameters that `marl fit` stored in the scenario's directory."""
        fields = info.data
        if reduced or not info.context or len(fields) < len(cls.model_fields) - 1:
            return reduced
        file = Path(info.context["directory"], FITTED_FILE.name)
        key = _compute_fit_key(fields)
        return load_fitted_parameters(file).get(key) if key and file.is_file() else None

    @model_validator(mode="after")
    def _validate_body_fields(self) -> Self:
        if self.speed_cap and self.body != "puck":
            raise ValueError(f"speed_cap applies only to a puck; `speed` limits a {self.body}")
        if self.body == "puck" and (self.urdf or self.reduced):
            raise ValueError("urdf and reduced do not apply to a puck, whose dynamics are fixed")
        for key, value in self.drive:
            if value is not None and key not in DRIVE_KEYS[self.body]:
                raise ValueError(f"drive.{key} does not apply to a {self.body}")
        for key, maximum in MAX_SCALED.items():
            if getattr(self, key) > maximum and not self.urdf:
                raise ValueError(f"{key}: a value above {maximum:g} requires a urdf")
        if self.reduced and self.reduced.keys() != (
            keys := load_builtin_parameters()[self.body].keys()
        ):
            raise ValueError(f"reduced: a {self.body} has the keys {', '.join(keys)}")
        return self

    @property
    def fit_key(self) -> str | None:
        """The key of its fitted parameters. None for a built-in body, at any size."""
        return _compute_fit_key(dict(self))


def _compute_fit_key(team: Mapping[str, Any]) -> str | None:
    """Hash the fields that affect the dynamics, but not the URDF's path or formatting."""
    if not team["urdf"] and team["drive"] == Drive():
        return None
    values = [team["mass"], team["radius"], team["drive"].model_dump(exclude_none=True)]
    if team["urdf"]:
        text = ElementTree.tostring(read_urdf(team["urdf"]), "unicode")
        values.append(ElementTree.canonicalize(text, strip_text=True))
    return f"{team['body']}-{hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]}"
