"""Hands the fleet plan to launch_ros.

`ros2 launch` runs in the distribution's interpreter, which may lack this project's dependencies.
So the plan is made, and the nodes run, in the project's own interpreter.
"""

import json
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch.logging import get_logger
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

ARGUMENTS = {
    "robots": "resize the teams, at constant density",
    "policy": "an ONNX file, a training folder, 'random', or TEAM=P,TEAM=P; shipped if empty",
    "seed": "0 if empty",
    "episodes": "end after this many; until stopped if empty",
    "fault": "ROBOT:KIND (from 1 s on) or ROBOT:KIND@START-END, separated by commas",
    "no_guard": "true lets stale and impossible odometry reach the policy",
    "safety": "true puts the safety filter between each policy and its cmd_vel",
    "delay": "of the link, in seconds; the scenario's if empty",
    "loss": "share of messages that the link loses; the scenario's if empty",
    "burst": "seconds of messages that are lost together; the scenario's if empty",
    "lockstep": "true steps as soon as every node has acted; real time if empty",
    "processes": "that the policy nodes share; if empty, one each up to 16 robots, then one a core",
    "record": "a new folder, for a rosbag2 of the run",
    "view": "true serves a live 3D view on 127.0.0.1",
    "port": "of that page; 8080 if empty, and any free one if 0",
    "rviz": "true opens RViz on the fleet's markers",
}
ROBOT_ARGUMENTS = {
    "robot": "names of those to run on this machine, separated by commas, or 'all'",
    "policy": "an ONNX file; the fleet file's if empty",
    "state_dir": "keeps swaps and stops over a restart; ~/.local/state/marl-fleet/FLEET if empty",
}
FILE = "a shipped name, or a YAML file"

_planners: list["subprocess.Popen[str]"] = []  # each holds its ROS domain while this process lives


def describe_fleet(scenario: str) -> LaunchDescription:
    """A simulator and one policy node for each robot, on `scenario` unless another is given."""
    file = DeclareLaunchArgument("scenario", default_value=scenario, description=FILE)
    return _describe("sim", file, ARGUMENTS)


def describe_robots() -> LaunchDescription:
    """A policy node and a watchdog for some of a fleet file's robots."""
    return _describe("robot", DeclareLaunchArgument("fleet", description=FILE), ROBOT_ARGUMENTS)


def _describe(kind: str, file: Any, arguments: dict[str, str]) -> LaunchDescription:
    def nodes(context: LaunchContext) -> list[ExecuteProcess]:
        given = context.launch_configurations
        _warn_of_misspellings(given, [file.name, *arguments])
        options = []
        for name in filter(given.get, arguments):
            by_team = kind == "sim" and name == "policy" and "=" in given[name]
            values = given[name].split(",") if by_team else [given[name]]
            options += [f"--{name.replace('_', '-')}={value}" for value in values if value]
        return _nodes([kind, *options, "--", given[file.name]])

    declared = [
        DeclareLaunchArgument(k, default_value="", description=v) for k, v in arguments.items()
    ]
    return LaunchDescription([file, *declared, OpaqueFunction(function=nodes)])


def _interpreter() -> str:
    """The `.venv` that `make` set up in a folder above this file, or else the PATH's Python."""
    for folder in Path(__file__).resolve().parents:
        if (folder / ".venv/wheels.created").exists():
            raise RuntimeError(
                f"{folder}/.venv holds the ROS wheels, which would shadow this distribution. "
                "Run `make sim` or `make install` there again, with ROS sourced"
            )
        if (folder / ".venv/bin/marl").exists():
            return str(folder / ".venv/bin/python")
    return shutil.which("python3") or sys.executable


def _plan(python: str, arguments: list[str]) -> Any:
    planner = subprocess.Popen(
        [python, "-P", "-m", "marl_bringup.launch_plan", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,  # it outlasts Ctrl-C, to end any node that hangs
    )
    assert planner.stdout is not None
    if not (line := planner.stdout.readline()):
        message = planner.communicate()[1].strip()
        if "No module named" in message:
            message = (
                f"{python} cannot run marl-fleet: {message.splitlines()[-1]}. "
                "Run `make install` in the checkout, and activate its .venv"
            )
        raise RuntimeError(message)
    _planners.append(planner)
    threading.Thread(target=_log_errors, args=[planner.stderr], daemon=True).start()
    return json.loads(line)


def _log_errors(lines: Iterable[str]) -> None:
    for line in lines:
        get_logger().error(line.rstrip())


def _warn_of_misspellings(given: dict[str, str], known: list[str]) -> None:
    """`ros2 launch` takes any argument, and one may belong to a file that includes this one."""
    for name in given.keys() - known:
        for nearest in get_close_matches(name, known, n=1, cutoff=0.75):
            get_logger().warning(f"ignoring the argument {name!r}. Did you mean {nearest!r}?")


def _nodes(arguments: list[str]) -> list[ExecuteProcess]:
    """The plan's nodes, and its other programs, which may be closed while the fleet goes on."""
    python = _interpreter()
    plan = _plan(python, arguments)
    return [
        Node(
            executable=python,
            arguments=["-m", node["module"]],
            exec_name=node["label"],
            namespace=node["namespace"],
            parameters=[{k: _typed(v) for k, v in node["parameters"].items()}],
            additional_env=node["environment"],
            output="screen",
            on_exit=_end_fleet(node["label"]),
        )
        for node in plan["nodes"]
    ] + [
        ExecuteProcess(cmd=program["command"], additional_env=program["environment"])
        for program in plan["programs"]
    ]


def _typed(value: Any) -> Any:
    """Text would otherwise be read as YAML."""
    return ParameterValue(value, value_type=str) if isinstance(value, str) else value


def _end_fleet(label: str) -> Any:
    """When one node ends, all do. A node that failed makes `ros2 launch` fail."""

    def on_exit(event: Any, context: LaunchContext) -> Shutdown | None:
        if context.is_shutdown:
            return None
        if event.returncode:
            raise RuntimeError(f"node {label} ended early, with status {event.returncode}")
        return Shutdown(reason=f"node {label} ended")

    return on_exit
