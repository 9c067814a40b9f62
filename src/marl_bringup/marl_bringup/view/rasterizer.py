"""Software rendering of a drawing in back-to-front order, with no display and no OpenGL."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial import ConvexHull

from marl_bringup.live.text import printable
from marl_bringup.view.drawing import (
    FLOOR,
    GHOST_OPACITY,
    INK,
    SKY,
    Cylinder,
    Drawing,
    Figure,
    LegendEntry,
    blend,
)
from marl_bringup.view.score_labels import format_score, get_score_label
from marl_bringup.view.shapes import Colour
from marl_core.arrays import Floats
from marl_core.dynamics.rotations import compute_rotation_matrix
from marl_core.fleet.visualization_messages import Scene

WIDTH, HEIGHT, SIDEBAR_WIDTH = 800, 450, 230  # pixels
SUPERSAMPLING = 2  # resolution factor for anti-aliasing
CAMERA_POSITION = np.array([0.7, -2.9, 2.35])  # in half-widths of the arena
MIN_VISIBLE_HEIGHT = 1.35  # m above the floor
FLOOR_LAYER_HEIGHT = 0.02  # m: lower primitives are rendered first
MAX_SIDEBAR_LINES = 20
MAX_LABEL_LENGTH = 60

type DrawCall = tuple[float, Callable[[], None]]  # depth, and the function that renders


class Rasterizer:
    """A fixed camera that frames an arena of half-width `arena`. Parts render as convex hulls."""

    def __init__(self, arena: float, max_height: float, score_names: Sequence[str]) -> None:
        self._score_names = score_names
        self._camera_position = CAMERA_POSITION * (arena + 0.5)
        forward = -self._camera_position / np.linalg.norm(self._camera_position)
        right = np.cross(forward, (0, 0, 1)) / np.hypot(*forward[:2])
        self._axes = np.array([right, np.cross(forward, right), forward]).T
        self._focal_length, self._centre = 1.0, np.zeros(2)
        heights = 0, max(max_height, MIN_VISIBLE_HEIGHT)
        box = [(x, y, z) for x in (-arena, arena) for y in (-arena, arena) for z in heights]
        corners, _ = self._project(np.array(box))
        viewport_size = SUPERSAMPLING * np.array([WIDTH - SIDEBAR_WIDTH, HEIGHT])
        self._focal_length = 0.97 * float((viewport_size / np.ptp(corners, axis=0)).min())
        box_centre = (corners.min(axis=0) + corners.max(axis=0)) / 2
        self._centre = (
            viewport_size / 2 + (SUPERSAMPLING * SIDEBAR_WIDTH, 0) - self._focal_length * box_centre
        )
        self._small_font, self._large_font = (
            ImageFont.load_default(SUPERSAMPLING * size) for size in (13, 22)
        )

    def render(self, drawing: Drawing, scene: Scene) -> Image.Image:
        image = Image.new("RGB", (SUPERSAMPLING * WIDTH, SUPERSAMPLING * HEIGHT), SKY)
        self._image_draw = ImageDraw.Draw(image, "RGBA")
        corners = drawing.arena * np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
        self._fill_hull(corners, FLOOR)
        for _, render in sorted(self._list_draw_calls(drawing), key=lambda call: -call[0]):
            render()
        for text, position, colour in drawing.labels:
            pixel, _ = self._project(np.array(position))
            self._image_draw.text(
                tuple(pixel),
                text,
                colour,
                self._small_font,
                "ms",
                stroke_width=SUPERSAMPLING,
                stroke_fill=FLOOR,
            )
        self._render_sidebar(drawing, scene)
        return image.reduce(SUPERSAMPLING)

    def _project(self, points: Floats) -> tuple[Floats, Floats]:
        """Return pixels [..., 2] and depths. Pixels far outside the image are clipped."""
        camera_points = (points - self._camera_position) @ self._axes
        depth = np.maximum(camera_points[..., 2], 0.1)
        pixels = self._centre + self._focal_length * camera_points[..., :2] / depth[..., None]
        return pixels.clip(-4 * SUPERSAMPLING * WIDTH, 4 * SUPERSAMPLING * WIDTH), depth

    def _list_draw_calls(self, drawing: Drawing) -> Iterator[DrawCall]:
        """Primitives on the floor have infinite depth, so the stable sort keeps their order."""
        for cylinder in drawing.cylinders:
            _, depth = self._project(np.array([cylinder.x, cylinder.y, cylinder.height / 2]))
            solid = cylinder.height > FLOOR_LAYER_HEIGHT
            yield float(depth) if solid else np.inf, partial(self._render_cylinder, cylinder)
        for _, width, points, colours in drawing.lines:
            pixels, depths = self._project(points)
            depths = depths.mean(axis=1)
            widths = (
                np.maximum(self._focal_length * width / depths, SUPERSAMPLING)
                .round()
                .astype(int)
                .tolist()
            )
            depths[points[..., 2].max(axis=1) < FLOOR_LAYER_HEIGHT] = np.inf
            ends, fills = pixels.reshape(-1, 4).tolist(), colours.astype(int).tolist()
            for depth, line, fill, pixel_width in zip(depths, ends, fills, widths, strict=True):
                yield float(depth), partial(self._image_draw.line, line, tuple(fill), pixel_width)
        for figure in drawing.figures:
            _, depth = self._project(np.array(figure.pose[:3]))
            yield float(depth) - 0.2 * figure.scale, partial(self._render_figure, figure)

    def _fill_hull(self, points: Floats, colour: tuple[int, ...]) -> None:
        pixels, _ = self._project(points)
        outline = pixels[ConvexHull(pixels, qhull_options="QJ").vertices] if np.ptp(pixels) else []
        if len(outline):
            self._image_draw.polygon(np.ravel(outline).tolist(), colour)

    def _render_solid(self, points: Floats, colour: Colour, opacity: float = 1.0) -> None:
        """Fill the hull of `points` in a darker shade, then the hull of its upper half."""
        alpha = round(255 * opacity)
        self._fill_hull(points, (*blend(colour, INK, 0.3), alpha))
        if len(upper := points[points[:, 2] >= points[:, 2].mean()]) > 3:
            self._fill_hull(upper, (*colour, alpha))

    def _render_cylinder(self, cylinder: Cylinder) -> None:
        x, y, radius, height, colour, opacity = cylinder
        rim = complex(x, y) + radius * np.exp(2j * np.pi * np.arange(32) / 32)
        self._render_solid(
            np.array([(p.real, p.imag, z) for p in rim for z in (0, height)]), colour, opacity
        )

    def _render_figure(self, figure: Figure) -> None:
        rotation = figure.scale * compute_rotation_matrix(np.array(figure.pose[3:])).T
        parts = [(part.vertices @ rotation + figure.pose[:3], part.colour) for part in figure.shape]
        for points, colour in sorted(parts, key=lambda part: part[0][:, 2].max()):
            self._render_solid(
                points, colour or figure.colour, GHOST_OPACITY if figure.ghost else 1
            )

    def _render_sidebar(self, drawing: Drawing, scene: Scene) -> None:
        image_draw, left, right, line_height = (
            self._image_draw,
            14 * SUPERSAMPLING,
            (SIDEBAR_WIDTH - 14) * SUPERSAMPLING,
            18 * SUPERSAMPLING,
        )
        image_draw.rectangle((0, 0, SUPERSAMPLING * SIDEBAR_WIDTH, SUPERSAMPLING * HEIGHT), FLOOR)
        image_draw.text(
            (left, 1.8 * line_height), printable(scene.task)[:14], INK, self._large_font, "ls"
        )
        subtitle = f"episode {scene.episode}, {scene.seconds:.1f} s"
        image_draw.text(
            (left, 2.9 * line_height), subtitle, blend(INK, FLOOR, 0.3), self._small_font, "ls"
        )
        legend, y = list(drawing.legend.items())[: MAX_SIDEBAR_LINES // 2], 3.5 * line_height
        for role, entry in legend:
            y += line_height
            self._render_legend_symbol(entry, left, y)
            text_left = left + 16 * SUPERSAMPLING
            text = self._truncate_text(role, right - text_left)
            image_draw.text((text_left, y), text, INK, self._small_font, "ls")
        y += line_height / 2
        for name in self._score_names[: MAX_SIDEBAR_LINES - len(legend)]:
            y += line_height
            value = format_score(scene.scores.get(name))
            label = self._truncate_text(
                get_score_label(name, scene.task, drawing.legend),
                right - left - self._small_font.getlength(f" {value}"),
            )
            image_draw.text((left, y), label, blend(INK, FLOOR, 0.3), self._small_font, "ls")
            image_draw.text((right, y), value, INK, self._small_font, "rs")

    def _render_legend_symbol(self, entry: LegendEntry, left: float, bottom: float) -> None:
        size = 10 * SUPERSAMPLING
        top, right, middle = bottom - size, left + size, bottom - size / 2
        if entry.symbol == "robot":
            arrow = [(left, top), (right, middle), (left, bottom), (left + size / 4, middle)]
            self._image_draw.polygon(arrow, entry.colour)
        elif entry.symbol == "goal":
            self._image_draw.ellipse((left, top, right, bottom), None, entry.colour, size // 5)
        else:
            box = left + size / 4, top, right - size / 4, bottom
            self._image_draw.rectangle(box, entry.colour)

    def _truncate_text(self, text: str, max_width: float) -> str:
        text = printable(text[:MAX_LABEL_LENGTH])
        while text and self._small_font.getlength(text) > max_width:
            text = text[:-1]
        return text
