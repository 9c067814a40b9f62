"""The loop of a process with one policy node or several.

`python -m marl_policy_node.executor` runs several. They share the process's subscriptions and
nothing else: each has its own name, parameters, guard, link and commands.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import rclpy
from pydantic import Field, Json, ValidationError
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String, UInt8MultiArray

from marl_core.errors import InputError
from marl_core.fleet import control
from marl_core.fleet.cdr import SECOND, unpack_labelled_bytes
from marl_core.fleet.control import EmergencyStopState, Heartbeat, Request, SwapProposal
from marl_core.fleet.json_topic import subscribe_json
from marl_core.fleet.parameters import declare
from marl_core.fleet.polled_subscription import (
    PolledSubscription,
    UnscheduledCallbackGroup,
    dispatch_message,
)
from marl_core.fleet.process import run_node
from marl_core.fleet.protocol import MAX_ROS_ROBOTS, TICK_TOPIC, RobotName, Tick
from marl_core.schema import Section, describe
from marl_core.signals import StopRequest
from marl_policy_node.fleet_monitor import (
    HEARTBEAT_PERIOD,
    SIMULATED_HEARTBEAT_PERIOD,
    FleetMonitor,
)
from marl_policy_node.inputs.clock import CLOCK_TOPIC, SimulatedClock, WallClock
from marl_policy_node.inputs.subscriptions import (
    ANY_PUBLISHER,
    LATCHED,
    LATCHED_BY_ALL,
    NO_EVENTS,
    FleetSubscriptions,
)
from marl_policy_node.node import PolicyNode

SERVICE_SECONDS = 0.1  # between polls of the parameter services
EVENT_SECONDS = 1.0  # between runs of rclpy's executor for other events, such as QoS warnings
SHUTDOWN_SECONDS = 1.0  # timeout for the acknowledgement of the last messages
SHARED_PARAMETERS = (
    "frame",
    "safety",
    "lockstep",
    "ticks",
    "goals",
    "members",
    "neighbors",
    "peers",
    "continue_alone",
)
HEARTBEAT_QOS = QoSProfile(depth=4 * MAX_ROS_ROBOTS, reliability=ReliabilityPolicy.BEST_EFFORT)


class ExecutorSettings(Section):
    """Each field is a ROS parameter."""

    nodes: Json[dict[RobotName, dict[str, Any]]] = Field(
        description="JSON: the parameters of each robot's policy node, by its name"
    )


class NodeExecutor:
    """Runs everything on one thread, except the validation and storage of policy files."""

    def __init__(self, nodes: Sequence[PolicyNode]) -> None:
        self._nodes, first_node = nodes, nodes[0]
        for name in SHARED_PARAMETERS:
            if any(
                getattr(node.settings, name) != getattr(first_node.settings, name) for node in nodes
            ):
                raise InputError(f"parameter {name}: the nodes of one process must agree on it")
        if any(node.use_sim_time != first_node.use_sim_time for node in nodes):
            raise InputError("parameter use_sim_time: the nodes of one process must agree on it")
        if first_node.settings.lockstep:
            _set_batch_scheduling()
        self._stop = StopRequest()
        settings, hosted = first_node.settings, [node.member for node in nodes]
        self._subscriptions = subscriptions = FleetSubscriptions(
            first_node,
            settings.create_cache(),
            [*hosted, *settings.listed_neighbours()],
            {member.name for member in hosted},
            settings.lockstep,
            _create_clock(first_node),
        )
        subscriptions.peers.update(settings.peers or ())
        if first_node.settings.ticks or first_node.settings.lockstep:
            subscriptions.subscribe_json(
                TICK_TOPIC, Tick, self._broadcast(PolicyNode.on_tick), LATCHED
            )
        on_stop = self._broadcast(PolicyNode.on_stop_state)
        subscriptions.subscribe_json(
            control.STOP_TOPIC, EmergencyStopState, on_stop, LATCHED_BY_ALL
        )
        subscriptions.subscribe_json(
            control.REQUEST_TOPIC, Request, self._broadcast(PolicyNode.on_request), 10
        )
        subscriptions.subscribe(
            control.OFFER_TOPIC, UInt8MultiArray, self._on_proposal, LATCHED, raw=True
        )
        is_simulated = settings.ticks and settings.continue_alone
        period = SIMULATED_HEARTBEAT_PERIOD if is_simulated else HEARTBEAT_PERIOD
        self._monitor = FleetMonitor(
            subscriptions.peers, subscriptions.departed, settings.continue_alone, period
        )
        if not settings.lockstep:
            topic, group = control.FLEET_HEARTBEAT_TOPIC, UnscheduledCallbackGroup()
            self._heartbeat_publisher = first_node.create_publisher(String, topic, HEARTBEAT_QOS)
            self._heartbeat_subscription = subscribe_json(
                first_node,
                String,
                topic,
                Heartbeat,
                self._on_heartbeat,
                HEARTBEAT_QOS,
                NO_EVENTS,
                group,
            )
        for index, node in enumerate(nodes):
            node.start(subscriptions, self._monitor, self._spin_once, phase=index / len(nodes))

    def run(self, stop: StopRequest) -> None:
        """Spin until `stop` is set. On any exit, each robot's last command is zero."""
        self._stop, next_poll_time, next_spin_time = stop, 0.0, 0.0
        executor = SingleThreadedExecutor()
        for node in self._nodes:
            executor.add_node(node)
        services = [service.handle for node in self._nodes for service in node.services]
        service_wait_set = rclpy_implementation.WaitSet(
            0, 0, 0, 0, len(services), 0, executor.context.handle
        )
        try:
            while self._spin_once(max(next_poll_time - time.monotonic(), 0.0)):
                if (now := time.monotonic()) >= next_poll_time:
                    has_request = _has_service_request(service_wait_set, services)
                    next_poll_time = now if has_request else now + SERVICE_SECONDS
                    if has_request or now >= next_spin_time:
                        executor.spin_once(0)
                        next_spin_time = now + EVENT_SECONDS
        finally:
            publishers = [publisher for node in self._nodes for publisher in node.shut_down()]
            deadline = time.monotonic() + SHUTDOWN_SECONDS
            for publisher in publishers:
                publisher.wait_for_all_acked(Duration(seconds=max(deadline - time.monotonic(), 0)))
            for node in self._nodes:
                node.close()

    def destroy_node(self) -> None:
        for node in self._nodes:
            node.destroy_node()

    def _spin_once(self, timeout: float = SERVICE_SECONDS) -> bool:
        """Run each node once, then wait up to `timeout` s. Returns False after a stop request."""
        if not self._nodes[0].settings.lockstep:
            self._exchange_heartbeats()
        self._subscriptions.wait(min(timeout, *(node.run_once() for node in self._nodes)))
        return not self._stop

    def _exchange_heartbeats(self) -> None:
        """Heartbeats are polled, so that they do not wake the process."""
        received = False
        while dispatch_message(self._heartbeat_subscription):
            received = True
        if reason := self._monitor.update():
            self._broadcast(PolicyNode.disarm)(reason)
        if heartbeat := self._monitor.build_heartbeat(self._nodes[0].stop_state):
            self._heartbeat_publisher.publish(String(data=heartbeat.model_dump_json()))
        if received or heartbeat:
            self._broadcast(PolicyNode.check_fleet)()

    def _on_heartbeat(self, heartbeat: Heartbeat) -> None:
        self._monitor.receive(heartbeat)
        if heartbeat.stop_state.stops or heartbeat.stop_state.released:
            self._broadcast(PolicyNode.on_stop_state)(heartbeat.stop_state)

    def _broadcast(self, method: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            for node in self._nodes:
                method(node, *arguments)

        return call

    def _on_proposal(self, raw: bytes) -> None:
        label, content = unpack_labelled_bytes(raw)
        try:
            proposal = SwapProposal.model_validate_json(label)
        except ValidationError as error:
            problem = f"ignoring a message on {control.OFFER_TOPIC}: {describe(error)}"
            self._nodes[0].get_logger().warning(problem)
        else:
            self._broadcast(PolicyNode.on_proposal)(proposal, content)


def _create_clock(node: PolicyNode) -> WallClock:
    """/clock is polled, as a callback per message is expensive. Lockstep has no timeouts."""
    if not node.use_sim_time or node.settings.lockstep:
        return WallClock()
    subscription = PolledSubscription(node, Clock, CLOCK_TOPIC, ANY_PUBLISHER, NO_EVENTS)

    def take_stamp() -> int | None:
        if not (message := subscription.take()):
            return None
        clock = deserialize_message(message[0], Clock).clock
        return int(clock.sec * SECOND + clock.nanosec)

    return SimulatedClock(take_stamp)


def _has_service_request(wait_set: Any, services: Sequence[Any]) -> bool:
    """Poll `services` directly, which is many times faster than rclpy's executor."""
    wait_set.clear_entities()
    for service in services:
        wait_set.add_service(service)
    wait_set.wait(0)
    return bool(wait_set.get_ready_entities("service"))


def _set_batch_scheduling() -> None:
    """With SCHED_BATCH, the middleware's threads wake once per tick, not once per message."""
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError):  # the thread has exited, or permission is denied
            os.sched_setscheduler(int(thread), os.SCHED_BATCH, os.sched_param(0))


def _create_executor() -> NodeExecutor:
    reader = Node("_policy_executor", start_parameter_services=False, enable_rosout=False)
    parameters_by_robot = declare(reader, ExecutorSettings, ParameterDescriptor).nodes
    reader.destroy_node()
    if not parameters_by_robot:
        raise InputError("parameter nodes: must name at least one robot")
    return NodeExecutor(
        [
            PolicyNode(
                namespace=name,
                use_global_arguments=False,
                parameter_overrides=[
                    Parameter(key, value=value) for key, value in parameters.items()
                ],
            )
            for name, parameters in parameters_by_robot.items()
        ]
    )


if __name__ == "__main__":
    sys.exit(run_node(rclpy, _create_executor))
