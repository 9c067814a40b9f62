"""The drive adapter. Zero yaw masks frame errors, so the robots face +y."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marl_core.config.body_types import MAX_TURN_RATE, PUCK, ROVER, UAV
from marl_core.control.drive import compute_twist

axes = st.floats(-3, 3)


def compute_single_twist(body, action, yaw=math.pi / 2, speed=0.5):
    return compute_twist(
        np.array([[action]], float), np.r_[body], np.c_[speed], np.exp(1j * np.c_[yaw])
    )[0, 0]


@pytest.mark.parametrize(
    ("body", "action", "expected"),
    [
        (UAV, (0, 1), (0.5, 0, 0)),
        (UAV, (1, 0), (0, -0.5, 0)),
        (UAV, (0, 7), (0.5, 0, 0)),
        (UAV, (1, 1), (0.125**0.5, -(0.125**0.5), 0)),
        (PUCK, (1, 1), (0.5, -0.5, 0)),
        (PUCK, (-9, 0.5), (0.25, 0.5, 0)),
        (ROVER, (0, 1), (0.5, 0, 0)),
        (ROVER, (0, -1), (-0.5, 0, 0)),
        (ROVER, (-0.8, 0.6), (0.3, 0, MAX_TURN_RATE)),
        (ROVER, (-0.8, -0.6), (-0.3, 0, -MAX_TURN_RATE)),
        (ROVER, (0, 0), (0, 0, 0)),
    ],
)
def test_action_maps_to_expected_body_frame_twist(body, action, expected):
    assert compute_single_twist(body, action) == pytest.approx(expected, abs=1e-9)


@given(st.sampled_from([UAV, ROVER]), axes, axes, st.floats(-10, 10))
def test_no_action_exceeds_the_limits(body, x, y, yaw):
    forward, left, turn = compute_single_twist(body, (x, y), yaw)
    assert math.hypot(forward, left) <= 0.5 + 1e-12
    assert abs(turn) <= MAX_TURN_RATE
    assert (left if body == ROVER else turn) == 0


def test_stationary_rover_does_not_spin_on_near_zero_action():
    assert abs(compute_single_twist(ROVER, (1e-4, 0))[2]) < 0.01


@pytest.mark.parametrize("yaw", [0, math.pi / 2, 3, -2])
def test_velocity_converges_to_action_for_each_body(spread, arranged, yaw):
    env = arranged(spread.with_robots(2), [(0, 0), (1, 1)], [(0, 0), (1, 1)])
    env.state.robots.yaw[:] = yaw
    for _ in range(25):
        env.step(np.array([[(0.6, -0.8)] * 2]))
    expected = [(0.6, -0.8), (0.3, -0.4)]
    np.testing.assert_allclose(env.state.robots.velocity[0], expected, atol=0.01)
