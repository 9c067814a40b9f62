"""A picture in 3D, in the few kinds of mark that the page, RViz and the GIF can all show."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from marl_bringup.view.shapes import Colour, Shape
from marl_core.arrays import Floats

type Point = tuple[float, float, float]

SKY: Colour = (226, 232, 240)
FLOOR: Colour = (250, 251, 253)
INK: Colour = (30, 41, 59)
ALARM: Colour = (225, 29, 45)
GHOST_OPACITY = 0.3


class Figure(NamedTuple):
    """A robot. A ghost stands where its odometry claims that it is."""

    name: str
    shape: Shape
    scale: float
    pose: list[float]  # position, then quaternion
    colour: Colour  # of the parts that have none
    ghost: bool = False


class Cylinder(NamedTuple):
    """It stands on the floor: a goal's disc, or a pillar."""

    x: float
    y: float
    radius: float
    height: float
    colour: Colour
    opacity: float = 1.0


class Lines(NamedTuple):
    """Segments of one width."""

    layer: str
    width: float  # m
    points: Floats  # [segment, 2, 3]
    colours: Floats  # [segment, 3], 0 to 255


class Label(NamedTuple):
    """Text above a point. It may come from the network, so it is never markup."""

    text: str
    position: Point
    colour: Colour


class LegendEntry(NamedTuple):
    """How one role is drawn."""

    colour: Colour
    symbol: Literal["robot", "goal", "pillar"]


@dataclass
class Drawing:
    """All of it is in the shared frame."""

    arena: float  # half-width of the floor
    legend: dict[str, LegendEntry]  # by role
    figures: list[Figure] = field(default_factory=list)
    cylinders: list[Cylinder] = field(default_factory=list)
    lines: list[Lines] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)


def blend(colour: Colour, other: Colour, share: float) -> Colour:
    """`share` of the way from one to the other."""
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(colour, other, strict=True))
    return red, green, blue
