"""A team's URDF, preprocessed for PyBullet, with its mass properties and wheel geometry."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from marl_core.arrays import Floats
from marl_core.config.body_types import DEFAULT_RADIUS
from marl_core.config.team import Team
from marl_core.config.urdf import compute_total_mass, find_mesh_file, read_urdf
from marl_core.dynamics.rotations import compute_rotation_matrix, rotate_to_shared
from marl_core.errors import InputError, unknown
from sim_bridge import URDF_DIRECTORY
from sim_bridge.engine import bullet

BASE = -1
FLAGS = bullet.URDF_USE_INERTIA_FROM_FILE | bullet.URDF_USE_IMPLICIT_CYLINDER
# PyBullet would give a link that has no <inertial>, such as base_footprint, a mass of 1 kg.
MASSLESS = '<inertial><mass value="1e-6"/><inertia ixx="1e-9" iyy="1e-9" izz="1e-9"/></inertial>'
# Limits of a wheel's moment of inertia about its axle, in units of robot mass * wheel radius².
# Below the minimum, PyBullet's solver does not converge and the wheel transmits little torque.
MIN_WHEEL_INERTIA, MAX_WHEEL_INERTIA = 0.01, 10.0


class Wheel(NamedTuple):
    link: int
    hub: Sequence[float]
    axis: Floats
    radius: float


class RobotModel:
    """Every joint but a wheel's is fixed. Lengths are scaled, and in the root link's frame.

    `centre` is the centre of mass of all links, and `inertia` is the inertia tensor about it.
    """

    def __init__(self, team: Team) -> None:
        self.team = team
        self.source = team.urdf or URDF_DIRECTORY / f"{team.body}.urdf"
        self.scale = 1.0 if team.urdf else team.radius / DEFAULT_RADIUS
        robot = read_urdf(self.source)
        self._mass_scale = team.mass / compute_total_mass(robot)
        self._directory = tempfile.TemporaryDirectory(prefix="marl-urdf-")
        self._file = Path(self._directory.name, "robot.urdf")
        ElementTree.ElementTree(self._simplify_urdf(robot)).write(self._file)
        self._wheel_moments: dict[int, list[float]] = {}  # overrides, by link
        client = bullet.connect(bullet.DIRECT)
        try:
            self._measure_body(self.load(client, (0, 0, 0), 0.0), client)
        except bullet.error:
            raise InputError(f"urdf {self.source}: PyBullet cannot load it") from None
        finally:
            bullet.disconnect(client)

    def _simplify_urdf(self, robot: Element) -> Element:
        for link in robot.findall("link"):
            link[:] = [part for part in link if part.tag != "visual"]
            if not float(next((m.get("value", 0) for m in link.iter("mass")), 0)):
                link[:] = [*link.findall("collision"), ElementTree.fromstring(MASSLESS)]
        for mesh in robot.findall("link/collision/geometry/mesh"):
            mesh.set("filename", str(find_mesh_file(mesh.get("filename", ""), self.source)))
        joints = {joint.get("name", ""): joint for joint in robot.findall("joint")}
        continuous = [name for name, joint in joints.items() if joint.get("type") == "continuous"]
        wheels = self.team.drive.wheels or continuous * (self.team.body == "rover")
        for name in wheels:
            if name not in joints:
                raise InputError(f"urdf {self.source}: {unknown('wheel joint', name, joints)}")
        for name, joint in joints.items():
            joint.set("type", "continuous" if name in wheels else "fixed")
        return robot

    def load(self, client: int, position: Sequence[float], yaw: float) -> int:
        orientation = bullet.getQuaternionFromEuler((0, 0, yaw))
        body: int = bullet.loadURDF(
            str(self._file),
            position,
            orientation,
            globalScaling=self.scale,
            flags=FLAGS,
            physicsClientId=client,
        )
        # Above scale 1, inertia grows linearly: the actuators could not rotate more in time.
        inertia_scale = min(self.scale**2, self.scale)
        for link in range(BASE, bullet.getNumJoints(body, client)):
            mass, _, inertia = bullet.getDynamicsInfo(body, link, client)[:3]
            bullet.changeDynamics(
                body,
                link,
                mass=mass * self._mass_scale,
                localInertiaDiagonal=[axis * self._mass_scale * inertia_scale for axis in inertia],
                physicsClientId=client,
            )
        for link, moments in self._wheel_moments.items():
            bullet.changeDynamics(body, link, localInertiaDiagonal=moments, physicsClientId=client)
        # With maxJointVelocity, changeDynamics ignores the link index and changes the base.
        bullet.changeDynamics(
            body,
            BASE,
            linearDamping=0.0,
            angularDamping=0.0,
            maxJointVelocity=1000.0,
            physicsClientId=client,
        )
        return body

    def _measure_body(self, body: int, client: int) -> None:
        self.links = range(BASE, bullet.getNumJoints(body, client))
        # PyBullet reports each link's pose in its principal inertial frame.
        frames = [bullet.getBasePositionAndOrientation(body, client)]
        frames += [bullet.getLinkState(body, k, physicsClientId=client)[:2] for k in self.links[1:]]
        positions, orientations = map(np.array, zip(*frames, strict=True))
        masses, _, moments, *_ = zip(
            *(bullet.getDynamicsInfo(body, link, client) for link in self.links), strict=True
        )
        self._inertial_pose = (
            (positions[0], orientations[0])
            if positions[0].any() or orientations[0, :3].any()
            else None
        )
        self.centre = np.average(positions, axis=0, weights=masses)
        axes, offsets = compute_rotation_matrix(orientations), positions - self.centre
        second_moment = np.einsum("l,li,lj->ij", masses, offsets, offsets)
        self.inertia = np.einsum("lik,lk,ljk->ij", axes, moments, axes)
        self.inertia += np.trace(second_moment) * np.eye(3) - second_moment
        if not np.linalg.eigvalsh(self.inertia).min() > 1e-7 * self.team.mass:
            raise InputError(
                f"urdf {self.source}: the robot has no inertia about some axis. Give its links "
                "positive <inertia> moments, each at most the sum of the other two"
            )
        self.wheels = []
        for link in self.links[1:]:
            joint = bullet.getJointInfo(body, link, client)
            if joint[2] != bullet.JOINT_FIXED:
                hub = bullet.getLinkState(body, link, physicsClientId=client)[4]
                radius = _measure_wheel_radius(body, link, client)
                self.wheels.append(Wheel(link, hub, axes[link + 1] @ joint[13], radius))
                if self.team.urdf:
                    self._validate_wheel(body, link, client, radius)

    def _validate_wheel(self, body: int, link: int, client: int, radius: float) -> None:
        """Raise InputError if the wheel cannot drive. Too small an inertia is overridden."""
        joint = bullet.getJointInfo(body, link, client)
        prefix = f"urdf {self.source}: wheel link {joint[12].decode()!r}"
        if not bullet.getCollisionShapeData(body, link, client):
            raise InputError(f"{prefix} has no <collision>")
        moments = bullet.getDynamicsInfo(body, link, client)[2]
        axle_moment, unit = np.square(joint[13]) @ moments, self.team.mass * radius**2
        if axle_moment > MAX_WHEEL_INERTIA * unit:
            raise InputError(
                f"{prefix} has an inertia of {axle_moment:g} kg m² about its axle; the maximum "
                f"for this mass and radius is {MAX_WHEEL_INERTIA * unit:.2g}"
            )
        if axle_moment < MIN_WHEEL_INERTIA * unit:
            self._wheel_moments[link] = np.maximum(moments, MIN_WHEEL_INERTIA * unit).tolist()

    def at_root(self, motion: Floats) -> Floats:
        """Convert `motion` [body, 13] from the root link's inertial frame to its link frame."""
        if self._inertial_pose is None:
            return motion
        position, (x, y, z, w) = self._inertial_pose
        inverse_rotation = np.array([[w, z, -y, x], [-z, w, x, y], [y, -x, w, z], [-x, -y, -z, w]])
        motion[:, 3:7] = motion[:, 3:7] @ inverse_rotation
        offset = rotate_to_shared(compute_rotation_matrix(motion[:, 3:7]), position)
        motion[:, :3] -= offset
        motion[:, 7:10] -= np.cross(motion[:, 10:], offset)
        return motion


def _measure_wheel_radius(body: int, link: int, client: int) -> float:
    """Return the radius in m. Only a mesh uses its bounding box, which includes a margin."""
    for _, _, kind, size, *_ in bullet.getCollisionShapeData(body, link, client)[:1]:
        if kind in (bullet.GEOM_SPHERE, bullet.GEOM_CYLINDER):
            return float(size[kind == bullet.GEOM_CYLINDER])
    lower, upper = bullet.getAABB(body, link, client)
    return float(upper[2] - lower[2]) / 2
