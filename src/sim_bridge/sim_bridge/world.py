"""The `pybullet` backend's physics: rigid bodies, one PyBullet client to a world."""

import math
import weakref

import numpy as np

from marl_core.arrays import Floats, Ints
from marl_core.config.body_types import PUCK, UAV
from marl_core.dynamics.neighbours import (
    count_contacts,
    find_candidate_pairs,
    find_candidate_pillars,
)
from marl_core.dynamics.rotations import compute_rotation_matrix, compute_yaw
from marl_core.scenario import Scenario
from marl_core.state import Objects, Robots
from sim_bridge.bodies import GROUPS
from sim_bridge.bodies.group import BASE, QUATERNION, VELOCITY, Group
from sim_bridge.bodies.puck import GROUND, spring_apart
from sim_bridge.bodies.robot_model import RobotModel
from sim_bridge.bodies.uav import cancel_contact_torque
from sim_bridge.engine import GRAVITY, bullet
from sim_bridge.static_geometry import STATIC, build_ground, build_pillars, build_walls

MIN_PHYSICS_RATE_HZ = 120
SOLVER_ITERATIONS = 20
CONTACT_DISTANCE, CONTACT_FORCE = 8, 9  # fields of a contact point
GHOST = 0, STATIC  # collision group and mask


class BulletPhysics:
    """Moves robots only by forces and motors. `motion` is [world, robot, 13], as `Group.read`."""

    def __init__(self, scenario: Scenario) -> None:
        self._models = [RobotModel(team) for team in scenario.teams]
        self._period = 1 / scenario.control_rate_hz
        self._substeps = math.ceil(MIN_PHYSICS_RATE_HZ / scenario.control_rate_hz)
        self._dt = self._period / self._substeps
        self._filters = [GROUPS[robot.team.body].collision_filter for robot in scenario.robots]
        self._ceiling = max(team.altitude for team in scenario.teams) + 1.0
        self.clients: list[int] = []
        weakref.finalize(self, _disconnect, self.clients)

    def reset(
        self, robots: Robots, walls: Floats | None = None, pillars: Objects | None = None
    ) -> None:
        """Build the worlds anew, since moving old bodies would leave contact state behind."""
        worlds = len(robots.present)
        self.clients += [bullet.connect(bullet.DIRECT) for _ in range(worlds - len(self.clients))]
        for number, client in enumerate(self.clients[:worlds]):
            self._clear(client)
            if walls is not None:
                build_walls(client, walls[number])
        self._robots, self._walls, self._pillars = robots, walls, pillars
        if pillars:
            self._pillar_bodies = build_pillars(self.clients, pillars, self._ceiling)
        self._solid = robots.present.copy()
        self._crashed = np.zeros_like(robots.present)
        self._bodies = np.full(robots.present.shape, -1)
        self.motion = np.zeros((*robots.present.shape, 13))
        self.groups: list[tuple[Group, tuple[Ints, Ints]]] = []
        start = 0
        for blueprint in self._models:
            team = blueprint.team
            world, member = np.nonzero(robots.present[:, start : start + team.count[1]])
            slots = world, start + member
            start += team.count[1]
            if world.size:
                clients = [self.clients[w] for w in world]
                group = GROUPS[team.body](
                    blueprint, self._dt, clients, robots.position[slots], robots.yaw[slots]
                )
                self._bodies[slots] = [body for body, _ in group.handles]
                self.groups.append((group, slots))
        self._measure()

    def _clear(self, client: int) -> None:
        bullet.resetSimulation(physicsClientId=client)
        bullet.setGravity(0, 0, -GRAVITY, client)
        bullet.setPhysicsEngineParameter(
            fixedTimeStep=self._dt,
            numSolverIterations=SOLVER_ITERATIONS,
            deterministicOverlappingPairs=True,
            physicsClientId=client,
        )
        build_ground(client)

    def step(self, twist: Floats) -> Ints:
        """Follow `twist` [world, robot, 3] for a tick. Returns how many others each one touched."""
        robots = self._robots
        self._update_solids()
        for group, slots in self.groups:
            group.command(twist[slots], robots.yaw[slots])
        _, first, second = pairs = find_candidate_pairs(
            robots, self._period, 0.0, 2 * robots.radius
        )
        watched = [
            (int(self._bodies[w, a]), int(self._bodies[w, b]), self.clients[w])
            for w, a, b in zip(*pairs, strict=True)
        ]
        soft = (robots.body[first] == PUCK) & (robots.body[second] == PUCK)
        springs, hulls = np.flatnonzero(soft).tolist(), np.flatnonzero(~soft).tolist()
        reach = (robots.radius[first] + robots.radius[second]).tolist()
        touched = [False] * len(watched)
        at_pillars, uavs = self._pucks_at_pillars(), self._find_uavs_near_static_bodies()
        for _ in range(self._substeps):
            for group, _slots in self.groups:
                group.actuate()
            for pair in springs:
                touched[pair] |= spring_apart(*watched[pair], reach[pair])
            for puck_and_pillar in at_pillars:
                spring_apart(*puck_and_pillar)
            for uav in uavs:
                cancel_contact_torque(*uav)
            for client in self.clients[: len(twist)]:
                bullet.stepSimulation(client)
            for pair in hulls:
                touched[pair] = touched[pair] or _touching(*watched[pair])
        self._measure()
        return count_contacts(robots, pairs, np.array(touched, dtype=bool))

    def _pucks_at_pillars(self) -> list[tuple[int, int, int, float]]:
        """The arguments of `spring_apart`, for each puck that may meet a pillar in this tick."""
        robots, pillars = self._robots, self._pillars
        if not pillars:
            return []
        return [
            (
                int(self._bodies[world, robot]),
                int(self._pillar_bodies[world, pillar]),
                self.clients[world],
                robots.radius[robot] + pillars.radius[pillar],
            )
            for world, robot, pillar in zip(
                *find_candidate_pillars(robots, pillars, self._period), strict=True
            )
            if robots.body[robot] == PUCK
        ]

    def _find_uavs_near_static_bodies(self) -> list[tuple[int, int, range]]:
        """Return the arguments of `cancel_contact_torque` for each UAV that may need it."""
        robots, near = self._robots, np.zeros_like(self._robots.present)
        if self._walls is not None:
            travel = np.abs(robots.velocity).max(axis=2) * self._period + robots.radius
            near |= robots.outermost() + robots.radius + travel > self._walls[:, None]
        if self._pillars:
            near[find_candidate_pillars(robots, self._pillars, self._period)[:2]] = True
        uavs = []
        for world, robot in np.argwhere(near & robots.present & (robots.body == UAV)):
            bodies = self._bodies[world]  # they are created after the static ones
            static_bodies = range(GROUND + 1, bodies[bodies >= 0].min())
            uavs.append((int(bodies[robot]), self.clients[world], static_bodies))
        return uavs

    def _update_solids(self) -> None:
        """A removed robot meets only the ground and walls. A wreck stays in the way."""
        solid = self._robots.present | self._crashed
        for world, slot in np.argwhere(solid != self._solid):
            body, client = int(self._bodies[world, slot]), self.clients[world]
            group, mask = self._filters[slot] if solid[world, slot] else GHOST
            for link in range(BASE, bullet.getNumJoints(body, client)):
                bullet.setCollisionFilterGroupMask(body, link, group, mask, client)
        self._solid = solid

    def _measure(self) -> None:
        robots, motion = self._robots, self.motion
        for group, slots in self.groups:
            motion[slots] = measured = group.read()
            self._crashed[slots] |= group.crashes(measured)
        robots.present &= ~self._crashed
        robots.position[...], robots.z[...] = motion[..., :2], motion[..., 2]
        velocity = motion[..., VELOCITY]
        robots.velocity[...], robots.vz[...] = velocity[..., :2], velocity[..., 2]
        robots.yaw[...] = compute_yaw(compute_rotation_matrix(motion[..., QUATERNION]))


def _touching(body: int, other: int, client: int) -> bool:
    points = bullet.getContactPoints(body, other, physicsClientId=client)
    return any(point[CONTACT_DISTANCE] < 0 or point[CONTACT_FORCE] > 0 for point in points)


def _disconnect(clients: list[int]) -> None:
    for client in clients:
        bullet.disconnect(client)
