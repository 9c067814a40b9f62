"""Each body alone, in real PyBullet."""

import math

import numpy as np
import pytest

from sim_bridge.bodies.group import BASE, SPIN
from sim_bridge.engine import GRAVITY, bullet

WHEELS, WHEEL_RADIUS, HALF_TRACK = (0, 1), 0.04, 0.105  # of rover.urdf
STILL = (0, 0, 0)
QUARTER_TURN = math.pi / 2


@pytest.mark.parametrize("body", ["uav", "rover", "puck"])
@pytest.mark.parametrize("mass", [0.03, 2.0, 50.0])
def test_a_body_weighs_what_its_team_says(stage, body, mass):
    scene = stage({"body": body, "mass": mass})
    handle, client = scene.group().handles[0]
    links = range(BASE, bullet.getNumJoints(handle, client))
    total = sum(bullet.getDynamicsInfo(handle, link, client)[0] for link in links)
    assert total == pytest.approx(mass)


@pytest.mark.parametrize("body", ["uav", "rover", "puck"])
def test_free_fall_follows_the_formula_and_keeps_the_spin(stage, body):
    scene = stage({"body": body})
    group = scene.group()
    handle, client = group.handles[0]
    bullet.resetBasePositionAndOrientation(handle, (0, 0, 100), (0, 0, 0, 1), client)
    bullet.resetBaseVelocity(handle, (0, 0, 0), (0, 0, 2), client)
    seconds = 3
    for _ in range(round(seconds / group.dt)):
        bullet.stepSimulation(client)
    motion = group.read()[0]
    assert 100 - motion[2] == pytest.approx(GRAVITY * seconds**2 / 2, rel=0.005)
    assert motion[9] == pytest.approx(-GRAVITY * seconds, rel=1e-6)
    assert motion[SPIN] == pytest.approx([0, 0, 2], abs=1e-3)


@pytest.mark.parametrize(("yaw", "axis"), [(0, (1, 0, 0)), (QUARTER_TURN, (0, 1, 0))])
def test_weak_right_rotors_roll_a_uav_about_its_own_nose(stage, yaw, axis):
    scene = stage({"body": "uav", "yaw": yaw})
    group = scene.group()
    group.command(np.zeros((1, 3)), scene.robots.yaw[0])
    group.thrust[:, 2:] = 0
    group.actuate()
    bullet.stepSimulation(scene.physics.clients[0])
    left, right = group.thrust[0, :2].sum(), group.thrust[0, 2:].sum()
    rate = 0.064 * (left - right) / 0.0023 * group.dt  # arm and inertia of uav.urdf
    assert rate > 0.1
    assert group.read()[0, SPIN] == pytest.approx(rate * np.array(axis), abs=1e-6)


@pytest.mark.parametrize("altitude", [0.6, 1.0, 20.0])
def test_a_uav_hovers_where_it_starts(stage, altitude):
    path = stage({"body": "uav", "altitude": altitude, "at": (1, -1)}).hold(3, STILL)
    assert np.abs(path - (1, -1, altitude)).max() < 1e-3


def test_a_uav_follows_a_body_frame_velocity_and_holds_its_altitude(stage):
    scene = stage({"body": "uav", "yaw": QUARTER_TURN})
    out = scene.hold(2, (0.8, 0.6, 0))
    assert scene.robots.velocity[0, 0] == pytest.approx([-0.6, 0.8], abs=0.02)
    back = scene.hold(2, (-0.8, -0.6, 0))
    assert scene.robots.velocity[0, 0] == pytest.approx([0.6, -0.8], abs=0.02)
    assert np.abs(np.concatenate([out, back])[..., 2] - 1).max() < 0.03


def test_a_uav_accelerates_by_tilting(stage):
    scene = stage({"body": "uav"})
    scene.hold(0.2, (1, 0, 0))
    pitch = bullet.getEulerFromQuaternion(scene.physics.motion[0, 0, 3:7])[1]
    assert 0.1 < pitch < 0.5
    assert 0 < scene.robots.velocity[0, 0, 0] < 0.5


def test_a_uav_follows_a_yaw_rate(stage):
    scene = stage({"body": "uav"})
    scene.hold(2, (0, 0, 1))
    assert scene.physics.motion[0, 0, SPIN] == pytest.approx([0, 0, 1], abs=0.01)


def wheel_rates(scene):
    handle, client = scene.group().handles[0]
    return np.array([joint[1] for joint in bullet.getJointStates(handle, WHEELS, client)])


def test_a_rover_rolls_along_its_heading(stage):
    scene = stage({"body": "rover", "yaw": QUARTER_TURN})
    scene.hold(1, (0.5, 0, 0))
    assert scene.robots.velocity[0, 0] == pytest.approx([0, 0.5], abs=0.005)
    assert wheel_rates(scene) * WHEEL_RADIUS == pytest.approx([0.5, 0.5], abs=0.005)


def test_a_rover_turns_on_the_spot_by_opposite_wheels(stage):
    scene = stage({"body": "rover"})
    path = scene.hold(1, (0, 0, 2))
    assert scene.robots.yaw[0, 0] == pytest.approx(1.9, abs=0.03)  # it ramps up for 0.1 s
    assert np.abs(path[..., :2]).max() < 0.005
    rim = 2 * HALF_TRACK
    assert wheel_rates(scene) * WHEEL_RADIUS == pytest.approx([-rim, rim], abs=0.005)


def test_a_rover_gets_nowhere_on_ice(stage):
    scene = stage({"body": "rover"})
    bullet.changeDynamics(0, BASE, lateralFriction=0, physicsClientId=scene.physics.clients[0])
    path = scene.hold(1, (0.5, 0, 0))
    assert (wheel_rates(scene) > 10).all()
    assert np.abs(path[..., :2]).max() < 0.005


def test_a_rover_cannot_slide(stage):
    assert np.abs(stage({"body": "rover"}).hold(1, (0, 0.5, 0))[..., :2]).max() < 1e-3


def test_a_puck_nears_its_command_at_the_rate_of_its_drag(stage):
    scene = stage({"body": "puck", "drag": 2.0, "yaw": QUARTER_TURN})
    scene.hold(0.5, (1, 0, 0))
    assert scene.robots.velocity[0, 0] == pytest.approx([0, 1 - math.exp(-1)], abs=0.005)
