"""Topic names, and the JSON that travels in std_msgs/String. docs/ros.md is the reference."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from marl_core.config.body_types import BodyName
from marl_core.schema import Section

ENTITIES_TOPIC = "/world/entities"
TICK_TOPIC = "/world/tick"
ROSTER_TOPIC = "/fleet/roster"
FAULT_REQUEST_TOPIC = "/fleet/fault_request"
FAULT_STATUS_TOPIC = "/fleet/faults"
SHARED_FRAME = "map"

MAX_ROS_ROBOTS = 100  # with more processes than this, DDS discovery leaves some unheard
ROSTER_DEPTH = 4096  # the topic keeps one message for each robot
TIMEOUT_SECONDS = 10.0  # a simulated run ends when a node is silent for this long
STARTUP_SECONDS_PER_ROBOT = 3.0  # are added to that at the start, as discovery slows with size


_TOKENS = re.compile(r"[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)
_TOKEN_RULE = (
    "may contain only the letters A-Z and a-z, digits and underscores, in parts that are separated "
    "by single slashes and do not start with a digit"
)


def normalize_robot_name(text: str) -> str:
    """Accept a namespace, such as `/tb0/`. rcl's remapping rules cannot parse a `__`."""
    name = text.removeprefix("/").removesuffix("/")
    if not _TOKENS.fullmatch(name):
        raise ValueError(f"a robot name {_TOKEN_RULE}")
    if "__" in name:
        raise ValueError("a robot name may not contain two underscores in a row")
    return name


def normalize_topic_name(text: str) -> str:
    topic = text.removesuffix("/")
    if not _TOKENS.fullmatch(topic.removeprefix("/")):
        raise ValueError(f"a topic name {_TOKEN_RULE}")
    return topic


def normalize_frame_id(text: str) -> str:
    """ROS 1 drivers and bridges write `/map` for `map`."""
    if not (frame := text.strip().lstrip("/")):
        raise ValueError("should be the name of a frame, such as map or world")
    return frame


RobotName = Annotated[str, Field(max_length=200), AfterValidator(normalize_robot_name)]
TopicName = Annotated[str, Field(max_length=220), AfterValidator(normalize_topic_name)]
FrameId = Annotated[str, AfterValidator(normalize_frame_id)]
Pose = Annotated[list[float], Field(min_length=3, max_length=3)]


def full_topic(robot: str, topic: str) -> str:
    """A relative name is in the robot's namespace."""
    return topic if topic.startswith("/") else f"/{robot}/{topic}"


class Source(Section):
    """Where and how a robot's position is published."""

    odom: TopicName = Field(default="odom", description="its topic; if relative, in its namespace")
    odom_type: Literal["odometry", "pose"] = Field(
        default="odometry", description="odometry for Odometry, or pose for PoseStamped"
    )
    twist_frame: Literal["body", "world"] = Field(default="body", description="of Odometry's twist")
    origin: Pose | None = Field(
        default=None, description="x, y and yaw of its odometry's origin, in the shared frame"
    )


class Member(BaseModel, frozen=True, allow_inf_nan=False):
    """A robot's entry in the roster. Its topics are under `/<name>/`."""

    name: RobotName
    role: str
    index: int = Field(ge=0, lt=2**24)
    body: BodyName
    radius: float = Field(gt=0)
    speed: float = Field(gt=0)
    source: Source = Source()
    left: bool = False  # its node has ended in good order

    @property
    def topic(self) -> str:
        """The full name of its odometry's topic."""
        return full_topic(self.name, self.source.odom)


class Goal(Section):
    """An object of the task that no topic announces."""

    role: str
    x: float
    y: float
    radius: float = Field(default=0.05, ge=0)


class Tick(BaseModel, frozen=True):
    """The simulator's word that it has published everything for one control tick."""

    seed: int
    episode: int
    step: int
    stamp: int  # ns: on each robot's odometry, and to be echoed in its cmd_vel
    start: int  # ns: the stamp of this episode's first tick
    entities_stamp: int  # ns: on the markers that hold for this tick
    arena: float  # this episode's half-width
    robots: list[str]  # who published


class FaultStatus(BaseModel, frozen=True):
    """What a simulator or relay applies to the odometry that it publishes."""

    faults: dict[str, list[str]]  # for each of its robots
    kinds: list[str]  # that it can apply
