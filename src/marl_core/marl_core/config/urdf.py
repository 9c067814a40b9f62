"""Reading a user's URDF file."""

import math
import os
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from marl_core.errors import InputError


def read_urdf(path: Path | str) -> Element:
    """Return the <robot> element. Raises InputError if it or an <inertial> is invalid."""
    try:
        robot = ElementTree.parse(path).getroot()
    except OSError as error:
        raise InputError(f"urdf {path}: {error.strerror}") from None
    except ElementTree.ParseError as error:
        raise InputError(f"urdf {path} is not valid XML: {error}") from None
    has_macros = any("xacro" in part.tag or "${" in str(part.attrib) for part in robot.iter())
    if has_macros:
        raise InputError(f"urdf {path} contains xacro macros. Expand them: xacro FILE > robot.urdf")
    if robot.tag != "robot" or robot.find("link/collision") is None:
        raise InputError(f"urdf {path} has no <robot> with a link that has a <collision>")
    for link in robot.findall("link"):
        for element in (*link.findall("inertial/mass"), *link.findall("inertial/inertia")):
            try:
                _validate_inertial_element(element)
            except ValueError as error:
                raise InputError(
                    f"urdf {path}: link {link.get('name')!r}: invalid <{element.tag}>: {error}"
                ) from None
    if not compute_total_mass(robot) > 0:
        raise InputError(f"urdf {path} has no link with an <inertial> mass")
    return robot


def _validate_inertial_element(element: Element) -> None:
    """Raise ValueError for a value that is not a finite number, or a negative mass or moment."""
    is_mass = element.tag == "mass"
    for key in ("value",) if is_mass else ("ixx", "iyy", "izz", "ixy", "ixz", "iyz"):
        value = float(element.get(key, "" if is_mass else "0"))
        if not math.isfinite(value):
            raise ValueError(f"{key}={value:g} is not finite")
        if value < 0 and key not in ("ixy", "ixz", "iyz"):
            raise ValueError(f"{key}={value:g} is negative")


def compute_total_mass(robot: Element) -> float:
    return sum(float(mass.get("value", "")) for mass in robot.findall("link/inertial/mass"))


def find_mesh_file(name: str, urdf: Path | str) -> Path:
    """Resolve `package://` in the URDF's parent directories, then in AMENT_PREFIX_PATH."""
    urdf = Path(urdf).absolute()
    candidates = [urdf.parent / name.removeprefix("file://")]
    if name.startswith("package://"):
        prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
        directories = [*urdf.parents, *(Path(prefix, "share") for prefix in prefixes if prefix)]
        candidates = [directory / name.removeprefix("package://") for directory in directories]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise InputError(f"urdf {urdf}: mesh {name} is not found")
