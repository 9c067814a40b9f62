"""A drawing as the 3D scene of the page. viser sends only the properties that change."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import trimesh
import viser

from marl_bringup.view.drawing import FLOOR, GHOST_OPACITY, SKY, Cylinder, Drawing, Figure
from marl_bringup.view.shapes import Colour, Shape

UPRIGHT = (1.0, 0.0, 0.0, 0.0)
EYE = np.array([0.45, -2.15, 1.8])  # in half-widths of the arena
FIELD_OF_VIEW = 0.8  # rad, vertical
MIN_ASPECT = 1.3  # a narrower canvas gets a larger vertical field of view


def _linear(colours: Any) -> Any:
    """The browser takes an array of colours as linear light, not as sRGB."""
    return (255 * (np.asarray(colours) / 255) ** 2.2).round().astype(np.uint8)


def _fit_field_of_view(camera: viser.CameraHandle) -> None:
    """Keep the whole width of the arena visible, at any aspect ratio."""
    if camera.image_width and camera.image_height:
        scale = max(MIN_ASPECT / camera.aspect, 1.0)
        camera.fov = 2 * math.atan(scale * math.tan(FIELD_OF_VIEW / 2))


class Canvas:
    """All robots of one shape share a few batched meshes, so a frame is a few messages."""

    def __init__(self, server: viser.ViserServer, on_click: Callable[[str], None]) -> None:
        self._server, self._scene, self._on_click = server, server.scene, on_click
        self._nodes: dict[Hashable, Any] = {}
        self._drawn: set[Hashable] = set()
        self._numbers = count()
        self._names: dict[Hashable, list[str]] = {}  # of each batch's robots
        self._meshes: dict[Shape, dict[Colour | None, Any]] = {}
        self._cylinder = trimesh.creation.cylinder(1.0, segment=[(0, 0, 0), (0, 0, 1)], sections=48)
        self._arena = 0.0
        self._scene.set_background_image(np.full((2, 2, 3), SKY, np.uint8), format="png")
        self._scene.configure_default_lights(cast_shadow=False)
        self._scene.configure_environment_map("city", environment_intensity=0.5)
        server.initial_camera.fov = FIELD_OF_VIEW

        @server.on_client_connect
        def track_aspect(client: viser.ClientHandle) -> None:
            client.camera.on_update(_fit_field_of_view)
            _fit_field_of_view(client.camera)

    def show(self, drawing: Drawing) -> None:
        self._drawn = set()
        with self._server.atomic():
            self._show_floor(drawing.arena)
            self._show_figures(drawing.figures)
            for opacity in {cylinder.opacity for cylinder in drawing.cylinders}:
                self._show_cylinders([c for c in drawing.cylinders if c.opacity == opacity])
            for layer, width, points, colours in drawing.lines:
                self._place(
                    (layer, width),
                    partial(self._scene.add_line_segments, thickness=width),
                    points=points.astype(np.float32),
                    colors=_linear(np.repeat(colours[:, None], 2, axis=1)),
                )
            add_label = partial(
                self._scene.add_label, anchor="bottom-center", font_screen_scale=0.9
            )
            for number, (text, position, _) in enumerate(drawing.labels):
                self._place(("label", number), add_label, text=text, position=position)
            for key in self._nodes.keys() - self._drawn:
                self._nodes[key].visible = False

    def _place(self, key: Hashable, add: Callable[..., Any], **properties: Any) -> None:
        """Update the node for `key`, or `add` it."""
        self._drawn.add(key)
        if key not in self._nodes:
            self._nodes[key] = add(f"/{next(self._numbers)}", **properties)
        for name, value in {**properties, "visible": True}.items():
            setattr(self._nodes[key], name, value)

    def _show_floor(self, half: float) -> None:
        """The camera is put back only when the arena becomes another size altogether."""
        add = partial(
            self._scene.add_image, image=np.full((2, 2, 3), FLOOR, np.uint8), format="png"
        )
        self._place("floor", add, render_width=2.0 * half, render_height=2.0 * half)
        if not 0.67 * self._arena < half < 1.5 * self._arena:
            self._arena = half
            clients = self._server.get_clients().values()
            cameras: list[Any] = [self._server.initial_camera, *(c.camera for c in clients)]
            for camera in cameras:
                camera.position, camera.look_at = EYE * (1.1 * half + 0.2), (0.0, -0.1 * half, 0.0)

    def _show_figures(self, figures: list[Figure]) -> None:
        batches = defaultdict(list)
        for figure in figures:
            batches[figure.shape, figure.ghost].append(figure)
        for (shape, ghost), batch in batches.items():
            poses = np.array([figure.pose for figure in batch], np.float32)
            for colour, mesh in self._meshes_of(shape).items():
                key = shape, ghost, colour
                self._names[key] = [figure.name for figure in batch]
                self._place(
                    key,
                    partial(self._add_robots, key, mesh, GHOST_OPACITY if ghost else None),
                    batched_positions=poses[:, :3].copy(),
                    batched_wxyzs=np.roll(poses[:, 3:], 1, axis=1),
                    batched_scales=np.array([figure.scale for figure in batch], np.float32),
                    batched_colors=_linear([colour or figure.colour for figure in batch]),
                )

    def _meshes_of(self, shape: Shape) -> dict[Colour | None, Any]:
        if shape not in self._meshes:
            self._meshes[shape] = {
                colour: trimesh.util.concatenate(
                    [trimesh.Trimesh(p.vertices, p.faces) for p in shape if p.colour == colour]
                )
                for colour in {part.colour for part in shape}
            }
        return self._meshes[shape]

    def _add_batch(self, mesh: Any, name: str, **properties: Any) -> Any:
        return self._scene.add_batched_meshes_simple(
            name, mesh.vertices, mesh.faces, lod="off", flat_shading=True, **properties
        )

    def _add_robots(
        self, key: Hashable, mesh: Any, opacity: float | None, name: str, **properties: Any
    ) -> Any:
        def choose(event: Any) -> None:
            if event.instance_index in range(len(names := self._names[key])):
                self._on_click(names[event.instance_index])

        node = self._add_batch(mesh, name, opacity=opacity, **properties)
        node.on_click(choose)
        return node

    def _show_cylinders(self, cylinders: list[Cylinder]) -> None:
        opacity = cylinders[0].opacity
        self._place(
            ("cylinders", opacity),
            partial(self._add_batch, self._cylinder, opacity=opacity if opacity < 1 else None),
            batched_positions=np.array([(c.x, c.y, 0) for c in cylinders], np.float32),
            batched_wxyzs=np.array([UPRIGHT] * len(cylinders), np.float32),
            batched_scales=np.array(
                [(c.radius, c.radius, c.height) for c in cylinders], np.float32
            ),
            batched_colors=_linear([c.colour for c in cylinders]),
        )
