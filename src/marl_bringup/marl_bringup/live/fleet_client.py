"""The operator's ROS client: discovers a fleet's robots, and collects their statuses."""

import math
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import rclpy
from pydantic import BaseModel
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from marl_bringup.domains import DISCOVERY_SECONDS, temporary_node
from marl_bringup.live.text import describe_policy, grouped
from marl_core.errors import RunError, unknown
from marl_core.fleet.control import (
    REQUEST_TOPIC,
    STATUS_TOPIC,
    Request,
    Status,
    find_policy_conflicts,
)
from marl_core.fleet.domains import current_domain
from marl_core.fleet.json_topic import subscribe_json
from marl_core.fleet.loopback import OVERRIDE, confine_discovery
from marl_core.fleet.protocol import ROSTER_DEPTH, TIMEOUT_SECONDS
from marl_core.signals import StopRequest

LATCHED = QoSProfile(depth=ROSTER_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
REPEAT_SECONDS = 0.2
SILENT_SECONDS = 5.0  # a node reports every second


class FleetClient:
    """It spins only inside `wait_until`. `stop` cancels a command that is not yet committed."""

    def __init__(self, node: Any, domain: int, stop: StopRequest) -> None:
        self.node, self.domain, self.stop = node, domain, stop
        self.id = uuid.uuid4().hex
        self.statuses: dict[str, Status] = {}
        self.report_counts: Counter[str] = Counter()
        self._nodes: set[tuple[str, str]] = set()
        self._last_discovery_time = 0.0
        self._arrival_times: dict[str, float] = {}
        self._request: Request | None = None
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._requests = node.create_publisher(String, REQUEST_TOPIC, 1)
        node.create_timer(REPEAT_SECONDS, self._repeat_request)
        self.subscribe_json(STATUS_TOPIC, Status, self._on_status)

    def subscribe_json[Model: BaseModel](
        self, topic: str, model: type[Model], callback: Callable[[Model], None]
    ) -> None:
        subscribe_json(self.node, String, topic, model, callback, LATCHED)

    def wait_until(self, condition: Callable[[], object], timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while not condition() and time.monotonic() < deadline:
            self._executor.spin_once(0.05)
        return bool(condition())

    def discover_robots(
        self, named: Sequence[str] = (), skipped: Collection[str] = ()
    ) -> list[str]:
        """Return the `named` robots, or else all known robots. Some may not have answered."""
        if not self.wait_until(lambda: self.statuses, TIMEOUT_SECONDS):
            hint = f" To reach other machines, set {OVERRIDE}=SUBNET"
            raise RunError(
                f"no robot answers in ROS domain {self.domain}."
                + hint * (confine_discovery() == "LOCALHOST")
            )

        def get_known() -> set[str]:
            return set(self.statuses).union(*(status.peers for status in self.statuses.values()))

        def get_expected() -> set[str]:
            return set(named or get_known()) - set(skipped)

        def is_complete() -> bool:
            nodes = 0 if named or skipped else self.node.count_publishers(STATUS_TOPIC)
            found = (
                get_known() | self.get_absent_robots() >= set(skipped) and len(self._nodes) >= nodes
            )
            return found and get_expected() <= self.statuses.keys()

        def has_timed_out() -> bool:
            """The timeout restarts at each new node, since discovery comes in bursts."""
            return time.monotonic() - self._last_discovery_time > DISCOVERY_SECONDS

        self.wait_until(lambda: is_complete() or has_timed_out(), math.inf)
        for name in (*named, *skipped):
            if name not in get_known() | (self.get_absent_robots() & set(skipped)):
                raise unknown("robot", name, get_known())
        return sorted(get_expected())

    def find_duplicate_nodes(self) -> list[str]:
        """Describe each robot that reports a duplicate, or for which several nodes answer."""
        counts = Counter(name for name, _ in self._nodes)
        return [
            f"{name} ({', '.join(status.duplicates)})" if status.duplicates else name
            for name, status in sorted(self.statuses.items())
            if status.duplicates or counts[name] > 1
        ]

    def describe_policy_conflicts(self, robots: Collection[str]) -> str:
        """Describe the unrequested policy mix that involves any of `robots`, or return ''."""
        involved = set()
        for name in self.statuses.keys() & set(robots):
            if others := find_policy_conflicts(name, self.statuses):
                involved |= {name, *others}
        if not involved:
            return ""
        policies = {name: describe_policy(self.statuses[name]) for name in sorted(involved)}
        return (
            f"robots of one role run different policies, and cannot be armed\n{grouped(policies)}\n"
            "Run `marl swap FILE` to give all the same, or add `--robot NAME` to keep one different"
        )

    def get_absent_robots(self) -> set[str]:
        """Return the robots of the fleet whose node has not started, or has exited cleanly."""
        absent = {name for status in self.statuses.values() for name in status.absent_peers}
        return absent - self.statuses.keys()

    def close(self) -> None:
        self._executor.shutdown()
        self.node.destroy_node()

    def send_request(self, verb: Any, robots: Sequence[str]) -> None:
        """Publish the request now, and repeat it until the next call."""
        self._request = Request(id=self.id, verb=verb, robots=list(robots))
        self._repeat_request()

    def is_silent(self, name: str) -> bool:
        return time.monotonic() - self._arrival_times.get(name, -math.inf) > SILENT_SECONDS

    def get_answer(self, name: str) -> str | None:
        """Return a robot's answer to this client's proposal or request."""
        return self.statuses[name].answers.get(self.id) if name in self.statuses else None

    def wait_for_each(self, robots: Sequence[str], condition: Callable[[str], object]) -> None:
        """Wait until each robot satisfies `condition`, or is silent."""
        self.wait_until(
            lambda: all(self.is_silent(r) or condition(r) for r in robots), TIMEOUT_SECONDS
        )

    def _on_status(self, status: Status) -> None:
        self.statuses[status.name], self._arrival_times[status.name] = status, time.monotonic()
        self.report_counts[status.name] += 1
        if (status.name, status.node) not in self._nodes:
            self._nodes.add((status.name, status.node))
            self._last_discovery_time = time.monotonic()

    def _repeat_request(self) -> None:
        if self._request:
            self._requests.publish(String(data=self._request.model_dump_json()))


@contextmanager
def open_client() -> Iterator[FleetClient]:
    domain = current_domain()
    with temporary_node(domain, "_marl") as node:
        yield FleetClient(node, domain, StopRequest())


@contextmanager
def open_resident_client(stop: StopRequest) -> Iterator[FleetClient]:
    """Open a client in any thread of a process that has already discovered the fleet."""
    node = rclpy.create_node(
        "_marl", use_global_arguments=False, start_parameter_services=False, enable_rosout=False
    )
    client = FleetClient(node, current_domain(), stop)
    try:
        yield client
    finally:
        client.close()
