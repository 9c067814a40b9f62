"""One team's bodies in all worlds, so that its control loops run as arrays."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from marl_core.arrays import Bools, Floats
from sim_bridge.bodies.robot_model import BASE, RobotModel
from sim_bridge.engine import bullet

POSITION, QUATERNION, VELOCITY, SPIN = np.s_[:3], np.s_[3:7], np.s_[7:10], np.s_[10:]


class Group(ABC):
    """Arrays are [body, ...]."""

    collision_filter = 1, -1  # Bullet's own group and mask for a moving body

    def __init__(
        self,
        blueprint: RobotModel,
        dt: float,
        clients: Sequence[int],
        position: Floats,
        yaw: Floats,
    ) -> None:
        self.model, self.team = blueprint, blueprint.team
        self.dt = dt
        self.design(len(clients))
        self.handles = [  # (body, physics client)
            (blueprint.load(client, (*xy, self.height), angle), client)
            for client, xy, angle in zip(clients, position, yaw, strict=True)
        ]
        for body, client in self.handles:
            self.prepare(body, client)

    def design(self, count: int) -> None:  # noqa: B027
        """Set up the control of this many bodies, from the blueprint and the team's `drive`."""

    def read(self) -> Floats:
        """[body, 13] in the shared frame: POSITION, QUATERNION, VELOCITY and SPIN."""
        numbers: list[float] = []
        for body, client in self.handles:
            position, quaternion = bullet.getBasePositionAndOrientation(body, client)
            velocity, spin = bullet.getBaseVelocity(body, client)
            numbers += position + quaternion + velocity + spin
        return self.model.at_root(np.array(numbers).reshape(-1, 13))

    def push(self, force: Floats, position: Floats) -> None:
        """Apply shared-frame forces at these points for the next physics step."""
        for (body, client), f, at in zip(
            self.handles, force.tolist(), position.tolist(), strict=True
        ):
            bullet.applyExternalForce(body, BASE, f, at, bullet.WORLD_FRAME, client)

    def command(self, twist: Floats, yaw: Floats) -> None:
        """Hold body-frame twists [body, 3] until the next command."""
        self.twist = twist
        self.wanted = (twist[:, 0] + 1j * twist[:, 1]) * np.exp(1j * yaw)

    def crashes(self, motion: Floats) -> Bools:
        """Which bodies have fallen, given what `read` returned."""
        return np.zeros(len(motion), dtype=bool)

    @property
    @abstractmethod
    def height(self) -> float:
        """Height of the body's origin when it is at rest."""

    @abstractmethod
    def prepare(self, body: int, client: int) -> None:
        """Set up one loaded body's contacts."""

    @abstractmethod
    def actuate(self) -> None:
        """Run the control loops for the next physics step."""
