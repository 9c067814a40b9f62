"""The simulator's node: steps the PyBullet world in real time or in lockstep."""

import json
import math
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.serialization import deserialize_message
from std_msgs.msg import Bool, String
from std_srvs.srv import SetBool, Trigger

from marl_core.arrays import Floats
from marl_core.config.faults import KINDS, parse_fault, split_faults
from marl_core.draws import Draws
from marl_core.env.batched_env import BatchedEnv
from marl_core.errors import InputError, RunError
from marl_core.fleet.cdr import SECOND
from marl_core.fleet.control import STATUS_TOPIC, Status
from marl_core.fleet.domains import lock_domain
from marl_core.fleet.fault_server import FaultRequestServer
from marl_core.fleet.parameters import declare
from marl_core.fleet.polled_subscription import PolledSubscription
from marl_core.fleet.protocol import ROSTER_DEPTH, STARTUP_SECONDS_PER_ROBOT, TIMEOUT_SECONDS
from marl_core.fleet.visualization_messages import HOLD_SECONDS, HOLD_TOPIC, get_gif_stride
from marl_core.perception.guard import get_stale_timeout
from marl_core.scenario_file import load_scenario
from marl_core.schema import Section
from marl_core.signals import StopRequest
from sim_bridge.topics import LATCHED, WorldTopics
from sim_bridge.world import BulletPhysics

POLL_SECONDS = 0.05
REPEAT_SECONDS = 0.25


class SimSettings(Section):
    """Each field is a ROS parameter."""

    scenario: str = Field(description="path of a scenario file")
    robots: int | None = Field(default=None, description="resize the scenario to this many")
    seed: int = Field(default=0, ge=0)
    episodes: int = Field(default=0, ge=0, description="0 runs until stopped")
    lockstep: bool = Field(default=False, description="wait for every command, not for the clock")
    fault: str = Field(default="", description="ROBOT:KIND[=SIZE][@START-END], separated by commas")
    patience: float = Field(
        default=TIMEOUT_SECONDS,
        ge=0,
        description="s until a silent robot ends the run; 0 waits for nobody",
    )
    processes: int = Field(default=0, ge=0, description="of policy nodes; 0 for one a robot")
    report: str | None = Field(default=None, description="file for progress, as lines of JSON")
    record: str | None = Field(default=None, description="a new folder, for a bag of the run")
    film: bool = Field(default=False, description="add the frames of a film to the report")


