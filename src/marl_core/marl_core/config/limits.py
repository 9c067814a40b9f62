"""A scenario's `limits` section, which configures the safety filter."""

import math
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, field_validator

from marl_core.config.body_types import MAX_TURN_RATE
from marl_core.config.team import Team
from marl_core.schema import Section

GRAVITY = 9.81


class Limits(Section):
    """The limits that the safety filter enforces."""

    max_speed: float | None = Field(default=None, gt=0, description="m/s; `speed` if unset")
    max_acceleration: float = Field(default=2.5, ge=0.01, description="m/s²")
    neighbour_acceleration: float | None = Field(
        default=None, ge=0.01, description="m/s² at which others brake; max_acceleration if unset"
    )
    max_turn_rate: float = Field(default=MAX_TURN_RATE, gt=0, description="rad/s")
    margin: float = Field(default=0.05, ge=0, description="m kept between hulls, and to the fence")
    reaction: float = Field(default=0.3, ge=0, le=10, description="s until the body brakes")
    geofence: Annotated[list[float], Field(min_length=4, max_length=4)] | None = Field(
        default=None, description="min x, min y, max x, max y; the arena if unset"
    )

    @field_validator("geofence")
    @classmethod
    def _validate_geofence(cls, fence: list[float] | None) -> list[float] | None:
        if fence and (fence[0] >= fence[2] or fence[1] >= fence[3]):
            raise ValueError("should be [min x, min y, max x, max y]")
        return fence

    def adapt_to_team(self, team: Team, teams: Sequence[Team]) -> Self:
        """Return these limits for `team`, lowered to what its drive and those of `teams` can do."""
        neighbours = self.neighbour_acceleration or self.max_acceleration
        return self.model_copy(
            update={
                "max_acceleration": min(self.max_acceleration, _get_max_acceleration(team)),
                "neighbour_acceleration": min(neighbours, *map(_get_max_acceleration, teams)),
            }
        )


def _get_max_acceleration(team: Team) -> float:
    """A rover has at least two driven wheels, each of which pulls `traction` times its weight."""
    traction = team.drive.traction and 2 * team.drive.traction * GRAVITY
    return min(team.drive.acceleration or math.inf, traction or math.inf)
