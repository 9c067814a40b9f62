"""The policy node: connects parameters and operator topics to the control loop and the swapper."""

import hashlib
import json
import math
import time
import uuid
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter
from std_msgs.msg import String

from marl_core.control.policy_options import RANDOM
from marl_core.errors import InputError
from marl_core.files import read_policy
from marl_core.fleet import control
from marl_core.fleet.control import (
    CHECKING,
    DONE,
    READY,
    EmergencyStopState,
    PolicyAssignment,
    Request,
    RunningPolicy,
    SwapProposal,
    find_policy_conflicts,
)
from marl_core.fleet.loopback import confine_discovery
from marl_core.fleet.parameters import declare, robot_name
from marl_core.fleet.protocol import ROSTER_TOPIC, Tick
from marl_core.schema import describe
from marl_policy_node.control_loop import ControlLoop
from marl_policy_node.fleet_monitor import ISOLATED, RECOVERING, REDISCOVERY_SECONDS, FleetMonitor
from marl_policy_node.inputs.subscriptions import LATCHED, FleetSubscriptions
from marl_policy_node.outputs.status_publisher import StatusPublisher
from marl_policy_node.policy_runner import PolicyRunner
from marl_policy_node.policy_store import PolicyStore
from marl_policy_node.settings import NodeSettings
from marl_policy_node.swap import Swapper

REPORT_SECONDS = 1.0
STOP_ACTIVE = "an emergency stop holds. `marl stop --release` ends it"


