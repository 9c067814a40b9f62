"""The fleet plan: which nodes a job needs. `marl sim` and the launch files start this same list."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marl_bringup.extras import require_extras
from marl_bringup.job import Job
from marl_bringup.view.address import claim_port
from marl_core.control.policy_options import SCRIPTED
from marl_core.errors import InputError
from marl_core.files import require_no_bag
from marl_core.fleet.protocol import MAX_ROS_ROBOTS
from marl_core.scenario import Robot, Scenario

POLICY_NODE = "marl_policy_node"
POLICY_EXECUTOR = "marl_policy_node.executor"
VIEWER_NODE = "marl_bringup.view.node"
MAX_SINGLE_NODE_PROCESSES = 16  # robots, which by default get a process each
MAX_PROCESSES = 31  # with the simulator, as many as discovery on loopback looks for


@dataclass(frozen=True)
class NodePlan:
    """One process: `python -m <module>`, in a namespace, with ROS parameters."""

    label: str
    module: str
    namespace: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class OutputOptions:
    """How people follow a run."""

    port: int | None = None  # of the page, if there is to be one
    markers: bool = False  # for RViz; they come with a page too
    film: bool = False
    record: Path | None = None  # the folder for a bag


NO_OUTPUTS = OutputOptions()


def plan_viewer(port: int | None, **parameters: Any) -> NodePlan:
    """Without a `port` it serves no page. Raises InputError."""
    require_extras("ros", "view")
    if port is not None:
        claim_port(port).close()
    given = {k: v for k, v in {"port": port, **parameters}.items() if v is not None}
    return NodePlan("viewer", VIEWER_NODE, "/", given)


def plan_fleet(
    job: Job,
    lockstep: bool,
    report: Path | None = None,
    watch: OutputOptions = NO_OUTPUTS,
    processes: int | None = None,
) -> list[NodePlan]:
    """Plan the simulator, in real time the command daemon, any viewer, and the policy nodes."""
    scenario = job.scenario
    if SCRIPTED in job.policies.values():
        raise InputError(
            "policy 'scripted' is central, so it cannot run on ROS nodes. "
            "Use `marl eval` with --backend pybullet or fast"
        )
    if len(scenario.robots) > MAX_ROS_ROBOTS:
        raise InputError(f"robots: ROS runs at most {MAX_ROS_ROBOTS}, not {len(scenario.robots)}")
    processes = _count_processes(processes, len(scenario.robots))
    require_extras("sim", "ros", *["bags"] * bool(watch.record))
    if watch.record:
        require_no_bag(watch.record)

    def node(label: str, module: str, namespace: str, **parameters: Any) -> NodePlan:
        given = {name: value for name, value in parameters.items() if value is not None}
        return NodePlan(label, module, namespace, given | {"lockstep": lockstep})

    simulator = node(
        "sim_bridge",
        "sim_bridge",
        "/",
        scenario=str(job.path),
        robots=job.robots,
        seed=job.seed,
        episodes=job.episodes,
        fault=",".join(job.faults) or None,
        report=report and str(report),
        processes=processes,
        record=watch.record and str(watch.record.absolute()),
        film=watch.film or None,
    )
    daemon = [] if lockstep else [node("daemon", "marl_bringup.live.daemon", "/")]
    watched = watch.markers or watch.port is not None
    viewer = [plan_viewer(watch.port, scenario=str(job.path))] if watched else []
    nodes = [
        node(
            robot.name,
            POLICY_NODE,
            f"/{robot.name}",
            policy=job.policies[robot.team.name],
            armed=True,
            continue_alone=True,  # a peer that is slow on a loaded machine must not halt the rest
            peers=[each.name for each in scenario.robots],
            **robot_parameters(scenario, robot),
        )
        for robot in scenario.robots
    ]
    return [simulator, *daemon, *viewer, *_group_into_processes(nodes, processes)]


def robot_parameters(scenario: Scenario, robot: Robot) -> dict[str, Any]:
    """What a scenario says of a robot's node."""
    return {
        **robot.team.model_dump(include={"role", "body", "radius", "speed"}),
        **scenario.model_dump(include={"guard", "safety", "control_rate_hz"}),
        **scenario.link.model_dump(),
        **scenario.limits.adapt_to_team(robot.team, scenario.teams).model_dump(),
        "index": robot.index,
        "arena": scenario.half_width(len(scenario.robots)),
        "walls": scenario.task_type.walled,
    }


def _count_processes(requested: int | None, robots: int) -> int:
    if requested is None:
        return (
            robots
            if robots <= MAX_SINGLE_NODE_PROCESSES
            else min(len(os.sched_getaffinity(0)), MAX_SINGLE_NODE_PROCESSES)
        )
    if min(requested, robots) > MAX_PROCESSES:
        raise InputError(f"processes: at most {MAX_PROCESSES}, not {requested}")
    return min(requested, robots)


def _group_into_processes(nodes: list[NodePlan], processes: int) -> list[NodePlan]:
    if processes == len(nodes):
        return nodes
    groups = (
        {node.label: node.parameters for node in nodes[n::processes]} for n in range(processes)
    )
    return [
        NodePlan(f"robots{number}", POLICY_EXECUTOR, "/", {"nodes": json.dumps(group)})
        for number, group in enumerate(groups)
    ]
