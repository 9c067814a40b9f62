"""The static bodies of a PyBullet world: ground, walls and pillars."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from marl_core.arrays import Ints
from marl_core.state import Objects
from sim_bridge.bodies.group import BASE
from sim_bridge.bodies.puck import Pucks
from sim_bridge.engine import bullet

STATIC = 2  # Bullet's collision group for static bodies


def _create_static_body(
    client: int, position: Sequence[float], friction: float, shape: int, **dimensions: Any
) -> int:
    collision_shape = bullet.createCollisionShape(shape, **dimensions, physicsClientId=client)
    body: int = bullet.createMultiBody(
        0,
        collision_shape,
        basePosition=position,
        useMaximalCoordinates=True,
        physicsClientId=client,
    )
    bullet.changeDynamics(body, BASE, lateralFriction=friction, physicsClientId=client)
    return body


def build_ground(client: int) -> None:
    _create_static_body(client, (0, 0, 0), 1.0, bullet.GEOM_PLANE)


def build_walls(client: int, half_width: float) -> None:
    """Create four half-spaces, which no robot can fly over or tunnel through."""
    for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        position = x * half_width, y * half_width, 0
        _create_static_body(client, position, 0.0, bullet.GEOM_PLANE, planeNormal=(-x, -y, 0))


def build_pillars(clients: Sequence[int], pillars: Objects, height: float) -> Ints:
    """Return the body ids, [world, pillar]. Pucks are filtered out: their contacts use springs."""
    bodies = np.full(pillars.present.shape, -1)
    for world, pillar in np.argwhere(pillars.present):
        client, position = clients[world], (*pillars.position[world, pillar], 0)
        # A capsule's side is exactly round, and its lower cap is below the ground.
        dimensions = {"radius": pillars.radius[pillar], "height": 2 * height}
        body = bodies[world, pillar] = _create_static_body(
            client, position, 0.0, bullet.GEOM_CAPSULE, **dimensions
        )
        # Bullet collides two bodies if either one's mask includes the other's group.
        bullet.setCollisionFilterGroupMask(body, BASE, *Pucks.collision_filter, client)
    return bodies
