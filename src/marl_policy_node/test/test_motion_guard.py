"""A robot whose odometry contradicts its commands. The base is a mock, and there is no ROS."""

import cmath
import json
import math
import struct
from collections import deque
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from marl_core.fleet.cdr import SECOND, pack_odometry
from marl_core.fleet.protocol import Tick
from marl_policy_node.policy_runner import PolicyRunner
from marl_policy_node.settings import NodeSettings

pytestmark = pytest.mark.slow

POLICY = Path(__file__).parents[3] / "models/spread.onnx"
PERIOD, SUBSTEPS, EPOCH = 0.1, 10, 1.8e9
ARENA, RADIUS = 3.0, 0.15
BODIES = ["rover", "uav"]


class Sample(NamedTuple):
    position: complex
    z: float
    yaw: float
    velocity: complex  # in the body frame
    time: float


class Robot:
    """A base that follows its commands with a lag, and a node's runner that reads its odometry.

    `corrupt` changes each sample, `latency` delays it, and `clock_skew` shifts its stamp.
    """

    def __init__(self, body, start=-1 - 1.5j, yaw=1.3, goal=1.5 + 2j, noise=0.0, seed=0, **keys):
        goals = json.dumps([{"role": "landmark", "x": goal.real, "y": goal.imag}])
        keys = {"safety": True, "arena": ARENA, "ticks": False} | keys
        settings = NodeSettings(policy=str(POLICY), body=body, goals=goals, **keys)
        member, self.cache = settings.member("me", "/me/odom"), settings.create_cache()
        self.cache.add_member(member)
        self.cache.clock_offset = EPOCH
        self.runner = PolicyRunner(settings, member, self.cache)
        self.body, self.odom_type, self.goal = body, settings.odom_type, goal
        self.position, self.yaw, self.velocity, self.time = start, yaw, 0j, 20.0
        self.corrupt, self.latency, self.clock_skew = lambda sample: sample, 0.0, 0.0
        self.gain, self.acceleration, self.dead_ticks, self.world_frame = 1.0, 2.5, 0, False
        self.noise, self.random = noise, np.random.default_rng(seed)
        self.history = [self.measure()._replace(time=tick * PERIOD) for tick in range(200)]
        self.commands = deque([(0.0, 0.0, 0.0)] * 10, maxlen=10)
        self.distance, self.max_outside, self.problems = 0.0, 0.0, []

    def measure(self):
        position = self.position + self.noise * complex(*self.random.normal(size=2))
        z = (self.body == "uav") + self.noise * self.random.normal()
        yaw = self.yaw + self.noise * self.random.normal()
        return Sample(position, z, yaw, self.velocity, self.time)

    def publish(self):
        self.history.append(self.measure())
        position, z, yaw, velocity, time = self.corrupt(
            self.history[-1 - round(self.latency / PERIOD)]
        )
        stamp = round((EPOCH + time + self.clock_skew) * SECOND)
        pose = [position.real, position.imag, z, 0, 0, math.sin(yaw / 2), math.cos(yaw / 2)]
        raw = pack_odometry(stamp, "map", "base", [*pose, velocity.real, velocity.imag, 0, 0, 0, 0])
        if self.odom_type == "pose":
            raw = raw[:20] + struct.pack("<7d", *pose)
        self.cache.receive_odometry("me", raw, self.time)

    def move(self, forward, left, turn):
        dt = PERIOD / SUBSTEPS
        for _ in range(SUBSTEPS):
            change = self.gain * complex(forward, left) - self.velocity
            change *= dt / 0.29 if self.body == "uav" else 1
            max_change = self.acceleration * dt
            self.velocity += change * max_change / max(abs(change), max_change)
            self.yaw += self.gain * turn * dt
            self.position += self.velocity * dt * cmath.rect(1, self.yaw * (not self.world_frame))
            self.distance += abs(self.velocity) * dt
        outermost = max(abs(self.position.real), abs(self.position.imag))
        self.max_outside = max(self.max_outside, outermost + RADIUS - ARENA)

    def run(self, seconds):
        """Return the distance that it travels."""
        self.distance = 0.0
        for _ in range(round(seconds / PERIOD)):
            self.publish()
            self.runner.inputs.update_at_time(self.time)
            self.problems.append(self.runner.get_odometry_problem())
            twist = (0.0, 0.0, 0.0) if self.problems[-1] else self.runner.compute_command()
            self.runner.record_command(twist)
            self.commands.append(twist)
            self.move(*self.commands[-1 - self.dead_ticks])
            self.time += PERIOD
        return self.distance

    def assert_reaches_goal(self):
        for _ in range(30):
            self.run(1)
            if abs(self.position - self.goal) < 0.15 and not self.problems[-1]:
                return
        pytest.fail(f"at {self.position:.2f}: {self.problems[-1]}")

    def assert_resumes(self):
        start = self.position
        self.run(4)
        assert abs(self.position - self.goal) < abs(start - self.goal) - 0.3
        assert not self.problems[-1]


