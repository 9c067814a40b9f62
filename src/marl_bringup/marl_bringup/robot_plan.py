"""The plan for real robots. `marl robot` and robot.launch.py start this same list."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from marl_bringup.extras import require_extras
from marl_bringup.fleet_file import Fleet, load_fleet
from marl_bringup.plan import POLICY_NODE, NodePlan
from marl_bringup.shipped import FLEETS, MODELS, find_shipped
from marl_core.control.policy_file import Policy
from marl_core.errors import InputError, unknown
from marl_core.state import SOLID_ROLE
from marl_policy_node.policy_store import read_owner

ALL_ROBOTS = "all"


def plan_robots(
    name_or_path: str, chosen: Sequence[str], policy: str | None, state_dir: str | None
) -> list[NodePlan]:
    """A watchdog for each `chosen` robot, and then their policy nodes. Raises InputError."""
    path = find_shipped(name_or_path, FLEETS, "fleet")
    fleet = load_fleet(path)
    watchdogs, nodes = [], []
    for name in _select_robots(fleet, chosen):
        robot = fleet.robots[name]
        if not (source := policy or robot.policy):
            raise InputError(f"fleet {path}: robots.{name} has no policy")
        file = _find_policy_file(source, Path.cwd() if policy else path.parent)
        _validate_policy(Policy.load(file), fleet, name, path)
        parameters = fleet_parameters(fleet, name)
        parameters |= _get_state_parameters(path, name, state_dir) | {
            "policy": str(file),
            "policy_group": "" if policy else source,
            "restore_policy": not policy,
            "planned_peers": [peer for peer, each in fleet.robots.items() if each.node],
            "use_sim_time": fleet.use_sim_time,
            "watchdog": True,
        }
        base = robot.model_dump(include={"stamped", "cmd_vel"})
        label = name.replace("/", "_")
        watchdogs += [NodePlan(f"{label}_watchdog", f"{POLICY_NODE}.watchdog", f"/{name}", base)]
        nodes += [NodePlan(label, POLICY_NODE, f"/{name}", parameters)]
    require_extras("ros")
    return watchdogs + nodes


def fleet_parameters(fleet: Fleet, name: str) -> dict[str, Any]:
    """What a fleet file says of a robot's node."""
    members = fleet.members()
    others = [m.model_dump(exclude_defaults=True) for m in members.values() if m.name != name]
    return fleet.robots[name].model_dump(exclude={"node", "policy"}, exclude_none=True) | {
        "index": members[name].index,
        "frame": fleet.frame,
        "arena": fleet.arena,
        "members": json.dumps(others),
        "goals": json.dumps([goal.model_dump() for goal in fleet.goals]),
        "ticks": False,
    }


def _get_state_parameters(fleet_path: Path, robot: str, state_dir: str | None) -> dict[str, str]:
    """The first fleet file to run owns the directory of its stem. Others append a path hash."""
    if state_dir:
        return {"state_dir": str(Path(state_dir, robot).expanduser().absolute())}
    resolved = fleet_path.resolve()
    owner = resolved.stem if resolved.parent == FLEETS.resolve() else str(resolved)
    home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    root = Path(home, "marl-fleet").expanduser().absolute()
    digest = hashlib.sha256(os.fsencode(owner)).hexdigest()[:12]
    plain, hashed = root / fleet_path.stem / robot, root / f"{fleet_path.stem}-{digest}" / robot
    is_taken = os.path.exists(hashed) or read_owner(plain) not in (None, owner)
    return {"state_dir": str(hashed if is_taken else plain), "state_owner": owner}


def _select_robots(fleet: Fleet, chosen: Sequence[str]) -> list[str]:
    """Nobody is chosen by default, or each robot's computer would drive the whole fleet."""
    available = [name for name, robot in fleet.robots.items() if robot.node]
    names = [name.strip("/") for text in chosen for name in text.split(",")]
    if available and (names == [ALL_ROBOTS] or (not names and len(available) == 1)):
        return available
    if not names:
        raise InputError(
            f"robot: say which run on this machine: {', '.join([*available, ALL_ROBOTS])}"
        )
    for name in names:
        if name not in available:
            raise unknown("robot", name, available)
    return list(dict.fromkeys(names))


def _find_policy_file(source: str, directory: Path) -> Path:
    shipped = {file.stem: file for file in MODELS.rglob("*.onnx")}
    return shipped.get(source, directory / Path(source).expanduser()).resolve()


def _validate_policy(policy: Policy, fleet: Fleet, name: str, path: Path) -> None:
    """A row of a role that the policy does not know would be masked without a word."""
    members = fleet.members()
    policy.require_member(members[name].role, members[name].index)
    policy.require_room(Counter([m.role for m in members.values()] + [g.role for g in fleet.goals]))
    for index, goal in enumerate(fleet.goals):
        if goal.role not in (*policy.info.roles, SOLID_ROLE):
            error = unknown("role", goal.role, {*policy.info.roles, SOLID_ROLE})
            raise InputError(f"fleet {path}: goals.{index}: {error}")
