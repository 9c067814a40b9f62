"""Changing a running fleet's policy in two phases: all check the file, and only then all switch."""

from collections.abc import Collection, Sequence
from pathlib import Path

from std_msgs.msg import UInt8MultiArray

from marl_bringup.live.fleet_client import LATCHED, FleetClient
from marl_bringup.live.text import NO_ANSWER, describe_policy, grouped, reject_duplicate_nodes
from marl_core.errors import InputError, RunError
from marl_core.fleet.cdr import pack_labelled_bytes
from marl_core.fleet.control import (
    BUSY,
    CHECKING,
    DONE,
    OFFER_TOPIC,
    READY,
    PolicyAssignment,
    SwapProposal,
)
from marl_core.signals import Interrupted

CHECK_SECONDS = 30.0
SLOWEST_LINK = 1e6  # bytes a second, which all robots share
UNCHANGED = "no robot has changed its policy"
UNDECIDED = (None, CHECKING, READY)  # answers of a robot that has neither switched nor declined


def swap(
    client: FleetClient,
    content: bytes,
    file: str | None,
    named: Sequence[str],
    skipped: Collection[str],
) -> str:
    """Send the `content` of `file`, or roll back if that is None. Returns what each robot runs."""
    proposals = client.node.create_publisher(UInt8MultiArray, OFFER_TOPIC, LATCHED)
    policy = None
    if file is not None:
        from marl_core.control.policy_file import Policy  # slow, so it is imported during discovery

        policy = Policy(content, file)
    robots, statuses = client.discover_robots(named, skipped), client.statuses
    reject_duplicate_nodes(client.find_duplicate_nodes())
    if absent := [name for name in robots if name not in statuses]:
        advice = f"{NO_ANSWER}. To go on without a robot, give --skip NAME"
        raise RunError(f"{UNCHANGED}\n{grouped(dict.fromkeys(absent, advice))}")
    latest = max((statuses[name].generation for name in robots), default=0)
    if not policy and not latest:
        raise InputError("no robot has an earlier policy to go back to")
    if not named and policy:
        robots = [name for name in robots if statuses[name].role in policy.info.acts_for]
        if not robots:
            raise InputError(
                f"policy {file} acts for {', '.join(policy.info.acts_for)}, and no robot has "
                "such a role"
            )
    elif not named:
        robots = [name for name in robots if statuses[name].generation == latest]

    # A swap that finishes the latest one shares its number, so that one rollback undoes both.
    newest = max(status.generation for status in statuses.values())
    begun = policy and (policy.sha256, newest) in {
        (s.policy, s.generation) for s in statuses.values()
    }
    proposal = SwapProposal(
        id=client.id,
        robots={name: statuses[name].policy for name in robots},
        name=Path(file or "").name,
        sha256=policy.sha256 if policy else None,
        generation=newest if begun and newest else newest + 1,
        assignment=PolicyAssignment(
            source="individual" if named else "fleet", skipped=tuple(skipped)
        ),
    )
    with client.stop:
        proposals.publish(pack_labelled_bytes(proposal.model_dump_json(), content))
        _prepare(client, robots, len(content))
        outcomes = _commit(client, robots)
    absent_robots = [] if named else sorted(client.get_absent_robots() - set(skipped))
    note = "unchanged, as its node is not running. Repeat the swap when it is"
    notes = grouped(dict.fromkeys(absent_robots, note)), client.describe_policy_conflicts(statuses)
    return "\n".join(filter(None, [outcomes, *notes]))


def _prepare(client: FleetClient, robots: Sequence[str], size: int) -> None:
    """Return once all are ready. Otherwise call the swap off, and raise."""
    stop = client.stop
    client.send_request("hold", robots)
    limit = CHECK_SECONDS + size * len(client.statuses) / SLOWEST_LINK

    def pending(name: str) -> bool:
        return client.get_answer(name) in (None, CHECKING) and not client.is_silent(name)

    client.wait_until(lambda: stop or not any(map(pending, robots)), limit)
    unready = {}
    for name in robots:
        if pending(name):
            unready[name] = f"not ready after {limit:.0f} s"
        elif client.is_silent(name) or client.get_answer(name) != READY:
            unready[name] = NO_ANSWER if client.is_silent(name) else str(client.get_answer(name))
    if not (unready or stop):
        return
    refused = any(text == client.get_answer(name) != BUSY for name, text in unready.items())
    client.send_request("abort", robots)
    client.wait_for_each(robots, lambda name: client.get_answer(name) not in UNDECIDED)
    if stop:
        raise Interrupted(stop, f"stopped: {UNCHANGED}")
    raise (InputError if refused else RunError)(f"{UNCHANGED}\n{grouped(unready)}")


def _commit(client: FleetClient, robots: Sequence[str]) -> str:
    """A signal no longer stops it, since that would leave the fleet divided."""
    client.send_request("commit", robots)
    client.wait_for_each(robots, lambda name: client.get_answer(name) not in UNDECIDED)
    outcomes = {}
    for name in robots:
        status, answer = client.statuses[name], client.get_answer(name)
        running = describe_policy(status)
        if answer == DONE:
            outcomes[name] = f"now on {running}"
        elif answer in UNDECIDED:
            outcomes[name] = (
                f"{NO_ANSWER} since it was told to switch, so it may hold either policy"
            )
        else:
            outcomes[name] = f"on {running}: {answer}"
    if any(client.get_answer(name) != DONE for name in robots):
        raise RunError(
            f"the swap is incomplete. See `marl status`, then run it again\n{grouped(outcomes)}"
        )
    return grouped(outcomes)
