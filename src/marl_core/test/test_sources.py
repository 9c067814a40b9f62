"""Conversion of odometry from a robot's own frames to the shared frame."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from marl_core.fleet.cdr import _pack_header, pack_odometry
from marl_core.fleet.protocol import Source
from marl_core.fleet.sources import Reader


def read(reader, position, quaternion=(0, 0, 0, 1), twist=(0, 0, 0), frame="odom"):
    raw = pack_odometry(0, frame, "base", [*position, *quaternion, *twist, 0, 0, 0])
    return np.array(reader.read(raw, 0.0).motion)


@given(st.integers(0, 2**32), st.sampled_from(["body", "world"]))
def test_any_origin_and_twist_frame_give_the_same_motion(seed, twist_frame):
    rng = np.random.default_rng(seed)
    origin, position, twist, turn = rng.normal(size=(4, 3))
    attitude, back = Rotation.from_rotvec(turn), Rotation.from_euler("z", -origin[2])
    local = back * attitude
    reader = Reader(Source(origin=origin.tolist(), twist_frame=twist_frame), "map", strict=True)
    reported_twist = local.apply(twist) if twist_frame == "world" else twist
    motion = read(reader, back.apply(position - [*origin[:2], 0]), local.as_quat(), reported_twist)
    np.testing.assert_allclose([motion[:3], motion[7:]], [position, twist], atol=1e-9)
    assert Rotation.from_quat(motion[3:7]).approx_equal(attitude)


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        ([0, 1, 0.2, 0, 1, 0, 0.1, 0.2], [5, 6, 5.2, 5, 6, np.nan, np.nan, np.nan]),
        ([0.9, 1, 0, 0, 1.1, 1.2], [5.9, 6, np.nan, np.nan, 6.1, 6.2]),
    ],
    ids=["driver_restart", "occlusion"],
)
def test_jump_to_zero_is_invalid_until_the_pose_jumps_back(reported, expected):
    reader = Reader(Source(origin=[5, 0, 0]), "map", strict=False)
    np.testing.assert_allclose([read(reader, (x, 0, 0))[0] for x in reported], expected)


@pytest.mark.parametrize("strict", [False, True])
def test_repeated_pose_has_zero_velocity(strict):
    reader, speeds = Reader(Source(odom_type="pose"), "map", strict), []
    for step, x in enumerate([0, 0.1, 0.2, 0.2, 0.2]):
        raw = _pack_header(step * 10**8, ["map"]) + struct.pack("<7d", x, 0, 0, 0, 0, 0, 1)
        speeds.append(reader.read(raw, 0.0).motion[7])
    np.testing.assert_allclose(speeds, [0, 1, 1, 0, 0])


def test_another_frame_is_named_and_under_safety_unusable():
    for strict in (False, True):
        reader = Reader(Source(), "map", strict)
        assert np.isnan(read(reader, (1, 0, 0))).all() == strict and reader.wrong_frame == "odom"
        for frame in ("map", "/map", ""):
            assert read(reader, (1, 0, 0), frame=frame)[0] == 1 and not reader.wrong_frame