class PolicyNode(Node):
    """A NodeExecutor starts it and calls its methods. `options` are those of rclpy's Node."""

    def __init__(self, **options: Any) -> None:
        super().__init__("policy_node", **options)
        self.settings = declare(self, NodeSettings, ParameterDescriptor, live=("policy", "armed"))
        self.use_sim_time = self.get_parameter("use_sim_time").value is True
        topic = self.resolve_topic_name(self.settings.odom)
        self.member = self.settings.member(robot_name(self), topic)

    def start(
        self,
        subscriptions: FleetSubscriptions,
        monitor: FleetMonitor,
        spin_once: Callable[[], bool],
        phase: float,
    ) -> None:
        """`spin_once` runs the executor once. `phase`, 0 to 1, offsets the status reports."""
        settings, self._monitor, self._spin_once = self.settings, monitor, spin_once
        self._runner = PolicyRunner(settings, self.member, subscriptions.cache)
        self._store = PolicyStore(settings.state_dir, settings.state_owner)
        self._swapper = Swapper(settings, self._runner, self._store, subscriptions.wait_set.wake)
        self._control_loop = ControlLoop(self, settings, subscriptions, self._runner, monitor)
        self._status_publisher = StatusPublisher(
            self, self._control_loop, self._runner, self._store, settings.planned_peers or ()
        )
        self._reported_state: object = None
        self._next_report_time = time.monotonic() + REPORT_SECONDS * (1 - phase)
        self._syncing_parameters = self._in_parameter_callback = False
        self._generation = 0  # the highest in any proposal, for other robots too

        self._duplicates: list[str] = []
        self._disarm_reason = ""
        self._joining_until = math.inf
        self._register_policy()

        self.stop_state = EmergencyStopState()
        self._stop_publisher = self.create_publisher(String, control.STOP_TOPIC, LATCHED)
        self.add_on_set_parameters_callback(self._on_parameters)
        self._control_loop.set_armed(settings.armed)
        self.on_stop_state(self._store.load_stop_state())
        self._policy_parameter = settings.policy
        if self._store.generation:
            self._update_policy_parameter()
        self._roster_publisher = self.create_publisher(String, ROSTER_TOPIC, LATCHED)
        self._publish_roster_entry(left=False)
        state = "armed" if self._control_loop.armed else "not armed, so it sends no commands"
        name = self._runner.policy.name if self._runner.policy else settings.policy
        self.get_logger().info(f"{name}: {state}; discovery: {confine_discovery()}")

    def run_once(self) -> float:
        """Run the due work. Returns the maximum seconds until the next call."""
        timeout, previous_answers = self._control_loop.run_once(), dict(self._swapper.answers)
        if self._swapper.apply_result():
            self._update_policy_parameter()
            self._register_policy()
        if time.monotonic() >= self._next_report_time:
            self._next_report_time = max(self._next_report_time + REPORT_SECONDS, time.monotonic())
            self._status_publisher.update_problems()
            self._reported_state = None
        self._report_changes()
        return timeout if previous_answers == self._swapper.answers else 0.0

    def shut_down(self) -> list[Any]:
        """Stop the robot. Returns the publishers whose last messages must be acknowledged."""
        was_armed = self._control_loop.armed
        self._control_loop.shut_down()
        self._publish_roster_entry(left=True)
        return [self._control_loop.commands.publisher] * was_armed + [self._roster_publisher]

    def close(self) -> None:
        self._swapper.close()

    def on_tick(self, tick: Tick) -> None:
        self._control_loop.on_tick(tick)

    def check_fleet(self) -> None:
        """Disarm if the robot has a duplicate node, or has missed a swap of its fleet."""
        duplicates = self._monitor.find_duplicates(self.member.name)
        if self._duplicates and not duplicates:  # the other node's entry may have replaced it
            self._publish_roster_entry(left=False)
        if duplicates and duplicates != self._duplicates:
            self.get_logger().error(self._describe_duplicates(duplicates))
        self._duplicates = duplicates
        if duplicates:
            self.disarm("it had a duplicate node")
        if self._monitor.is_starting:
            self._joining_until = time.monotonic() + REDISCOVERY_SECONDS
        # Policies differ briefly during a swap, so this applies only before its first request.
        is_joining = time.monotonic() < self._joining_until and not self._swapper.answers
        may_be_outdated = is_joining or self._swapper.has_timed_out
        if may_be_outdated and (conflict := self._describe_policy_conflict()):
            self.disarm(conflict)

    def disarm(self, reason: str) -> None:
        """Disarm an armed robot, and report `reason` until it is armed again."""
        if self._control_loop.armed:
            self._control_loop.set_armed(False)
            self._disarm_reason = f"disarmed because {reason}"
            self.get_logger().warning(self._disarm_reason)

    def _register_policy(self) -> None:
        sha256 = self._runner.policy.sha256 if self._runner.policy else RANDOM
        policy = RunningPolicy(
            role=self.member.role, policy=sha256, assignment=self._store.assignment
        )
        self._monitor.set_policy(self.member.name, policy)

    def _describe_duplicates(self, duplicates: list[str]) -> str:
        return f"more than one policy node runs for {self.member.name} ({', '.join(duplicates)})"

    def _describe_policy_conflict(self) -> str:
        others = find_policy_conflicts(self.member.name, self._monitor.get_policies())
        return f"its policy differs from that of {', '.join(others)}" if others else ""

    def _publish_roster_entry(self, left: bool) -> None:
        entry = self.member.model_dump(exclude_defaults=True) | ({"left": True} if left else {})
        entry["parameters"] = self.settings.get_replay_parameters()
        self._roster_publisher.publish(String(data=json.dumps(entry)))

    def _report_changes(self) -> None:
        answers, control_loop = self._swapper.answers, self._control_loop
        state = (
            dict(answers),
            self.stop_state.stops,
            control_loop.armed,
            control_loop.problem,
            self._duplicates,
        )
        if state != self._reported_state:
            self._reported_state = state
            if not self._in_parameter_callback:  # where rclpy cannot set a parameter
                self._sync_parameters()
            self._status_publisher.publish(
                self.stop_state, answers, self._duplicates, self._disarm_reason
            )

    def on_stop_state(self, received: EmergencyStopState) -> None:
        """Merge `received`, and republish any change for nodes that join later."""
        stop_state = self.stop_state.merged(received)
        if self._monitor.has_recent_gap and self._has_missed_stop(received):
            self.disarm("an emergency stop was set and released while it was unreachable")
        changed = stop_state.stops != self.stop_state.stops
        self.stop_state = stop_state
        if not changed:
            return
        self._control_loop.set_stopped(bool(stop_state.stops))
        self._control_loop.set_armed(self._control_loop.armed and not stop_state.stops)
        self._stop_publisher.publish(String(data=stop_state.model_dump_json()))
        self.get_logger().warning(
            f"emergency stop{'' if stop_state.stops else ' released'}: not armed"
        )
        try:
            self._store.save_stop_state(stop_state)
        except InputError as error:
            self.get_logger().error(f"the emergency stop state will not survive a restart: {error}")

    def _has_missed_stop(self, received: EmergencyStopState) -> bool:
        return not set(received.released) <= {*self.stop_state.released, *self.stop_state.stops}

    def on_proposal(self, proposal: SwapProposal, content: bytes) -> None:
        self._generation = max(self._generation, proposal.generation)
        if self.member.name in proposal.robots:
            self._swapper.handle_proposal(proposal, content)

    def on_request(self, request: Request) -> None:
        if self.member.name not in request.robots:
            return
        if request.verb not in ("arm", "disarm"):
            self._swapper.handle_request(request.id, request.verb)
        elif request.verb == "arm" and self._is_recovering():
            return  # the request may be stale; a current one is repeated
        elif request.id not in self._swapper.answers:
            try:
                self._set_armed(request.verb == "arm")
                self._swapper.set_answer(request.id, DONE)
            except InputError as error:
                self._swapper.set_answer(request.id, str(error))

    def _is_recovering(self) -> bool:
        return not self.settings.lockstep and self._monitor.get_problem() == RECOVERING

    def _set_armed(self, armed: bool) -> None:
        """Arming also clears the runner's failures."""
        if armed and self.stop_state.stops:
            raise InputError(STOP_ACTIVE)
        if armed and self._control_loop.watchdog_missing:
            raise InputError("its watchdog is not running")
        if armed and self._duplicates:
            raise InputError(self._describe_duplicates(self._duplicates))
        if armed and self._monitor.is_cut_off:
            raise InputError(ISOLATED)
        if armed and (conflict := self._describe_policy_conflict()):
            raise InputError(conflict)
        if armed:
            self._runner.clear_failures()
            self._disarm_reason = ""
        self._control_loop.set_armed(armed)

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {p.name: p.value for p in parameters if p.name in NodeSettings.model_fields}
        if any(parameter.name == "use_sim_time" for parameter in parameters):
            return SetParametersResult(successful=False, reason="set use_sim_time at startup")
        try:
            if not self._syncing_parameters:
                settings = NodeSettings.model_validate(self.settings.model_dump() | changes)
                if "policy" in changes:
                    self._swap_policy(settings.policy)
                if "armed" in changes:
                    self._set_armed(settings.armed)
        except ValidationError as error:
            return SetParametersResult(successful=False, reason=describe(error))
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _swap_policy(self, path: str) -> None:
        """Block until the swap finishes, and keep spinning the executor meanwhile."""
        swapper, content = self._swapper, read_policy(path)
        proposal = SwapProposal(
            id=uuid.uuid4().hex,
            robots={},
            name=path[-255:],
            sha256=hashlib.sha256(content).hexdigest(),
            generation=max(self._store.generation, self._generation) + 1,
            assignment=PolicyAssignment(source="individual"),
        )
        swapper.handle_proposal(proposal, content)
        self._in_parameter_callback = True
        try:
            while (answer := swapper.answers.get(proposal.id, CHECKING)) in (CHECKING, READY):
                swapper.handle_request(proposal.id, "commit")
                if not self._spin_once():
                    raise InputError("the node is shutting down")
        finally:
            self._in_parameter_callback, self._reported_state = False, None
        if answer != DONE:
            raise InputError(answer)
        self._policy_parameter = path

    def _update_policy_parameter(self) -> None:
        """Point the `policy` parameter at the running policy's stored file, or at its name."""
        version = self._store.versions[-1]
        self._policy_parameter = str(self._store.get_path(version) or version.name)

    def _sync_parameters(self) -> None:
        """Update the parameters after a change through the operator's topics."""
        for name, value in (
            ("armed", self._control_loop.armed),
            ("policy", self._policy_parameter),
        ):
            if self.get_parameter(name).value != value:
                self._syncing_parameters = True
                self.set_parameters([Parameter(name, value=value)])
                self._syncing_parameters = False
