"""Messages for the viewer only, which no policy reads. See docs/watching.md."""

import math
import time
from typing import Annotated, Any

from pydantic import BaseModel, Field

from marl_core.config.body_types import BodyName
from marl_core.fleet.protocol import RobotName

TRUTH_TOPIC = "/world/truth"
HOLD_TOPIC = "/world/hold"
ATTENTION_TOPIC = "attention"  # in each robot's namespace

HOLD_SECONDS = 2.0  # duration of the pause that one message on HOLD_TOPIC requests
PUBLISH_INTERVAL = 0.1  # mean wall time in s between messages; lockstep runs far more ticks
MAX_GIF_FRAMES = 300

Pose = Annotated[list[float], Field(min_length=7, max_length=7)]  # position, then quaternion


class RobotState(BaseModel, frozen=True, allow_inf_nan=False):
    """One robot in a `Scene`."""

    name: RobotName
    role: str
    body: BodyName
    radius: float = Field(gt=0)
    pose: Pose
    claim: Pose | None = None  # the pose in its odometry, if that differs from `pose`
    faults: list[str] = []  # the active fault kinds, and `crashed`


class ObjectState(BaseModel, frozen=True, allow_inf_nan=False):
    """An object of the task."""

    role: str
    x: float
    y: float
    radius: float


class Scene(BaseModel, frozen=True, allow_inf_nan=False):
    """The world state at one tick. A simulator publishes ground truth on TRUTH_TOPIC."""

    task: str
    episode: int
    seconds: float  # since the start of the episode
    paused: bool
    arena: float = Field(gt=0)
    robots: list[RobotState]
    objects: list[ObjectState]
    scores: dict[str, float]  # of this episode so far


class AttentionEntry(BaseModel, frozen=True, allow_inf_nan=False):
    """A row of a policy's input, at its position as observed by the robot."""

    name: str
    position: tuple[float, float, float]
    weight: float


class Attention(BaseModel, frozen=True):
    """The attention weights of one robot's policy in one tick."""

    rows: list[AttentionEntry] | None  # None if the policy has no `attention` output


class PublishThrottle:
    """Limits a publisher to one message per PUBLISH_INTERVAL, and to none without subscribers."""

    def __init__(self, publisher: Any) -> None:
        self._publisher = publisher
        self._next_publish_time = -math.inf

    def is_due(self) -> bool:
        if (now := time.monotonic()) < self._next_publish_time:
            return False
        # Half an interval of slack, so that jitter does not drop a slightly early tick.
        self._next_publish_time = (
            max(self._next_publish_time, now - PUBLISH_INTERVAL / 2) + PUBLISH_INTERVAL
        )
        return bool(self._publisher.get_subscription_count())


def get_gif_stride(frame: int) -> int:
    """Return the power-of-two stride that keeps at most MAX_GIF_FRAMES of frames 0 to `frame`."""
    return 1 << (frame // MAX_GIF_FRAMES).bit_length()
