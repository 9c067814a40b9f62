"""The messages between an operator and the policy nodes. docs/swapping.md is the reference."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, Field

OFFER_TOPIC = "/fleet/policy"
REQUEST_TOPIC = "/fleet/request"
STOP_TOPIC = "/fleet/stop"
STATUS_TOPIC = "/fleet/status"
FLEET_HEARTBEAT_TOPIC = "/fleet/heartbeat"

CHECKING, READY, DONE = "checking", "ready", "done"  # any other answer is the cause of a refusal
BUSY = "another swap is under way"
LEASE_SECONDS = 5.0  # a robot drops an offer whose sender has been silent for this long
RELEASES_KEPT = 256

Id = Annotated[str, Field(max_length=64)]


class PolicyAssignment(BaseModel, frozen=True):
    """How a robot got its policy: at startup, by a swap of its whole role, or by name."""

    source: Literal["startup", "fleet", "individual"] = "startup"
    group: str = ""  # robots that start with the same non-empty group expect the same policy
    skipped: tuple[str, ...] = ()  # robots that the operator excluded from the swap


class RunningPolicy(BaseModel, frozen=True):
    """The policy that a robot runs."""

    role: str
    policy: str  # SHA-256, or `random`
    assignment: PolicyAssignment = PolicyAssignment()


def find_policy_conflicts(name: str, robots: Mapping[str, RunningPolicy]) -> list[str]:
    """Return the robots whose policy differs from that of robot `name` without a request."""
    robot = robots[name]

    def is_conflict(other_name: str, other: RunningPolicy) -> bool:
        if other.role != robot.role or other.policy == robot.policy:
            return False
        first, second = robot.assignment, other.assignment
        sources = {first.source, second.source}
        if "individual" in sources or other_name in first.skipped or name in second.skipped:
            return False
        return "fleet" in sources or first.group == second.group != ""

    return sorted(other for other in robots if is_conflict(other, robots[other]))


class SwapProposal(BaseModel, frozen=True):
    """The label of a message that holds a policy file's bytes, or none for a rollback."""

    id: Id
    robots: dict[str, str]  # with the SHA-256 of the policy that each was running
    name: str = Field(default="", max_length=255)
    sha256: str | None = None  # None for a rollback
    generation: int = Field(default=1, ge=1)  # above that of every swap so far
    assignment: PolicyAssignment = PolicyAssignment(source="fleet")


class Request(BaseModel, frozen=True):
    """It is repeated until answered. `hold`, `commit` and `abort` carry their offer's id."""

    id: Id
    verb: Literal["hold", "commit", "abort", "arm", "disarm"]
    robots: list[str]


class EmergencyStopState(BaseModel, frozen=True):
    """The emergency stops that hold, and those that were released.

    Every node passes on what it knows. A release names the stops that it ends, so no order of
    arrival, no clock and no robot that was away can end a stop that came later.
    """

    stops: tuple[Id, ...] = ()
    released: tuple[Id, ...] = ()

    def merged(self, other: "EmergencyStopState") -> "EmergencyStopState":
        """Past RELEASES_KEPT it forgets releases, which can only bring a stop back."""
        released = dict.fromkeys(self.released + other.released)
        stops = sorted(set(self.stops + other.stops) - released.keys())
        return EmergencyStopState(stops=tuple(stops), released=tuple(released)[-RELEASES_KEPT:])


class StateQuery(BaseModel, frozen=True):
    """Asks for a heartbeat that is newer than a stall or a disconnection."""

    id: Id
    gap_age: float  # s since that gap began


class Heartbeat(BaseModel, frozen=True):
    """Published periodically by each process that runs policy nodes."""

    process: Id
    label: str  # its host name and process id
    robots: dict[str, RunningPolicy]
    stop_state: EmergencyStopState  # with `released` only beside a query or answers
    query: StateQuery | None
    answers: dict[Id, float]  # by query: this process's longest stall since that gap began, in s


class Status(RunningPolicy, frozen=True):
    """A policy node's state, published once a second and whenever it changes."""

    name: str
    node: Id  # drawn by each process
    state: str
    armed: bool
    simulated: bool  # it has heard a simulator's tick
    stops: tuple[Id, ...]
    policy_name: str
    generation: int  # of the swap that a rollback would undo; 0 if there is none
    peers: list[str]  # robots whose nodes it expects or has met, except after a clean exit
    neighbors: int
    own_age: float | None  # s; None for a robot that was never heard
    neighbor_age: float | None  # the oldest
    latency_ms: float
    problems: list[str]
    answers: dict[Id, str]  # to the last few proposals and requests
    duplicates: list[str] = []  # host and process id of each node, if the robot has several
    absent_peers: list[str] = []  # robots of its fleet that have no running node
