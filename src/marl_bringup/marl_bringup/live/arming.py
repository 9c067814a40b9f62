"""Arming and disarming robots, and the emergency stop."""

from collections.abc import Callable, Sequence

from std_msgs.msg import String

from marl_bringup.live.fleet_client import LATCHED, FleetClient
from marl_bringup.live.text import NO_ANSWER, grouped, reject_duplicate_nodes
from marl_core.errors import RunError
from marl_core.fleet.control import DONE, STOP_TOPIC, EmergencyStopState


def arm(client: FleetClient, armed: bool, named: Sequence[str]) -> str:
    """Returns each robot's new state, with its problems."""
    robots, outcome = client.discover_robots(named), "armed" if armed else "disarmed"
    if armed:
        reject_duplicate_nodes(client.find_duplicate_nodes())
        if conflicts := client.describe_policy_conflicts(robots):
            raise RunError(conflicts)
    client.send_request("arm" if armed else "disarm", robots)
    client.wait_for_each(robots, client.get_answer)
    done = [name for name in robots if client.get_answer(name) == DONE]
    outcomes = {name: client.get_answer(name) or NO_ANSWER for name in robots}
    for name in done:
        outcomes[name] = "; ".join([outcome, *client.statuses[name].problems * armed])
    reject_duplicate_nodes(client.find_duplicate_nodes(), grouped(outcomes))
    if done != robots:
        raise RunError(f"not every robot is {outcome}\n{grouped(outcomes)}")
    return grouped(outcomes)


def stop(client: FleetClient) -> str:
    """Publish before discovery, so that each robot receives the stop as soon as it is matched."""
    _publish_stop_state(client, EmergencyStopState(stops=(client.id,)))
    return _wait_for_confirmation(
        client, client.discover_robots(), "stopped", lambda stops: client.id in stops
    )


def release(client: FleetClient) -> str:
    """It ends the stops that the robots report now, and no later one."""
    robots = client.discover_robots()
    active_stops = {stop for status in client.statuses.values() for stop in status.stops}
    _publish_stop_state(client, EmergencyStopState(released=tuple(active_stops)))
    outcome = "released, and not armed" if active_stops else "not stopped"
    return _wait_for_confirmation(client, robots, outcome, lambda stops: not stops)


def _publish_stop_state(client: FleetClient, stop_state: EmergencyStopState) -> None:
    publisher = client.node.create_publisher(String, STOP_TOPIC, LATCHED)
    publisher.publish(String(data=stop_state.model_dump_json()))


def _wait_for_confirmation(
    client: FleetClient,
    robots: list[str],
    outcome: str,
    is_expected: Callable[[tuple[str, ...]], bool],
) -> str:
    def has_confirmed(name: str) -> bool:
        return name in client.statuses and is_expected(client.statuses[name].stops)

    client.wait_for_each(robots, has_confirmed)
    outcomes = grouped(
        {name: outcome if has_confirmed(name) else "did not confirm" for name in robots}
    )
    reject_duplicate_nodes(client.find_duplicate_nodes(), outcomes)
    if not all(map(has_confirmed, robots)):
        raise RunError(f"not every robot is known to be {outcome}\n{outcomes}")
    return outcomes
