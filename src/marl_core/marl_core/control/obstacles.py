"""The planar geometry of the robots and pillars around each robot."""

import numpy as np

from marl_core.arrays import Bools, Floats, Planar
from marl_core.config.body_types import OBJECT, UAV
from marl_core.control.projection import UNBOUNDED, dot, project_velocity
from marl_core.dynamics.geometry import passes_over
from marl_core.perception.observation import COLUMNS, Observation

MAX_OBSTACLES = 8  # that constrain one robot; six discs can touch one of their size
EDGE_NORMALS = np.array([-1, -1j, 1, 1j])  # outward, in the geofence's order
CONTACT_GAP = 0.05  # m within which a robot may be in contact
CONTACT_SECONDS = 0.15  # of relative motion that widen that gap: a bounce can fall between ticks


class Obstacles:
    """Arrays [world, robot, obstacle], from an `observation` of solid rows with all COLUMNS.

    `robot` and `other` hold the columns by name. `active` is false for an obstacle that is masked,
    or that passes over or under the robot.
    """

    def __init__(self, observation: Observation) -> None:
        self.robot, self.other = robot, other = [
            dict(zip(COLUMNS, np.moveaxis(rows.astype(float), -1, 0), strict=True))
            for rows in (observation.self_state[..., None, :], observation.entities)
        ]
        self.position: Planar = robot["x"] + 1j * robot["y"]
        self.velocity: Planar = robot["vx"] + 1j * robot["vy"]
        self.other_velocity: Planar = other["vx"] + 1j * other["vy"]
        offset = other["x"] + 1j * other["y"] - self.position
        flies = (robot["body"] == UAV) | (other["body"] == UAV)
        clear = flies & (other["body"] != OBJECT) & passes_over(other["z"] - robot["z"])
        self.active: Bools = observation.mask & ~clear
        self.normals: Planar = np.where(self.active, np.exp(1j * np.angle(offset)), 1)
        self.gap: Floats = np.abs(offset) - robot["radius"] - other["radius"]

    def select_tightest(self, gap: Floats) -> tuple[Planar, Floats]:
        """Return the normals and `gap` of the active obstacles whose `gap` is smallest."""
        gap = np.where(self.active, gap, UNBOUNDED)
        order = np.argsort(gap, axis=-1, kind="stable")[..., :MAX_OBSTACLES]
        return np.take_along_axis(self.normals, order, -1), np.take_along_axis(gap, order, -1)

    def compute_edge_gaps(self, geofence: list[float] | None) -> Floats:
        """Return the distance from each robot's centre to each edge; by default, of the arena."""
        edges = np.multiply(geofence, [-1, -1, 1, 1]) if geofence else self.robot["arena"]
        return edges - dot(self.position, EDGE_NORMALS)

    def apply_contacts(self, velocity: Planar, walled: bool) -> tuple[Planar, Bools]:
        """Return the part of `velocity` that contacts do not block, and who has a contact."""
        seconds = CONTACT_SECONDS + np.minimum(self.other["age"], 1.0)
        travel = (np.abs(self.velocity) + np.abs(self.other_velocity)) * seconds
        normals, gap = self.select_tightest(self.gap - travel)
        wall_gap = np.abs(self.compute_edge_gaps(None) - self.robot["radius"])
        normals, gap = append_edges(normals, gap, wall_gap + (0 if walled else UNBOUNDED))
        touches = gap < CONTACT_GAP
        free_velocity = project_velocity(velocity, normals, np.where(touches, 0.0, UNBOUNDED))
        return free_velocity, np.asarray(touches.any(axis=-1))


def append_edges(normals: Planar, gap: Floats, edge_gap: Floats) -> tuple[Planar, Floats]:
    edge_normals = np.broadcast_to(EDGE_NORMALS, edge_gap.shape)
    return np.concatenate([normals, edge_normals], -1), np.concatenate([gap, edge_gap], -1)
