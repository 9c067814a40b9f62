"""The papers' holonomic body: a planar force, linear drag and elastic contact."""

import cmath

import numpy as np

from marl_core.arrays import limit_length
from marl_core.dynamics.bodies import PUCK_STIFFNESS
from sim_bridge.bodies.group import BASE, POSITION, VELOCITY, Group
from sim_bridge.engine import GRAVITY, bullet

CUSHION_HEIGHT = 0.08  # m: level with a rover's hull
CUSHION_GAINS = 900.0, 50.0  # on the errors of height and vertical speed
PUCK_FILTER = 1 << 8  # a collision group that Bullet gives to nothing else
GROUND = 0  # the first body of each world


class Pucks(Group):
    """Pucks that float on an air cushion, so the ground neither holds nor slows them."""

    collision_filter = PUCK_FILTER, ~PUCK_FILTER

    @property
    def height(self) -> float:
        return CUSHION_HEIGHT

    def prepare(self, body: int, client: int) -> None:
        bullet.setCollisionFilterPair(body, GROUND, BASE, BASE, False, client)
        bullet.setCollisionFilterGroupMask(body, BASE, *self.collision_filter, client)
        bullet.changeDynamics(body, BASE, lateralFriction=0.0, physicsClientId=client)

    def actuate(self) -> None:
        motion = self.read()
        vx, vy, vz = motion[:, VELOCITY].T
        planar = self.team.drag * (self.wanted - vx - 1j * vy)
        if cap := self.team.speed_cap:  # a governor: no more force than reaches the cap
            planar = (limit_length(vx + 1j * vy + planar * self.dt, cap) - vx - 1j * vy) / self.dt
        lift = GRAVITY + CUSHION_GAINS[0] * (CUSHION_HEIGHT - motion[:, 2]) - CUSHION_GAINS[1] * vz
        force = self.team.mass * np.stack([planar.real, planar.imag, lift], axis=1)
        self.push(force, motion[:, POSITION])


def spring_apart(body: int, other: int, client: int, reach: float) -> bool:
    """Push a puck from another or a pillar for the next physics step, if it is within `reach`.

    Bullet's own soft contact is integrated implicitly, which damps the rebound, so pucks are kept
    out of each other's collision groups and get the spring as a force. Returns whether they touch.
    """
    here, there = (bullet.getBasePositionAndOrientation(b, client)[0] for b in (body, other))
    offset = complex(here[0] - there[0], here[1] - there[1])
    if abs(offset) >= reach:
        return False
    force = cmath.rect(PUCK_STIFFNESS * (reach - abs(offset)), cmath.phase(offset))
    for puck, f, at in ((body, force, here), (other, -force, there)):
        bullet.applyExternalForce(puck, BASE, (f.real, f.imag, 0), at, bullet.WORLD_FRAME, client)
    return True
