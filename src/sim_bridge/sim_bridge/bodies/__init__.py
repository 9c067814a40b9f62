"""The rigid bodies, each with the onboard control that follows a `cmd_vel`."""

from sim_bridge.bodies.group import Group
from sim_bridge.bodies.puck import Pucks
from sim_bridge.bodies.rover import Rovers
from sim_bridge.bodies.uav import Uavs

GROUPS: dict[str, type[Group]] = {"puck": Pucks, "rover": Rovers, "uav": Uavs}
