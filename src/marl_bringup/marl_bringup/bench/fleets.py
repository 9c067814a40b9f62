"""How fast fleets of ROS nodes are."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile, ReliabilityPolicy

from marl_bringup.bench import plain_nodes
from marl_bringup.bench.command import Command, claim_bench_domain, start_marl
from marl_bringup.bench.figures import Figure, Figures, Setting
from marl_bringup.domains import temporary_node
from marl_bringup.plan import NodePlan
from marl_bringup.processes import POLL_SECONDS, early_end, running
from marl_core.errors import RunError
from marl_core.fleet.cdr import read_stamp
from marl_core.fleet.domains import claim_free_domain

PLAIN_QUOTED = 4.8  # ticks a second, 31 robots, on two slower cores
PLAIN_LIMIT = 600.0  # s
SETTLE_SECONDS = 5.0  # after the probe has joined the domain


@contextmanager
def _sim(setting: Setting, *options: object) -> Iterator[tuple[Command, int]]:
    with (
        claim_bench_domain() as domain,
        start_marl(
            setting.directory, "sim", *options, json_result=True, ROS_DOMAIN_ID=domain
        ) as command,
    ):
        yield command, domain


def lockstep(setting: Setting) -> Figures:
    robots = 2 if setting.quick else 31
    options = "--lockstep", "--robots", robots, "--processes", robots
    with _sim(setting, "spread", *options, "--episodes", 1 if setting.quick else 2) as (command, _):
        ours = command.wait_for_result()["ticks_per_second"]
    name, theirs = f"{robots} robots, one process each, ticks/s", _plain_rate(setting, robots)
    yield Figure(name, ours, 4 * theirs, peer="plain rclpy", theirs=theirs)
    if not setting.quick:
        quoted = PLAIN_QUOTED
        yield Figure(name, ours, 4 * quoted, peer="plain rclpy", theirs=quoted, quoted=True)
    with _sim(setting, "spread", "--lockstep", "--robots", robots) as (command, _):
        ours = command.wait_for_result()["ticks_per_second"]
    name = f"{robots} robots, the default processes, ticks/s"
    yield Figure(name, ours, peer="plain rclpy", theirs=theirs)


def _plain_rate(setting: Setting, robots: int) -> float:
    result = setting.directory / "plain"
    parameters = {"robots": robots, "ticks": 100, "result": str(result)}
    spaces = ["/", *(f"/robot{number}" for number in range(robots))]
    plan = [
        NodePlan(f"plain{n}", plain_nodes.__name__, s, parameters) for n, s in enumerate(spaces)
    ]
    deadline = time.monotonic() + PLAIN_LIMIT
    with (
        claim_free_domain() as domain,
        running(plan, domain, setting.directory, "warn") as children,
    ):
        while not (result.exists() and result.read_text()):
            if (failure := early_end(plan, children)) or time.monotonic() > deadline:
                raise RunError(failure or "the plain nodes did not finish")
            time.sleep(POLL_SECONDS)
    return float(result.read_text())


def processes(setting: Setting) -> Figures:
    robots, episodes = (4, 1) if setting.quick else (64, 3)
    options = "--robots", robots, "--processes", 2, "--episodes", episodes
    with _sim(setting, "spread", *options) as (command, domain):
        ready = command.wait_until_ready()
        last = [f"rover{robots // 2 - number}" for number in (1, 2)]  # each process's last to act
        delays = _delays(domain, last, 2 if setting.quick else 40)
        result = command.wait_for_result()
    name = f"{robots} robots in 2 processes"
    yield Figure(f"{name}, ticks/s", result["ticks_per_second"], 9.9)
    yield Figure(
        f"{name}, share of ticks that the last of each answers in time",
        float((delays < 100).mean()),
    )
    yield Figure(f"{name}, s until ready", ready, 20, less=True)
    yield Figure(f"{name}, MB", command.peak_megabytes, 2000, less=True)


def latency(setting: Setting) -> Figures:
    names = [f"{team}{n}" for team in ("uav", "rover") for n in range(1 if setting.quick else 4)]
    with _sim(setting, "spread", "--robots", len(names), "--episodes", 9) as (command, domain):
        command.wait_until_ready()
        delays = _delays(domain, names, 2 if setting.quick else 60)
    name = f"{len(names)} robots, ms from odometry to command"
    yield Figure(f"{name}, median", float(np.median(delays)))
    yield Figure(f"{name}, 99th percentile", float(np.percentile(delays, 99)), 5, less=True)


def _delays(domain: int, names: Sequence[str], seconds: float) -> Any:
    """From the sending of each odometry to that of the command with its stamp, in ms.

    One that got no answer counts as a whole second.
    """
    kept = QoSProfile(depth=10_000, reliability=ReliabilityPolicy.BEST_EFFORT)
    with temporary_node(domain, "_marl_bench") as node:
        pairs = [
            [
                node.create_subscription(kind, f"/{name}/{topic}", print, kept, raw=True)
                for kind, topic in ((Odometry, "odom"), (TwistStamped, "cmd_vel"))
            ]
            for name in names
        ]
        time.sleep(SETTLE_SECONDS)
        for odometry, _ in pairs:
            _sent_at(odometry)
        time.sleep(seconds)
        asked = [_sent_at(odometry) for odometry, _ in pairs]
        time.sleep(1.0)
        answered = [_sent_at(commands) for _, commands in pairs]
    delays = [
        (answers[stamp] - at) / 1e6 if stamp in answers else 1e3
        for questions, answers in zip(asked, answered, strict=True)
        for stamp, at in questions.items()
    ]
    if not delays:
        raise RunError("the probe heard no odometry")
    return np.array(delays)


def _sent_at(subscription: Any) -> dict[int, int]:
    """By stamp, the middleware's own time of sending each message that waits."""
    times: dict[int, int] = {}
    while taken := subscription.handle.take_message(subscription.msg_type, True):
        times.setdefault(read_stamp(taken[0]), taken[1]["source_timestamp"])
    return times


def memory(setting: Setting) -> Figures:
    """Rescue in real time, with faults, loss and a recording."""
    minutes, settle = (1, 5) if setting.quick else (30, 120)
    trouble = "--fault", "food0:zero@10-30", "--loss", 0.2, "--record", setting.directory / "bag"
    with _sim(setting, "rescue", *trouble, "--episodes", minutes) as (command, _):
        ready = command.wait_until_ready()
        time.sleep(settle)
        early = command.measure_memory()
        time.sleep(max(ready + 60 * minutes - 5 - command.seconds, 0))
        late = command.measure_memory()
        rate = command.wait_for_result()["ticks_per_second"]
    name = f"{minutes} minutes of Rescue"
    yield Figure(f"{name}, ticks/s", rate)
    yield Figure(
        f"{name}, MB of all processes at the end, without mapped files", sum(late.values())
    )
    growth = max(late[process] - early[process] for process in early)
    yield Figure(f"{name}, MB by which any process grew after {settle} s", growth)