def create_freeze(**fields):
    """Return a `corrupt` function that repeats its first sample."""
    first = []

    def corrupt(sample):
        first.append(sample._replace(**fields))
        return first[0]._replace(time=sample.time)

    return corrupt


def map_position(function):
    return lambda sample: sample._replace(position=function(sample.position))


CORRUPTIONS = {
    "zeros": (lambda s: Sample(0j, 0, 0, 0j, s.time), "frozen or sends zeros"),
    "mirrored_y": (map_position(lambda p: p.conjugate() - 3j), "swapped or mirrored"),
    "mirrored_x": (map_position(lambda p: -p.conjugate() - 2), "swapped or mirrored"),
    "unfilled_y": (map_position(lambda p: p.real + 0j), "x or y is not filled"),
    "feet": (map_position(lambda p: (p + 1 + 1.5j) / 0.3048 - 1 - 1.5j), "not in metres"),
    "millimetres": (map_position(lambda p: p * 1000), "not in metres"),
    "y_up": (
        lambda s: s._replace(position=complex(s.position.real, s.z), z=-s.position.imag),
        "y-up",
    ),
    "reversed_yaw": (lambda s: s._replace(yaw=s.yaw + math.pi), "yaw is wrong"),
}


@pytest.mark.parametrize("odom_type", ["odometry", "pose"])
@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("name", CORRUPTIONS)
def test_wrong_pose_halts_with_its_cause_and_recovers(name, body, odom_type):
    robot = Robot(body, odom_type=odom_type)
    robot.corrupt, cause = CORRUPTIONS[name]
    assert robot.run(7) < 0.5 and cause in robot.problems[-1]
    robot.corrupt = lambda sample: sample
    robot.assert_resumes()


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("start_seconds", [0, 2.5], ids=["at_rest", "in_motion"])
@pytest.mark.parametrize("keys", [{}, {"odom_type": "pose"}, {"safety": False}], ids=str)
@pytest.mark.parametrize("fields", [{}, {"velocity": 0j}], ids=["with_twist", "zero_twist"])
def test_frozen_pose_halts_and_recovers(body, start_seconds, keys, fields):
    robot = Robot(body, **keys)
    robot.corrupt = lambda sample: sample._replace(**fields)
    robot.run(start_seconds)
    robot.corrupt = create_freeze(**fields)
    assert robot.run(7) < 0.5 and "frozen" in robot.problems[-1]
    robot.corrupt = lambda sample: sample
    robot.assert_resumes()


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda s: s._replace(yaw=0.0), "orientation is not filled"),
        (lambda s: s._replace(yaw=-s.yaw), "quaternion is mirrored"),
    ],
    ids=["unfilled", "mirrored"],
)
def test_rover_with_wrong_yaw_halts(corrupt, cause):
    robot = Robot("rover", yaw=0.0, goal=2 - 0.5j)
    robot.corrupt = corrupt
    assert robot.run(7) < 0.5 and cause in robot.problems[-1]


