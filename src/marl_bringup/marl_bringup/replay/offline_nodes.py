"""Node parameters of a bag's robots, and ROS-free nodes that run a candidate policy."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from marl_bringup.fleet_file import load_fleet
from marl_bringup.plan import robot_parameters
from marl_bringup.replay.bag import Bag
from marl_bringup.robot_plan import fleet_parameters
from marl_bringup.shipped import FLEETS, find_scenario, find_shipped
from marl_core.control.policy_file import Policy
from marl_core.control.policy_options import RANDOM, parse_policy_option
from marl_core.errors import InputError
from marl_core.fleet.protocol import ROSTER_TOPIC, Member, full_topic
from marl_core.scenario_file import load_scenario
from marl_core.schema import describe
from marl_policy_node.inputs.topic_cache import TopicCache
from marl_policy_node.policy_runner import PolicyRunner
from marl_policy_node.settings import NodeSettings

type Parameters = dict[str, dict[str, Any]]  # ROS parameters by robot name


class _RosterEntry(Member, frozen=True):
    parameters: dict[str, Any] | None = None


class OfflinePolicyNode(PolicyRunner):
    """A policy node without ROS. `topic` is its recorded command topic."""

    def __init__(self, member: Member, settings: NodeSettings, cache: TopicCache) -> None:
        super().__init__(settings, member, cache)
        self.name, self.topic = member.name, full_topic(member.name, settings.cmd_vel)


def read_bag_parameters(bag: Bag) -> Parameters:
    bag.require_type(ROSTER_TOPIC, "String")
    history = (bag.parse_json(record, _RosterEntry) for record in bag.read_records([ROSTER_TOPIC]))
    entries = {entry.name: entry for entry in history}
    if not entries or any(entry.parameters is None for entry in entries.values()):
        raise InputError(
            f"bag {bag.path} has no {ROSTER_TOPIC} with its nodes' parameters. "
            "Describe the robots with --scenario or --fleet"
        )
    return {
        name: (entry.parameters or {})
        | entry.model_dump(include={"role", "index", "body", "radius", "speed"})
        | entry.source.model_dump()
        for name, entry in entries.items()
    }


def read_scenario_parameters(name: str, robots: int | None) -> Parameters:
    scenario = load_scenario(find_scenario(name), robots)
    return {robot.name: robot_parameters(scenario, robot) for robot in scenario.robots}


def read_fleet_parameters(name: str) -> Parameters:
    fleet = load_fleet(find_shipped(name, FLEETS, "fleet"))
    return {name: fleet_parameters(fleet, name) for name in fleet.robots}


def create_offline_nodes(
    parameters: Parameters, policies: Sequence[str]
) -> tuple[TopicCache, list[OfflinePolicyNode]]:
    """Return a shared topic cache, and a node for each robot whose role has a policy."""
    policy_by_role = _select_policies(policies, {values["role"] for values in parameters.values()})
    nodes = []
    for name, values in sorted(parameters.items()):
        try:
            settings = NodeSettings.model_validate(
                values | {"policy": policy_by_role.get(values["role"], "")}
            )
        except ValidationError as error:
            raise InputError(f"the parameters of {name}: {describe(error)}") from None
        nodes.append((settings.member(name, full_topic(name, settings.odom)), settings))
    cache = max((settings for _, settings in nodes), key=attrgetter("safety")).create_cache()
    neighbours = [member for _, settings in nodes for member in settings.listed_neighbours()]
    for member in [*neighbours, *(member for member, _ in nodes)]:
        cache.add_member(member)
    return cache, [
        OfflinePolicyNode(member, settings, cache) for member, settings in nodes if settings.policy
    ]


def _select_policies(options: Sequence[str], roles: set[str]) -> dict[str, str]:
    """Map roles to policies. An option is `[ROLE=]` and a file, a run directory or `random`."""
    policy_by_role: dict[str, str] = {}
    sources: dict[tuple[str | None, str], str] = {}  # by the ROLE= prefix and the role it drives
    for option in options:
        role, source = parse_policy_option(option, "role", roles)
        path = Path(source).expanduser()
        files = sorted(path.glob("*.onnx")) if path.is_dir() else [path]
        supported_roles = {RANDOM: roles} if source == RANDOM else {}
        supported_roles = supported_roles or {
            str(file): set(Policy.load(file).info.acts_for) for file in files
        }
        target_roles = {role} if role else roles
        matches_by_role = {
            name: [file for file in supported_roles if name in supported_roles[file]]
            for name in sorted(target_roles)
        }
        if not any(matches_by_role.values()):
            raise InputError(f"policy {source} acts for none of {', '.join(sorted(target_roles))}")
        for target_role, matches in matches_by_role.items():
            if len(matches) > 1:
                raise InputError(f"policy {source}: name one of {', '.join(matches)}")
            if matches:
                if (first := sources.setdefault((role, target_role), source)) != source:
                    raise InputError(f"policy: both {first} and {source} act for {target_role}")
                if role or (target_role, target_role) not in sources:
                    policy_by_role[target_role] = matches[0]
    return policy_by_role
