"""A drawing as markers for RViz."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Quaternion
from std_msgs.msg import ColorRGBA
from trimesh.transformations import quaternion_from_matrix
from visualization_msgs.msg import Marker, MarkerArray

from marl_bringup.live.text import printable
from marl_bringup.view.drawing import GHOST_OPACITY, INK, Drawing, Figure
from marl_bringup.view.score_labels import format_score
from marl_core.dynamics.rotations import compute_rotation_matrix
from marl_core.fleet.visualization_messages import Scene

TYPES = {"box": Marker.CUBE, "cylinder": Marker.CYLINDER, "sphere": Marker.SPHERE}
TEXT_HEIGHT = 0.14  # m
LIFETIME_SECONDS = 5  # so that RViz does not go on showing a fleet that has ended


class Markers:
    """Markers keep their ids and the rest are deleted, since DELETEALL makes RViz flicker."""

    def __init__(self, frame: str) -> None:
        self._frame = frame
        self._counts: Counter[str] = Counter()

    def message(self, drawing: Drawing, scene: Scene) -> MarkerArray:
        markers = list(_markers(drawing, scene))
        counts: Counter[str] = Counter()
        for marker in markers:
            marker.id = counts[marker.ns]
            marker.lifetime.sec = LIFETIME_SECONDS
            counts[marker.ns] += 1
        for ns, before in self._counts.items():
            markers += [
                Marker(ns=ns, id=n, action=Marker.DELETE) for n in range(counts[ns], before)
            ]
        self._counts = counts
        for marker in markers:
            marker.header.frame_id = self._frame  # with no stamp, it needs no clock
        return MarkerArray(markers=markers)


def _markers(drawing: Drawing, scene: Scene) -> Iterator[Marker]:
    for figure in drawing.figures:
        yield from _parts(figure)
    for x, y, radius, height, colour, opacity in drawing.cylinders:
        size = 2 * radius, 2 * radius, height
        yield _marker("objects", Marker.CYLINDER, (x, y, height / 2), size, colour, opacity)
    for layer, width, points, colours in drawing.lines:
        marker = _marker(layer, Marker.LINE_LIST, (0, 0, 0), (width, 0, 0), INK)
        marker.points = [
            Point(x=x, y=y, z=z) for x, y, z in points.reshape(-1, 3).astype(float).tolist()
        ]
        marker.colors = [
            end for colour in map(_colour, colours.tolist()) for end in (colour, colour)
        ]
        yield marker
    texts = [("names", *label) for label in drawing.labels]
    if scene.scores:
        lines = (f"{printable(name)}={format_score(value)}" for name, value in scene.scores.items())
        texts.append(("scores", "\n".join(lines), (-scene.arena, scene.arena, 1.5), INK))
    for ns, text, position, colour in texts:
        marker = _marker(ns, Marker.TEXT_VIEW_FACING, position, (0, 0, TEXT_HEIGHT), colour)
        marker.text = text
        yield marker


def _parts(figure: Figure) -> Iterator[Marker]:
    placed = np.eye(4)
    placed[:3, :3], placed[:3, 3] = (
        compute_rotation_matrix(np.array(figure.pose[3:])),
        figure.pose[:3],
    )
    for part in figure.shape:
        own = part.transform.copy()
        own[:3, 3] *= figure.scale
        transform = placed @ own
        marker = _marker(
            "claims" if figure.ghost else "robots",
            TYPES.get(part.kind, Marker.MESH_RESOURCE),
            transform[:3, 3],
            part.size * figure.scale,
            part.colour or figure.colour,
            GHOST_OPACITY if figure.ghost else 1.0,
        )
        w, x, y, z = quaternion_from_matrix(transform).tolist()
        marker.pose.orientation = Quaternion(x=x, y=y, z=z, w=w)
        if part.kind not in TYPES:
            marker.mesh_resource = Path(part.kind).as_uri()
        yield marker


def _marker(
    ns: str, kind: int, position: Any, size: Any, colour: Any, opacity: float = 1.0
) -> Marker:
    marker = Marker(ns=ns, type=kind, color=_colour(colour))
    marker.color.a = opacity
    place, scale = marker.pose.position, marker.scale
    place.x, place.y, place.z = map(float, position)
    scale.x, scale.y, scale.z = map(float, size)
    return marker


def _colour(colour: Any) -> ColorRGBA:
    red, green, blue = colour
    return ColorRGBA(r=red / 255, g=green / 255, b=blue / 255, a=1.0)
