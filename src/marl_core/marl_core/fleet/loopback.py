"""Keeping ROS traffic on this machine unless the user asks otherwise."""

import os

from marl_core.errors import InputError

RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
OVERRIDE = "MARL_DISCOVERY_RANGE"
NETWORK_RANGES = ("SUBNET", "SYSTEM_DEFAULT")  # rcl reads an unknown value as LOCALHOST
# These apply the range. Zenoh ignores it, and its router listens on every interface.
CONFINABLE_MIDDLEWARES = ("rmw_fastrtps_cpp", "rmw_fastrtps_dynamic_cpp", "rmw_cyclonedds_cpp")


def confine_discovery(middleware: str | None = None) -> str:
    """Set the discovery range for this process and its children, and return it.

    Sourcing a ROS distribution sets RANGE to SUBNET without the user's asking, so there that value
    is not taken as a choice. OVERRIDE always is.

    Raises InputError if the range is local and `middleware`, by default that of
    RMW_IMPLEMENTATION, is not known to apply it.
    """
    ros_range = os.environ.get(RANGE)
    if ros_range == "SUBNET" and "ROS_DISTRO" in os.environ:
        ros_range = None
    discovery_range = os.environ.get(OVERRIDE) or ros_range or "LOCALHOST"
    if discovery_range not in NETWORK_RANGES:
        middleware = middleware or os.environ.get("RMW_IMPLEMENTATION")
        if middleware and middleware not in CONFINABLE_MIDDLEWARES:
            raise InputError(
                f"middleware {middleware} cannot be confined to this machine (discovery range "
                f"{discovery_range}). Set RMW_IMPLEMENTATION to one of "
                f"{', '.join(CONFINABLE_MIDDLEWARES)}, or {OVERRIDE}=SUBNET to use the network"
            )
        # Or Fast DDS would load a profile, with its peers, from the working directory.
        os.environ.setdefault("SKIP_DEFAULT_XML_FILE", "1")
    os.environ[RANGE] = discovery_range
    return discovery_range
