"""Robots' visible shapes, read from their URDF files."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
import yourdfpy  # type: ignore[import-untyped]

from marl_core.arrays import Floats, Ints
from marl_core.config.body_types import DEFAULT_RADIUS
from marl_core.config.urdf import find_mesh_file
from marl_core.errors import InputError
from marl_core.fleet.visualization_messages import RobotState
from marl_core.scenario import Scenario
from sim_bridge import URDF_DIRECTORY

type Colour = tuple[int, int, int]

PAINTED = ("hull", "puck", "front", "rear")  # materials of the shipped bodies
SECTIONS = 24  # of a cylinder


@dataclass(frozen=True, eq=False)
class Part:
    """One `<visual>`, with every joint at zero."""

    kind: str  # box, cylinder, sphere, or the path of a mesh file
    size: Floats  # [3]: its extents, or a mesh file's scale
    transform: Floats  # [4, 4], into the robot's frame
    colour: Colour | None  # None takes the role's
    vertices: Floats  # [vertex, 3], in the robot's frame
    faces: Ints


type Shape = tuple[Part, ...]


class Shapes:
    """A team's own URDF as it is, or else its body's, scaled to the robot. Raises InputError."""

    def __init__(self, scenario: Scenario | None = None) -> None:
        teams = scenario.teams if scenario else []
        self._own = {team.name: read_shape(Path(team.urdf)) for team in teams if team.urdf}

    def of(self, robot: RobotState) -> tuple[Shape, float]:
        """Its shape and scale."""
        for team, shape in self._own.items():
            if shape and re.fullmatch(rf"{team}\d+", robot.name):
                return shape, 1.0
        return read_shape(URDF_DIRECTORY / f"{robot.body}.urdf"), robot.radius / DEFAULT_RADIUS


@cache
def read_shape(path: Path) -> Shape:
    """A file with no visuals is drawn by its collision shapes."""
    try:
        urdf = yourdfpy.URDF.load(str(path), load_meshes=False)
        links = urdf.robot.links
        kind = "visuals" if any(link.visuals for link in links) else "collisions"
        return tuple(
            _part(path, urdf, link.name, each) for link in links for each in getattr(link, kind)
        )
    except InputError:
        raise
    except Exception as error:  # the readers of XML and of meshes share no base class
        raise InputError(f"urdf {path}: cannot draw it: {error}") from None


def _part(path: Path, urdf: Any, link: str, element: Any) -> Part:
    kind, size, mesh = _geometry(element.geometry, path)
    transform = urdf.get_transform(link) @ (np.eye(4) if element.origin is None else element.origin)
    vertices = trimesh.transform_points(mesh.vertices * size, transform)
    colour = None
    material = getattr(element, "material", None)
    if material and not (path.parent == URDF_DIRECTORY and material.name in PAINTED):
        named = [each for each in urdf.robot.materials if each.name == material.name]
        for each in filter(lambda each: each.color, [*named, material]):
            red, green, blue = (round(255 * share) for share in each.color.rgba[:3].clip(0, 1))
            colour = red, green, blue
    return Part(kind, size, transform, colour, vertices, np.asarray(mesh.faces))


def _geometry(geometry: Any, urdf: Path) -> tuple[str, Floats, Any]:
    if box := geometry.box:
        return "box", np.array(box.size), trimesh.creation.box()
    if cylinder := geometry.cylinder:
        size = np.array([2 * cylinder.radius, 2 * cylinder.radius, cylinder.length])
        return "cylinder", size, trimesh.creation.cylinder(0.5, 1.0, SECTIONS)
    if sphere := geometry.sphere:
        return "sphere", np.full(3, 2 * sphere.radius), trimesh.creation.icosphere(2, 0.5)
    file = find_mesh_file(geometry.mesh.filename, urdf)
    scale = np.ones(3) * (1.0 if geometry.mesh.scale is None else geometry.mesh.scale)
    return str(file.resolve()), scale, trimesh.load_mesh(file)
