"""One fleet to a ROS domain. Two would command each other's robots."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from marl_core.errors import InputError
from marl_core.fleet.domains import current_domain, has_participants, lock_domain
from marl_core.fleet.loopback import confine_discovery
from marl_core.fleet.protocol import ROSTER_TOPIC, TICK_TOPIC

DISCOVERY_SECONDS = 4.0  # DDS repeats a lost announcement after 3 s


@contextmanager
def claim_current_domain() -> Iterator[int]:
    """Hold the domain in ROS_DOMAIN_ID, unless a fleet is there."""
    domain = current_domain()
    refusal = InputError(
        f"ROS domain {domain} already has a fleet. Stop it, or set another ROS_DOMAIN_ID"
    )
    lock = lock_domain(domain)
    if not lock:
        raise refusal
    with lock:
        if not (simulator := lock_domain(domain, "simulator")):
            raise refusal
        simulator.close()
        remote = confine_discovery() != "LOCALHOST" or os.environ.get("ROS_STATIC_PEERS")
        if (remote or has_participants(domain)) and _hears_fleet(domain):
            raise refusal
        yield domain


@contextmanager
def temporary_node(domain: int, name: str) -> Iterator[Any]:
    """A short-lived rclpy node of this process."""
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    confine_discovery(rclpy.utilities.get_rmw_implementation_identifier())
    context = rclpy.Context()
    rclpy.init(
        args=[], context=context, domain_id=domain, signal_handler_options=SignalHandlerOptions.NO
    )
    try:
        yield rclpy.create_node(name, context=context, start_parameter_services=False)
    finally:
        rclpy.shutdown(context=context)


def _hears_fleet(domain: int) -> bool:
    with temporary_node(domain, "_marl_probe") as node:
        deadline = time.monotonic() + DISCOVERY_SECONDS
        while time.monotonic() < deadline:
            if node.count_publishers(TICK_TOPIC) or node.count_publishers(ROSTER_TOPIC):
                return True
            time.sleep(0.05)
        return False
