"""Converts a scene to the drawing primitives of the page, RViz and the GIF. Imports no ROS."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from numpy.typing import ArrayLike

from marl_bringup.live.text import printable
from marl_bringup.view.drawing import (
    ALARM,
    FLOOR,
    INK,
    Cylinder,
    Drawing,
    Figure,
    Label,
    LegendEntry,
    Lines,
    blend,
)
from marl_bringup.view.shapes import Colour, Shapes
from marl_bringup.view.trails import Trails
from marl_core.arrays import Floats
from marl_core.fleet.visualization_messages import AttentionEntry, ObjectState, RobotState, Scene
from marl_core.state import SOLID_ROLE

ROBOT_COLOURS = [(16, 163, 110), (37, 120, 235), (139, 92, 246), (8, 170, 190), (146, 100, 50)]
OBJECT_COLOURS = [(245, 140, 20), (232, 90, 175), (140, 185, 25), (205, 175, 0)]
PILLAR_COLOUR: Colour = (148, 163, 184)
PILLAR_HEIGHT, PILLAR_OPACITY = 1.3, 0.55  # m; it must not hide the robots behind it
MIN_GOAL_RADIUS = 0.1  # m: smaller goals are drawn at this radius
FLOOR_OFFSET = 0.012  # m above the floor, to avoid z-fighting
MAX_LABELS = 16  # in a larger fleet, only selected and faulty robots are labelled
MAX_ATTENTION_LINES, MIN_ATTENTION_WEIGHT = 8, 0.02
ATTENTION_WIDTHS = ((0.4, 0.04), (0.15, 0.022), (0.0, 0.008))  # (minimum weight, line width in m)

_ANGLES = np.linspace(0, 2 * np.pi, 25)
_CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES], axis=1)
_RING = np.stack([_CIRCLE[:-1], _CIRCLE[1:]], axis=1)


class DrawingBuilder:
    """Stores the trails, and assigns each role a colour on its first occurrence."""

    def __init__(self, shapes: Shapes) -> None:
        self.trails = Trails()
        self._shapes = shapes
        self._colours: dict[str, Colour] = {SOLID_ROLE: PILLAR_COLOUR}
        self._colour_cycles = {RobotState: cycle(ROBOT_COLOURS), ObjectState: cycle(OBJECT_COLOURS)}
        self._segments: dict[tuple[str, float], list[tuple[Floats, Floats]]] = defaultdict(list)

    def build_drawing(
        self, scene: Scene, selected: str = "", attention: Sequence[AttentionEntry] = ()
    ) -> Drawing:
        """`attention` holds the entries of the `selected` robot."""
        legend = {r.role: LegendEntry(self._get_colour(r), "robot") for r in scene.robots} | {
            o.role: LegendEntry(self._get_colour(o), "pillar" if o.role == SOLID_ROLE else "goal")
            for o in scene.objects
        }
        drawing = Drawing(scene.arena, legend)
        self._segments.clear()
        self._draw_arena(scene.arena)
        for task_object in scene.objects:
            self._draw_object(drawing, task_object)
        for robot in scene.robots:
            self._draw_robot(drawing, robot)
            if robot.faults or robot.name == selected or len(scene.robots) <= MAX_LABELS:
                drawing.labels.append(_build_label(robot))
            if robot.name == selected:
                self._draw_attention(robot, attention)
        for (layer, width), batches in self._segments.items():
            points, colours = map(np.concatenate, zip(*batches, strict=True))
            if len(points):
                drawing.lines.append(Lines(layer, width, points, colours))
        return drawing

    def _get_colour(self, entity: RobotState | ObjectState) -> Colour:
        if entity.role not in self._colours:
            self._colours[entity.role] = next(self._colour_cycles[type(entity)])
        return self._colours[entity.role]

    def _add_segments(self, layer: str, width: float, points: ArrayLike, colour: ArrayLike) -> None:
        segments = np.reshape(points, (-1, 2, 3))
        self._segments[layer, width].append((segments, np.full((len(segments), 3), colour)))

    def _draw_arena(self, half_width: float) -> None:
        spacing = 10 ** max(
            math.ceil(math.log10(half_width / 15)), 0
        )  # 1 m, unless that is too dense
        grid_offsets = [
            n * spacing for n in range(-int(half_width / spacing), int(half_width / spacing) + 1)
        ]
        for offsets, width, height, shade in (
            (grid_offsets, 0.008, 0.002, 0.13),
            ((-half_width, half_width), 0.03, FLOOR_OFFSET, 0.5),
        ):
            rows = np.array(
                [
                    [(-half_width, offset, height), (half_width, offset, height)]
                    for offset in offsets
                ]
            )
            self._add_segments(
                "arena", width, [rows, rows[..., [1, 0, 2]]], blend(FLOOR, INK, shade)
            )

    def _draw_object(self, drawing: Drawing, task_object: ObjectState) -> None:
        colour, x, y = self._get_colour(task_object), task_object.x, task_object.y
        if task_object.role == SOLID_ROLE:
            drawing.cylinders.append(
                Cylinder(x, y, task_object.radius, PILLAR_HEIGHT, colour, PILLAR_OPACITY)
            )
            return
        radius = max(task_object.radius, MIN_GOAL_RADIUS)
        drawing.cylinders.append(Cylinder(x, y, radius, 0.008, blend(colour, FLOOR, 0.55)))
        self._add_segments("goals", 0.025, _build_ring(x, y, FLOOR_OFFSET, radius), colour)

    def _draw_robot(self, drawing: Drawing, robot: RobotState) -> None:
        colour, (x, y, z) = self._get_colour(robot), robot.pose[:3]
        shape, scale = self._shapes.of(robot)
        body_colour = ALARM if robot.faults else colour
        drawing.figures.append(Figure(robot.name, shape, scale, robot.pose, body_colour))
        points, ages = self.trails.segments(robot.name)
        trail_colours = np.add(colour, np.outer(0.15 + 0.75 * ages, np.subtract(FLOOR, colour)))
        self._add_segments("trails", 0.025, points, trail_colours)
        if robot.body == "uav":  # a vertical line marks its ground position
            light_colour = blend(colour, FLOOR, 0.45)
            self._add_segments("heights", 0.008, [(x, y, 0), (x, y, z)], light_colour)
            self._add_segments(
                "heights", 0.008, _build_ring(x, y, FLOOR_OFFSET, robot.radius)[::2], light_colour
            )
        if robot.faults:
            self._add_segments(
                "faults", 0.03, _build_ring(x, y, max(z, FLOOR_OFFSET), 1.7 * robot.radius), ALARM
            )
        if robot.claim:
            drawing.figures.append(Figure(robot.name, shape, scale, robot.claim, ALARM, ghost=True))
            dashes = np.linspace(robot.pose[:3], robot.claim[:3], 24)
            dashes[:, 2] = dashes[:, 2].clip(min=FLOOR_OFFSET)
            self._add_segments("faults", 0.012, dashes, ALARM)

    def _draw_attention(self, robot: RobotState, attention: Sequence[AttentionEntry]) -> None:
        x, y, z = robot.pose[:3]
        self._add_segments(
            "attention", 0.022, _build_ring(x, y, max(z, FLOOR_OFFSET), 1.35 * robot.radius), INK
        )
        for row in select_strongest(attention):
            width = next(
                width for min_weight, width in ATTENTION_WIDTHS if row.weight >= min_weight
            )
            end = *row.position[:2], max(row.position[2], FLOOR_OFFSET)
            shade = blend(FLOOR, INK, min(0.45 + row.weight, 1))
            self._add_segments("attention", width, [(x, y, z), end], shade)


def select_strongest(attention: Sequence[AttentionEntry]) -> list[AttentionEntry]:
    """Return the entries to display, in descending order of weight."""
    significant = [row for row in attention if row.weight >= MIN_ATTENTION_WEIGHT]
    return sorted(significant, key=lambda row: -row.weight)[:MAX_ATTENTION_LINES]


def _build_ring(x: float, y: float, z: float, radius: float) -> Floats:
    return _RING * radius + (x, y, z)


def _build_label(robot: RobotState) -> Label:
    x, y, z = robot.pose[:3]
    text = f"{robot.name}: {', '.join(robot.faults)}" if robot.faults else robot.name
    position = x, y, z + 0.12 + robot.radius
    return Label(printable(text)[:80], position, ALARM if robot.faults else INK)