@pytest.mark.parametrize("body", BODIES)
def test_world_frame_base_halts_until_it_is_armed_again(body):
    robot = Robot(body, yaw=math.pi / 2, goal=-1 + 2j)
    robot.world_frame = True
    assert robot.run(7) < 0.5 and "world frame" in robot.problems[-1]
    robot.world_frame = False
    robot.runner.clear_failures()
    robot.assert_reaches_goal()


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("latency", [2.0, 5.0])
@pytest.mark.parametrize("start_seconds", [0, 2.5], ids=["at_rest", "in_motion"])
@pytest.mark.parametrize("noise", [0.0, 0.001])
def test_late_odometry_halts_shows_its_age_and_recovers(body, latency, start_seconds, noise):
    robot = Robot(body, noise=noise)
    robot.run(start_seconds)
    robot.latency = latency
    assert robot.run(2 * latency + 4) < 0.5 and "arrives late" in robot.problems[-1]
    assert robot.runner.odometry_latency == pytest.approx(latency, abs=0.3)
    robot.latency = 0.0
    robot.assert_resumes()


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("latency", [0.2, 0.4])
def test_tolerated_latency_keeps_the_robot_near_its_geofence(body, latency):
    robot = Robot(body, goal=9 + 0j)
    robot.latency = latency
    robot.run(20)
    assert -0.2 < robot.max_outside < 0.3


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("clock_skew", [-EPOCH, -12.0, -2.0, 5.0])
def test_clock_skew_does_not_halt(body, clock_skew):
    robot = Robot(body, noise=0.001)
    robot.clock_skew = clock_skew
    robot.assert_reaches_goal()
    assert not any(robot.problems)


@pytest.mark.parametrize("body", BODIES)
def test_clock_step_halts_only_briefly(body):
    robot = Robot(body, noise=0.001)
    robot.run(1)
    robot.clock_skew = -12.0
    robot.assert_reaches_goal()


@pytest.mark.parametrize("body", BODIES)
def test_pushed_robot_resumes(body):
    robot = Robot(body, noise=0.001)
    robot.run(1)
    for _ in range(8):
        robot.position -= 0.12 + 0.12j
        robot.run(PERIOD)
    assert any(robot.problems)
    robot.assert_reaches_goal()


@pytest.mark.parametrize("body", BODIES)
def test_pose_that_repeats_at_rest_does_not_halt(body):
    robot = Robot(body, odom_type="pose")
    robot.assert_reaches_goal()
    robot.run(2)
    robot.corrupt, robot.gain = create_freeze(), 0.0
    robot.run(30)
    assert not any(robot.problems)


@pytest.mark.parametrize("body", BODIES)
def test_simulator_that_holds_its_first_state_does_not_halt(body):
    robot = Robot(body, safety=False)
    robot.gain, robot.clock_skew = 0.0, -EPOCH
    robot.run(2)
    tick = Tick(
        seed=0, episode=0, step=0, stamp=1, start=1, entities_stamp=1, arena=ARENA, robots=["me"]
    )
    robot.runner.inputs.set_tick(tick)
    robot.problems.clear()
    robot.run(5)
    robot.runner.inputs.set_tick(tick.model_copy(update={"step": 1}))
    robot.gain = 1.0
    robot.assert_reaches_goal()
    assert not any(robot.problems)


def run_healthy_episode(seed):
    """Return a robot that has driven with a weak motor, lag, noise, slip and blockage."""
    random = np.random.default_rng(seed)
    start, goal = random.uniform(-2.5, 2.5, (2, 2)) @ [1, 1j]
    keys = {"odom_type": str(random.choice(["odometry", "pose"])), "safety": bool(seed % 3)}
    noise = random.choice([1e-4, 1e-3, 5e-3])
    robot = Robot(BODIES[seed % 2], start, random.uniform(-3, 3), goal, noise, seed, **keys)
    robot.acceleration, robot.dead_ticks = random.uniform(0.5, 4), random.integers(4)
    motor_gain = random.uniform(0.3, 1.1)
    for _ in range(8):
        robot.gain = motor_gain * random.choice([1, 1, 0.5, 0])
        robot.velocity *= robot.gain > 0
        robot.run(1)
    return robot


@pytest.mark.parametrize("seed", range(12))
def test_healthy_robot_is_never_halted(seed):
    assert not any(run_healthy_episode(seed).problems)
