"""What each robot of a running fleet says of itself."""

from typing import Any

from marl_bringup.domains import DISCOVERY_SECONDS
from marl_bringup.live.fleet_client import FleetClient
from marl_core.fleet.protocol import FAULT_STATUS_TOPIC, FaultStatus

FRESH_SECONDS = 3.0


def get_fleet_status(
    client: FleetClient,
) -> tuple[dict[str, dict[str, Any] | None], list[str], str]:
    """Return each robot's status (None for no answer), the duplicate nodes and any policy mix."""
    faults: dict[str, list[str]] = {}
    sources: set[frozenset[str]] = set()

    def on_status(status: FaultStatus) -> None:
        faults.update(status.faults)
        sources.add(frozenset(status.faults))

    client.subscribe_json(FAULT_STATUS_TOPIC, FaultStatus, on_status)
    robots = client.discover_robots()
    simulated = {name for name, status in client.statuses.items() if status.simulated}

    def has_all_sources() -> bool:
        found = client.node.count_publishers(FAULT_STATUS_TOPIC)
        return len(sources) >= found and simulated <= faults.keys()

    client.wait_until(has_all_sources, DISCOVERY_SECONDS)
    # The middleware of a node that hangs still hands out its last status, so wait for the next.
    client.wait_until(lambda: min(client.report_counts.values()) > 1, FRESH_SECONDS)
    answers = {
        name: status.model_dump(exclude={"answers", "name", "node"})
        | {"faults": [fault.partition(":")[2] for fault in faults.get(name, [])]}
        for name, status in client.statuses.items()
        if client.report_counts[name] > 1
    }
    statuses = {name: answers.get(name) for name in sorted({*robots, *answers})}
    return statuses, client.find_duplicate_nodes(), client.describe_policy_conflicts(answers)
