"""Publishing a node's state on /fleet/status and /diagnostics, and logging its problems."""

import math
import uuid
from collections.abc import Collection

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import String

from marl_core.control.policy_options import RANDOM
from marl_core.fleet.control import STATUS_TOPIC, EmergencyStopState, Status
from marl_policy_node.control_loop import ControlLoop
from marl_policy_node.inputs.observation_builder import count_neighbours
from marl_policy_node.inputs.subscriptions import LATCHED
from marl_policy_node.policy_runner import PolicyRunner
from marl_policy_node.policy_store import PolicyStore

LOG_AFTER_REPORTS = 3  # consecutive reports, so that discovery can complete first


class StatusPublisher:
    """Logs each problem once, after LOG_AFTER_REPORTS reports."""

    def __init__(
        self,
        node: Node,
        control_loop: ControlLoop,
        runner: PolicyRunner,
        store: PolicyStore,
        planned_peers: Collection[str],
    ) -> None:
        self._store, self._planned_peers = store, planned_peers
        self._node, self._control_loop, self._runner = node, control_loop, runner
        self._status = node.create_publisher(String, STATUS_TOPIC, LATCHED)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 1)
        self._id = uuid.uuid4().hex
        self._problems: dict[str, int] = {}

    def update_problems(self) -> None:
        self._problems = {
            p: self._problems.get(p, 0) + 1 for p in self._control_loop.find_problems()
        }
        for problem, count in self._problems.items():
            if count == LOG_AFTER_REPORTS:
                self._node.get_logger().warning(problem)

    def publish(
        self,
        stop_state: EmergencyStopState,
        answers: dict[str, str],
        duplicates: list[str],
        disarm_reason: str,
    ) -> None:
        control_loop, policy = self._control_loop, self._runner.policy
        subscriptions = control_loop.subscriptions
        pipeline = self._runner.pipeline
        member = self._runner.member
        neighbor_ages = [
            subscriptions.get_odometry_age(name)
            for name in subscriptions.cache.members
            if name != member.name
        ]
        state = "driving" if control_loop.armed else "not armed"
        status = Status(
            name=member.name,
            node=self._id,
            role=member.role,
            state="emergency stop" if stop_state.stops else control_loop.problem or state,
            armed=control_loop.armed,
            simulated=control_loop.simulated,
            stops=stop_state.stops,
            policy=policy.sha256 if policy else RANDOM,
            policy_name=policy.name if policy else RANDOM,
            assignment=self._store.assignment,
            generation=self._store.generation,
            peers=sorted(subscriptions.peers - {member.name}),
            neighbors=count_neighbours(pipeline) if pipeline.has_readings else 0,
            own_age=max(
                filter(
                    math.isfinite,
                    [subscriptions.get_odometry_age(member.name) + self._runner.odometry_latency],
                ),
                default=None,
            ),
            neighbor_age=max(filter(math.isfinite, neighbor_ages), default=None),
            latency_ms=control_loop.latency * 1e3,
            problems=[*filter(None, [disarm_reason]), *self._problems],
            answers=answers,
            duplicates=duplicates,
            absent_peers=sorted(
                {*self._planned_peers, *subscriptions.departed} - subscriptions.peers
            ),
        )
        self._status.publish(String(data=status.model_dump_json()))
        if not self._diagnostics.get_subscription_count():
            return
        values = {
            "policy": status.policy,
            "neighbors": str(status.neighbors),
            "entities": str(len(subscriptions.cache.entities)),
            "latency_ms": f"{status.latency_ms:.2f}",
            "problems": "; ".join(status.problems),
        }
        healthy = status.state == state and not status.problems
        diagnosis = DiagnosticStatus(
            level=DiagnosticStatus.OK if healthy else DiagnosticStatus.WARN,
            name=self._node.get_fully_qualified_name(),
            hardware_id=member.name,
            message=status.state,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        report = DiagnosticArray(status=[diagnosis])
        report.header.stamp = Time(nanoseconds=subscriptions.clock.get_ros_stamp()).to_msg()
        self._diagnostics.publish(report)
