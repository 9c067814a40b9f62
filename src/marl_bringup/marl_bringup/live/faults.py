"""Asking a running fleet's simulator or relays for a fault."""

from std_msgs.msg import String

from marl_bringup.domains import DISCOVERY_SECONDS
from marl_bringup.live.fleet_client import REPEAT_SECONDS, FleetClient
from marl_core.config.faults import parse_request
from marl_core.errors import InputError, RunError, unknown
from marl_core.fleet.protocol import (
    FAULT_REQUEST_TOPIC,
    FAULT_STATUS_TOPIC,
    TIMEOUT_SECONDS,
    FaultStatus,
)


def set_fault(client: FleetClient, robot: str, what: str) -> list[str]:
    """Return the robot's faults once its source confirms `what`: a fault, or `clear`."""
    fault = parse_request(f"{robot}:{what}")
    statuses: dict[str, FaultStatus] = {}

    def on_status(status: FaultStatus) -> None:
        statuses.update(dict.fromkeys(status.faults, status))

    def confirmed() -> bool:
        faults = statuses[robot].faults[robot]
        return str(fault) in faults if fault else not faults

    client.subscribe_json(FAULT_STATUS_TOPIC, FaultStatus, on_status)
    requests = client.node.create_publisher(String, FAULT_REQUEST_TOPIC, 1)
    if not client.wait_until(lambda: statuses, TIMEOUT_SECONDS):
        raise RunError(f"no simulator or fault relay answers in ROS domain {client.domain}")
    if not client.wait_until(lambda: robot in statuses, DISCOVERY_SECONDS):
        raise unknown("robot", robot, statuses)
    if fault and fault.kind not in statuses[robot].kinds:
        kinds = ", ".join(statuses[robot].kinds)
        raise InputError(f"{robot} is behind a relay, which applies only {kinds}")
    request = String(data=f"{robot}:{what}")
    client.node.create_timer(REPEAT_SECONDS, lambda: requests.publish(request))
    if not client.wait_until(confirmed, TIMEOUT_SECONDS):
        raise RunError(f"{robot} did not confirm within {TIMEOUT_SECONDS:g} s")
    return statuses[robot].faults[robot]