class SimNode(Node):
    """Runs episode after episode. Simulated time only moves forward, across resets too."""

    def __init__(self) -> None:
        super().__init__("sim_bridge")
        self._settings = declare(self, SimSettings, ParameterDescriptor)
        faults = [parse_fault(text) for text in split_faults(self._settings.fault)]
        scenario = load_scenario(self._settings.scenario, self._settings.robots)
        self._scenario = scenario.with_faults(faults)
        domain = self.context.get_domain_id()
        self._lock = lock_domain(domain, "simulator")
        if not self._lock:
            raise InputError(f"ROS domain {domain} already has a simulator")
        self._period = 1 / self._scenario.control_rate_hz
        self._physics = BulletPhysics(self._scenario)
        names, self._recorder = [robot.name for robot in self._scenario.robots], None
        if self._settings.record:
            from sim_bridge.recorder import Recorder  # it needs the `bags` extra

            self._recorder = Recorder(self, names, Path(self._settings.record).expanduser())
        self._topics = WorldTopics(self, names, self._recorder)
        self._fault_server = FaultRequestServer(
            self,
            String,
            LATCHED,
            self._topics.names,
            KINDS,
            self._scenario.faults,
            lambda: self._episodes.faults,
        )
        self._excused_at = np.zeros(len(self._topics.names))
        self._statuses = PolledSubscription(self, String, STATUS_TOPIC, ROSTER_DEPTH, None)
        self._policy_hashes: dict[str, str] = {}
        self._stamp = self._frame = 0
        self._paused_until = 0.0  # monotonic seconds
        self._restart = False
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self)
        self.create_service(SetBool, "/world/pause", self._on_pause)
        self.create_service(Trigger, "/world/reset", self._on_reset)
        self.create_subscription(Bool, HOLD_TOPIC, self._on_hold, 1)

    @property
    def _paused(self) -> bool:
        return time.monotonic() < self._paused_until

    def _on_hold(self, message: Bool) -> None:
        """A pause that lapses unless it is repeated, so a watcher that dies holds nothing up."""
        until = max(self._paused_until, time.monotonic() + HOLD_SECONDS)
        self._paused_until = until if message.data else 0.0

    def _poll_statuses(self) -> None:
        """Report each change of policy. A robot whose status is disarmed owes no commands."""
        while taken := self._statuses.take():
            with suppress(ValueError):  # not a status, or not of one of these robots
                status = Status.model_validate_json(deserialize_message(taken[0], String).data)
                index = self._topics.names.index(status.name)
                if not status.armed:
                    self._excused_at[index] = time.monotonic()
                if status.policy != self._policy_hashes.get(status.name):
                    self._policy_hashes[status.name] = status.policy
                    self._report(
                        robot=status.name, policy=status.policy, policy_name=status.policy_name
                    )

    def _on_pause(self, request: SetBool.Request, _response: Any) -> SetBool.Response:
        self._paused_until = math.inf if request.data else 0.0
        return SetBool.Response(success=True, message="paused" if self._paused else "running")

    def _on_reset(self, _request: Trigger.Request, _response: Any) -> Trigger.Response:
        self._restart = True
        return Trigger.Response(success=True, message="the episode starts again")

    def run(self, stop: StopRequest) -> None:
        self._stop = stop
        try:
            self._run_episodes()
        except RunError as error:
            self._report(error=str(error))
            raise
        finally:
            if self._recorder:
                self._topics.collect_all()
                self._recorder.close()

    def _run_episodes(self) -> None:
        number = 0
        self._begin(number)
        self._await_fleet()
        self._report(ready=True)
        self._topics.commanded_at[:] = self._due = time.monotonic()
        while self._await_commands():
            if self._restart:
                self._begin(number)
                continue
            self._step()
            if self._episodes.truncated:
                self._finish(number)
                number += 1
                if number == self._settings.episodes:
                    break
                self._begin(number)
            else:
                self._publish()

    def _begin(self, number: int) -> None:
        draws = Draws(self._settings.seed, np.array([number]))
        scenario = self._scenario.model_copy(update={"faults": self._fault_server.faults})
        self._episodes: BatchedEnv = BatchedEnv(scenario, self._physics, draws)
        self._restart = False
        self._topics.begin(self._episodes)
        self._publish()

    def _publish(self) -> None:
        self._stamp += round(self._period * SECOND)
        self._topics.publish(self._physics.motion[0], self._stamp)
        self._topics.offer_truth(self._paused)

    def _step(self) -> None:
        if self._settings.film and not self._frame % get_gif_stride(self._frame):
            self._report(frame=self._frame, truth=self._topics.truth().model_dump())
        self._frame += 1
        twist = self._topics.twist.copy()
        if not self._settings.lockstep:  # a body stops when its commands do
            twist[self._silence() > get_stale_timeout(self._period)] = 0.0
        self._episodes.step_twist(twist[None])
        self._report(tick=self._episodes.tick)

    def _finish(self, number: int) -> None:
        scores = {name: values.tolist() for name, values in self._episodes.compute_scores().items()}
        self._report(scores=scores)
        line = ", ".join(f"{name} {value:.3f}" for name, (value,) in scores.items())
        self.get_logger().info(f"episode {number}: {line}")

    def _silence(self) -> Floats:
        """Seconds since each robot's last command."""
        return time.monotonic() - self._topics.commanded_at

    def _await_fleet(self) -> None:
        """Hold the first state until every node commands and hears, so start-up costs no score."""
        if not self._settings.patience:
            return
        names = self._topics.names
        owing = self._topics.publishing | self._settings.lockstep
        limit = self._settings.patience + STARTUP_SECONDS_PER_ROBOT * len(names)
        deadline = time.monotonic() + limit
        while not self._stop:
            self._serve_until(time.monotonic() + self._period)
            self._topics.collect_all()
            silent = [names[r] for r in np.flatnonzero(owing & (self._topics.answered < 0))]
            unheard = self._topics.unheard(self._settings.processes or len(names))
            (self._topics.send_tick if self._settings.lockstep else self._publish)()
            listed = not self._recorder or self._recorder.has_roster or time.monotonic() > deadline
            if not silent and not unheard and listed:
                return
            if (silent or unheard) and time.monotonic() > deadline:
                what = "sent no cmd_vel" if silent else "was not heard by every node"
                raise RunError(f"{', '.join(silent or unheard)} {what} within {limit:.0f} s")

    def _await_commands(self) -> bool:
        """Wait until the next step is due. False if the node was asked to stop instead."""
        if not self._settings.lockstep:
            # Even when the simulator is behind, nodes get part of a tick to answer in.
            self._due = max(self._due + self._period, time.monotonic() + self._period / 4)
        self._serve_until(self._due)
        if self._paused:
            self._hold()
        robots = list(range(len(self._topics.names)))
        if self._settings.lockstep:
            self._await_answers(robots)
        self._poll_statuses()
        if not self._settings.lockstep:
            self._excused_at[~self._topics.publishing] = time.monotonic()  # no odometry to answer
            self._topics.collect_all()
            if self._settings.patience:
                silence = np.minimum(self._silence(), time.monotonic() - self._excused_at)
                self._fail_for([r for r in robots if silence[r] > self._settings.patience])
        return not self._stop

    def _await_answers(self, robots: list[int]) -> None:
        topics, started = self._topics, time.monotonic()
        repeat_at = started + REPEAT_SECONDS
        while robots and not (self._stop or self._restart):
            topics.await_command(robots[-1], POLL_SECONDS)  # the last to be told is often the last
            while robots and topics.answered[robots[-1]] == self._stamp:
                robots.pop()
                if robots:
                    topics.collect(robots[-1])
            if robots and (now := time.monotonic()) > repeat_at:
                repeat_at = now + REPEAT_SECONDS
                topics.send_tick()
                self._serve_until(now)
                if 0 < self._settings.patience < now - started:
                    topics.collect_all()
                    self._fail_for([r for r in robots if topics.answered[r] != self._stamp])

    def _fail_for(self, robots: list[int]) -> None:
        if robots:
            names = ", ".join(self._topics.names[robot] for robot in robots)
            raise RunError(f"{names} sent no cmd_vel for {self._settings.patience:g} s")

    def _hold(self) -> None:
        """Stay paused, then go on with the commands from before: the nodes stopped meanwhile."""
        self._topics.collect_all()
        before = self._topics.twist.copy()
        while self._paused and not self._stop:
            self._serve_until(time.monotonic() + self._period)
            self._report(paused=True)
            self._topics.offer_truth(self._paused)
            if self._restart:
                self._begin(int(self._episodes.draws.episodes[0]))
                before[:] = 0.0
        if not self._settings.lockstep:
            self._topics.collect_all()
            self._topics.twist[:] = before
        self._topics.commanded_at[:] = self._due = time.monotonic()

    def _serve_until(self, moment: float) -> None:
        """Answer service calls, at least one if any is waiting, until this monotonic time."""
        while not self._stop:
            if self._recorder:
                self._recorder.poll_topics()
            self._executor.spin_once(min(max(moment - time.monotonic(), 0.0), 0.1))
            if time.monotonic() >= moment:
                return

    def _report(self, **event: Any) -> None:
        if self._settings.report:
            with open(self._settings.report, "a") as file:
                print(json.dumps(event | {"at": time.monotonic()}), file=file)
