"""A plan's nodes as child processes, none of which outlives its parent."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ruamel.yaml import YAML

from marl_bringup import reaper
from marl_bringup.plan import POLICY_EXECUTOR, POLICY_NODE, NodePlan
from marl_core.errors import RunError
from marl_core.fleet.loopback import OVERRIDE, RANGE, confine_discovery
from marl_core.signals import MOTION_SIGNALS, PARENT_PID_VARIABLE, Interrupted, StopRequest

DRIVERS = POLICY_NODE, POLICY_EXECUTOR
POLL_SECONDS = 0.1


def create_node_environment(fleet_id: str, label: str, parent_id: int) -> dict[str, str]:
    """Return the variables that a fleet's process needs, under `marl` and `ros2 launch` alike."""
    return {
        **dict.fromkeys((RANGE, OVERRIDE), confine_discovery()),
        reaper.NODE_ID_VARIABLE: f"{fleet_id}/{label}/",
        PARENT_PID_VARIABLE: str(parent_id),
        "PYTHONSAFEPATH": "1",  # or `python -m` would import from the working directory
    }


def start_node(
    node: NodePlan, fleet_id: str, domain: int, directory: Path, log_level: str
) -> "subprocess.Popen[bytes]":
    """Start it outside the terminal's process group, so that its parent decides when it stops."""
    environment = create_node_environment(fleet_id, node.label, os.getpid())
    parameters = directory / f"{node.module}-{node.label}.yaml"
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = False, sys.maxsize
    # Quoted, since rcl reads a bare `on` or `1e3` as a boolean or a number.
    yaml.representer.add_representer(
        str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
    )
    yaml.dump({"/**": {"ros__parameters": node.parameters}}, parameters)
    return subprocess.Popen(
        [
            *(sys.executable, "-m", node.module, "--ros-args", "-r", f"__ns:={node.namespace}"),
            *("--params-file", parameters, "--log-level", log_level, "--disable-external-lib-logs"),
        ],
        env=os.environ | environment | {"ROS_DOMAIN_ID": str(domain)},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )


def stop_processes(processes: Sequence["subprocess.Popen[bytes]"]) -> None:
    """Send SIGTERM to each, and SIGKILL to those that outlast the grace period."""
    for process in processes:
        process.terminate()
        process.send_signal(signal.SIGCONT)
    deadline = time.monotonic() + reaper.get_grace_seconds(len(processes))
    for process in processes:
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def running(
    plan: Sequence[NodePlan], domain: int, directory: Path, log_level: str
) -> Iterator[list["subprocess.Popen[bytes]"]]:
    """The plan's processes, in its order. All but the policy nodes stop last.

    So a simulator hears every stop, and a watchdog outlasts its node.
    """
    processes: list[subprocess.Popen[bytes]] = []
    fleet_id = uuid.uuid4().hex
    reaper_command = [sys.executable, "-I", "-S", reaper.__file__, fleet_id]
    with subprocess.Popen(reaper_command, stdin=subprocess.PIPE, start_new_session=True):
        try:
            processes.extend(
                start_node(node, fleet_id, domain, directory, log_level) for node in plan
            )
            yield processes
        finally:
            for drives in (True, False):
                pairs = zip(plan, processes, strict=False)
                stop_processes([p for node, p in pairs if (node.module in DRIVERS) == drives])


def run_until_stopped(plan: Sequence[NodePlan], domain: int) -> None:
    """When one node ends, all do. Raises RunError then, and Interrupted after a signal."""
    with (
        tempfile.TemporaryDirectory(prefix="marl-") as directory,
        StopRequest(MOTION_SIGNALS) as stop,
    ):
        with running(plan, domain, Path(directory), "info") as processes:
            while not stop:
                if failure := early_end(plan, processes):
                    raise RunError(failure)
                time.sleep(POLL_SECONDS)
        raise Interrupted(stop, "stopped: each armed robot was told to stand still")


def early_end(
    plan: Sequence[NodePlan], processes: Sequence["subprocess.Popen[bytes]"]
) -> str | None:
    for node, process in zip(plan, processes, strict=True):
        if (status := process.poll()) is not None:
            how = (
                f"status {status}"
                if status >= 0
                else f"signal {-status} ({signal.strsignal(-status)})"
            )
            return f"node {node.label} ended early, with {how}"
    return None
