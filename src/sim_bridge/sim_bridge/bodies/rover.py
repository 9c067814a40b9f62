"""A differential-drive base: two torque-limited wheel motors, and friction with the ground."""

import numpy as np

from marl_core.arrays import Floats
from marl_core.errors import InputError
from sim_bridge.bodies.group import Group
from sim_bridge.engine import GRAVITY, bullet

ACCELERATION, TURN_ACCELERATION = 2.5, 20.0  # m/s² and rad/s², which the base ramps its commands at
TRACTION = 0.4  # the most that one wheel's motor pulls, as a share of the rover's weight


class Rovers(Group):
    """Rovers that follow a forward speed and a yaw rate. Only their wheels have friction."""

    _ramp: Floats | float = 0.0
    _sent: Floats | float = np.inf

    def design(self, count: int) -> None:
        wheels, drive = self.model.wheels, self.team.drive
        left = np.array([wheel.hub[1] for wheel in wheels])
        axis = np.array([wheel.axis[1] for wheel in wheels])
        if not ((left > 0).any() and (left < 0).any() and (np.abs(axis) > 0.99).all()):
            raise InputError(
                f"urdf {self.model.source}: a rover faces +x, and has continuous joints along "
                "y on both sides. If it has others too, name the driven ones in drive.wheels"
            )
        radius = np.array([wheel.radius for wheel in wheels])
        self.wheels = [wheel.link for wheel in wheels]
        self._gearing = np.array([np.ones_like(left), -left]) * np.sign(axis) / radius
        self._torque = ((drive.traction or TRACTION) * self.team.mass * GRAVITY * radius).tolist()
        ramps = drive.acceleration or ACCELERATION, drive.turn_acceleration or TURN_ACCELERATION
        self._step = np.array(ramps) * self.dt
        self._fastest = np.array([np.inf, drive.turn_rate or np.inf])

    @property
    def height(self) -> float:
        return max(wheel.radius - wheel.hub[2] for wheel in self.model.wheels)

    def prepare(self, body: int, client: int) -> None:
        for link in self.model.links:
            friction = float(link in self.wheels)
            bullet.changeDynamics(body, link, lateralFriction=friction, physicsClientId=client)

    def command(self, twist: Floats, yaw: Floats) -> None:
        self._asked = np.clip(twist[:, ::2], -self._fastest, self._fastest)

    def actuate(self) -> None:
        self._ramp = np.minimum(
            np.maximum(self._asked, self._ramp - self._step), self._ramp + self._step
        )
        rates = self._ramp[:, :1] * self._gearing[0] + self._ramp[:, 1:] * self._gearing[1]
        for changed in np.flatnonzero((rates != self._sent).any(axis=1)).tolist():
            body, client = self.handles[changed]
            bullet.setJointMotorControlArray(
                body,
                self.wheels,
                bullet.VELOCITY_CONTROL,
                targetVelocities=rates[changed].tolist(),
                forces=self._torque,
                physicsClientId=client,
            )
        self._sent = rates
