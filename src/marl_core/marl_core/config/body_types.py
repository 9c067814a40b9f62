"""The body types and their default parameters."""

import math
from dataclasses import dataclass
from typing import Literal

BodyName = Literal["puck", "rover", "uav"]
OBJECT, PUCK, ROVER, UAV = range(4)

DEFAULT_RADIUS = 0.15
DEFAULT_ALTITUDE = 1.0
MAX_TURN_RATE = 3.0  # rad/s
PUCK_DRAG = -math.log(0.75) / 0.1  # 1/s: a quarter of the velocity is lost each 0.1 s, as in MPE


@dataclass(frozen=True)
class Body:
    """A body type's value in the `body` column, its defaults and its proportions."""

    code: int
    speed: float  # m/s
    mass: float  # kg
    thickness: float  # height of the hull, in radii


BODIES: dict[str, Body] = {
    "puck": Body(PUCK, speed=2.0, mass=1.0, thickness=0.8),
    "rover": Body(ROVER, speed=0.5, mass=2.0, thickness=0.8),
    "uav": Body(UAV, speed=1.0, mass=0.5, thickness=0.4),
}
