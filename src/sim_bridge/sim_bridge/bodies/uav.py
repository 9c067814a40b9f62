"""A quadrotor: velocity, altitude and attitude loops over four lagging, limited rotors."""

import numpy as np

from marl_core.arrays import Bools, Floats, limit_length
from marl_core.config.body_types import DEFAULT_RADIUS
from marl_core.dynamics.rotations import compute_rotation_matrix, rotate_to_body, rotate_to_shared
from sim_bridge.bodies.group import BASE, POSITION, QUATERNION, SPIN, VELOCITY, Group
from sim_bridge.engine import GRAVITY, bullet

ARM = 0.064  # m from the centre to a rotor along each axis, as in uav.urdf
DRAG_ARM = 0.016  # m: a rotor's reaction torque over its thrust
THRUST_TO_WEIGHT = 2.5
MOTOR_LAG = 0.025  # s

VELOCITY_GAIN = 3.5  # 1/s
MAX_ACCELERATION = 4.0  # m/s², a tilt of 22 degrees
CLIMB_GAINS = 25.0, 9.0  # on the errors of height and vertical speed
TILT_GAIN = 230.0  # 1/s²
SPIN_GAINS = np.array([23.0, 23.0, 5.0])  # 1/s
CRASH_SHARE = 0.3  # of its altitude, below which a UAV has fallen


class Uavs(Group):
    """Quadrotors that start in a hover and hold their altitude."""

    def design(self, count: int) -> None:
        drive, size = self.team.drive, self.team.radius / DEFAULT_RADIUS
        arm = drive.arm / np.sqrt(2) if drive.arm else ARM * size
        x, y = np.array([[1, -1, -1, 1], [1, 1, -1, -1]]) * arm
        reaction = np.array([1, -1, 1, -1]) * DRAG_ARM * size
        self.mixer = np.array([np.ones(4), y, -x, reaction])  # thrusts to (lift, body torque)
        self.unmixer = np.linalg.inv(self.mixer)
        hover = self.team.mass * GRAVITY / 4
        self.thrust = np.full((count, 4), hover)
        most = drive.thrust_to_weight or THRUST_TO_WEIGHT
        self.max_thrust = np.full_like(self.thrust, most * hover)
        self._follow = -np.expm1(-self.dt / (drive.motor_lag or MOTOR_LAG))
        self._acceleration = drive.acceleration or MAX_ACCELERATION

    @property
    def height(self) -> float:
        return self.team.altitude

    def prepare(self, body: int, client: int) -> None:
        for link in self.model.links:
            bullet.changeDynamics(body, link, lateralFriction=0.3, physicsClientId=client)

    def actuate(self) -> None:
        motion = self.read()
        rotation = compute_rotation_matrix(motion[:, QUATERNION])
        asked = np.einsum("ij,bj->bi", self.unmixer, self._control(motion, rotation))
        asked = np.clip(asked, 0.0, self.max_thrust)
        self.thrust += (asked - self.thrust) * self._follow
        wrench = np.einsum("ij,bj->bi", self.mixer, self.thrust)
        centre = motion[:, POSITION] + rotation @ self.model.centre
        self.push(rotation[:, :, 2] * wrench[:, :1], centre)
        torques = rotate_to_shared(rotation, wrench[:, 1:]).tolist()
        for (body, client), torque in zip(self.handles, torques, strict=True):
            bullet.applyExternalTorque(body, BASE, torque, bullet.WORLD_FRAME, client)

    def _control(self, motion: Floats, rotation: Floats) -> Floats:
        """The lift and body torque that the loops ask for, [body, 4]."""
        vx, vy, vz = motion[:, VELOCITY].T
        planar = limit_length(VELOCITY_GAIN * (self.wanted - vx - 1j * vy), self._acceleration)
        climb = CLIMB_GAINS[0] * (self.team.altitude - motion[:, 2]) - CLIMB_GAINS[1] * vz
        upward = GRAVITY + np.clip(climb, -GRAVITY / 2, GRAVITY)
        axis = rotate_to_body(rotation, np.stack([planar.real, planar.imag, upward], axis=1))
        axis /= np.sqrt(np.abs(planar) ** 2 + upward**2)[:, None]
        angular = -SPIN_GAINS * rotate_to_body(rotation, motion[:, SPIN])
        angular[:, 0] -= TILT_GAIN * axis[:, 1]
        angular[:, 1] += TILT_GAIN * axis[:, 0]
        angular[:, 2] += SPIN_GAINS[2] * self.twist[:, 2]
        lift = self.team.mass * upward / np.maximum(rotation[:, 2, 2], 0.5)
        return np.column_stack([lift, angular @ self.model.inertia])

    def crashes(self, motion: Floats) -> Bools:
        fallen = motion[:, 2] < CRASH_SHARE * self.team.altitude
        self.max_thrust[fallen] = 0.0
        return fallen


def cancel_contact_torque(body: int, client: int, static_bodies: range) -> None:
    """Reverse the torque that walls and pillars applied to a UAV in the last physics step.

    They then push on it as on a spherical cage. A push on the rim of a tilted disc would instead
    increase the tilt until the UAV fell.
    """
    for point in bullet.getContactPoints(body, physicsClientId=client):
        _, _, other, _, _, position, _, normal, _, force, *_ = point
        if other in static_bodies and force:
            centre = bullet.getBasePositionAndOrientation(body, client)[0]
            torque = force * np.cross(normal, np.subtract(position, centre))
            bullet.applyExternalTorque(body, BASE, torque.tolist(), bullet.WORLD_FRAME, client)
