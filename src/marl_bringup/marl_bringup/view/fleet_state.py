"""The state of a fleet as the viewer displays it, derived from its messages. Imports no ROS."""

import math
import time
from collections.abc import Callable
from enum import StrEnum

from marl_core.config.faults import DEFAULT_START, SENSOR_KINDS
from marl_core.fleet.control import Status
from marl_core.fleet.protocol import FaultStatus, Member
from marl_core.fleet.visualization_messages import PUBLISH_INTERVAL, Attention, RobotState, Scene

ATTENTION_TIMEOUT = 1.0  # s, not counting a pause
RESUME_SETTLING_TIME = 2.0  # s: a node re-evaluates its problems once per second
DRIVING, NOT_ARMED = "driving", "not armed"
ACTING_STATES = (DRIVING, NOT_ARMED)  # those in which a node runs its policy


class Phase(StrEnum):
    """The life cycle of the displayed fleet."""

    WAITING = "waiting"
    RUNNING = "running"
    SIMULATOR_SILENT = "simulator silent"
    ENDED = "ended"


class FleetState:
    """A status or scene expires after `timeout` seconds of `clock`."""

    def __init__(
        self, simulated: bool, timeout: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.scene: Scene | None = None
        self.simulated = simulated
        self.requested_robot = ""
        self.faults: dict[str, list[str]] = {}  # by robot, for those that accept fault requests
        self._timeout, self._clock = timeout, clock
        self._roster: dict[str, Member] = {}
        self._statuses: dict[str, tuple[Status, float]] = {}  # with arrival times
        self._attention: dict[str, tuple[Attention, float]] = {}
        self._statuses_before_pause: dict[str, Status] = {}
        self._faults_before_pause: set[str] = set()
        self._scene_time = self._pause_time = self._settled_time = -math.inf
        self._simulator_exited = False

    @property
    def scene_age(self) -> float:
        return self._clock() - self._scene_time

    @property
    def paused(self) -> bool:
        return bool(self.scene and self.scene.paused)

    @property
    def phase(self) -> Phase:
        """Silence is not evidence of an end: robots behind a broken link may still be driving."""
        if self._simulator_exited or (self._roster and all(map(self.has_exited, self._roster))):
            return Phase.ENDED
        if not self.robot_names:
            return Phase.WAITING
        return Phase.SIMULATOR_SILENT if self.scene_age > self._timeout else Phase.RUNNING

    @property
    def robot_names(self) -> list[str]:
        """The scene's robots and, without a simulator, those with a node but no odometry."""
        names = [robot.name for robot in self.scene.robots] if self.scene else []
        if not self.simulated:
            names += [name for name in self._roster if not self.has_exited(name)]
        return list(dict.fromkeys(names))

    @property
    def selected_robot(self) -> str:
        """`requested_robot` if it is in the fleet, or else the first robot."""
        names = self.robot_names
        return self.requested_robot if self.requested_robot in names else next(iter(names), "")

    def has_exited(self, name: str) -> bool:
        """Return whether the robot's policy node announced a clean exit."""
        return name in self._roster and self._roster[name].left

    def get_status(self, name: str) -> Status | None:
        """Return the robot's current status, without the alarms that a pause causes.

        A paused simulator publishes no odometry, so every node halts and reports silent topics.
        Until it has settled after the pause, only problems from before the pause are returned.
        """
        status, arrival_time = self._statuses.get(name, (None, -math.inf))
        if not status or self.has_exited(name) or self._clock() - arrival_time > self._timeout:
            return None
        if not self.paused and arrival_time > self._settled_time:
            return status
        previous, state = self._statuses_before_pause.get(name), status.state
        if not (status.stops or state in ACTING_STATES):
            if previous and not (previous.stops or previous.state in ACTING_STATES):
                state = previous.state
            else:
                state = DRIVING if status.armed else NOT_ARMED
        problems = [text for text in status.problems if previous and text in previous.problems]
        return status.model_copy(update={"state": state, "problems": problems})

    def get_problems(self, status: Status) -> list[str]:
        """Return its problems, except those about robots that are not in the simulated episode."""
        absent = self._roster.keys() - self.robot_names if self.simulated else ()
        prefixes = tuple(f"{self._roster[name].topic} " for name in absent)
        return [text for text in status.problems if not text.startswith(prefixes)]

    def get_attention(self, name: str) -> Attention | None:
        attention, arrival_time = self._attention.get(name, (None, -math.inf))
        now = self._pause_time if self.paused else self._clock()
        return attention if now - arrival_time < ATTENTION_TIMEOUT else None

    def has_all_attention(self) -> bool:
        """Return whether there is current attention for every robot that runs its policy."""
        statuses = filter(None, map(self.get_status, self.robot_names))
        return all(self.get_attention(s.name) for s in statuses if s.state in ACTING_STATES)

    def receive_scene(self, scene: Scene, simulated: bool) -> None:
        now, previous = self._clock(), self.scene
        if self.paused and previous and scene.seconds < previous.seconds:  # reset while paused
            oldest_time = self._scene_time - PUBLISH_INTERVAL
            self._attention = {k: v for k, v in self._attention.items() if v[1] > oldest_time}
        if self.paused:
            self._settled_time = now + RESUME_SETTLING_TIME
        elif scene.paused:
            self._pause_time = now
        else:
            self._statuses_before_pause |= {
                name: status
                for name, (status, arrival_time) in self._statuses.items()
                if arrival_time > self._settled_time
            }
        if not previous or scene.seconds != previous.seconds:
            self._faults_before_pause = set().union(*self.faults.values())
        if scene.paused:
            robots = [self._apply_fault_requests(robot, scene.seconds) for robot in scene.robots]
            scene = scene.model_copy(update={"robots": robots})
        self._simulator_exited &= not simulated
        self.scene, self.simulated, self._scene_time = scene, simulated, now

    def receive_simulator_exit(self) -> None:
        if self.simulated and self.scene and not self._simulator_exited:
            self._simulator_exited = True
            self._roster, self._statuses, self.faults = {}, {}, {}

    def receive_member(self, member: Member) -> None:
        self._roster[member.name] = member
        self._simulator_exited &= member.left

    def receive_status(self, status: Status) -> None:
        self._statuses[status.name] = status, self._clock()

    def receive_faults(self, status: FaultStatus) -> None:
        self.faults.update(status.faults)
        self._faults_before_pause &= set().union(*self.faults.values())

    def receive_attention(self, name: str, attention: Attention) -> None:
        self._attention[name] = attention, self._clock()

    def _apply_fault_requests(self, robot: RobotState, seconds: float) -> RobotState:
        """A paused scene has the faults of the last tick. Apply those injected or cleared since."""
        if robot.name not in self.faults:
            return robot
        kinds = {text: get_fault_kind(text) for text in self.faults[robot.name]}
        retained = [kind for kind in robot.faults if kind in (*kinds.values(), "crashed")]
        # A request has no times and acts at once. A scenario's untimed fault has the same text.
        injected = [
            kind
            for text, kind in kinds.items()
            if "@" not in text
            and (seconds >= DEFAULT_START or text not in self._faults_before_pause)
        ]
        claim = robot.claim if {*retained} & {*SENSOR_KINDS, "broken"} else None
        faults = list(dict.fromkeys(retained + injected))
        return robot.model_copy(update={"faults": faults, "claim": claim})


def get_fault_kind(text: str) -> str:
    """Return KIND from `ROBOT:KIND[=SIZE][@START-END]`."""
    return text.partition(":")[2].partition("@")[0].partition("=")[0]
