"""CDR packing and unpacking, compared with rclpy's serialisation."""

import random
import struct

import pytest
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message, serialize_message
from rclpy.time import Time
from std_msgs.msg import MultiArrayDimension, UInt8MultiArray

from marl_core.fleet import cdr

LENGTHS = [*range(18), 255, 1000]  # covers each 8-byte alignment twice


def generate_frame_id(rng, length):
    return "".join(rng.choices("abcXYZ019_/é", k=length))


def generate_floats(rng, count):
    return tuple(rng.gauss(0, 1) * 10 ** rng.randint(-9, 9) for _ in range(count))


def fill_vectors(vectors, values):
    values = iter(values)
    for vector in vectors:
        for axis in vector.get_fields_and_field_types():
            setattr(vector, axis, next(values))


@pytest.mark.parametrize("length", LENGTHS)
def test_odometry_agrees_with_rclpy(length):
    rng = random.Random(length)
    for child_length in LENGTHS:
        stamp, motion = rng.randrange(2**31 * cdr.SECOND), generate_floats(rng, 13)
        frames = generate_frame_id(rng, length), generate_frame_id(rng, child_length)
        message = Odometry(child_frame_id=frames[1])
        message.header.frame_id, message.header.stamp = frames[0], Time(nanoseconds=stamp).to_msg()
        pose, twist = message.pose.pose, message.twist.twist
        fill_vectors([pose.position, pose.orientation, twist.linear, twist.angular], motion)
        assert deserialize_message(cdr.pack_odometry(stamp, *frames, motion), Odometry) == message
        message.pose.covariance = message.twist.covariance = list(generate_floats(rng, 36))
        assert cdr.OdometryUnpacker()(serialize_message(message)) == (
            stamp,
            motion[:10],
            frames[0],
        )
        pose_message = PoseStamped(header=message.header, pose=pose)
        assert cdr.unpack_pose(serialize_message(pose_message)) == (stamp, motion[:7], frames[0])


@pytest.mark.parametrize("length", LENGTHS)
def test_twists_agree_with_rclpy(length):
    rng = random.Random(length)
    stamp, twist, frame_id = (
        rng.randrange(2**31 * cdr.SECOND),
        generate_floats(rng, 3),
        generate_frame_id(rng, length),
    )
    message = TwistStamped()
    message.header.frame_id, message.header.stamp = frame_id, Time(nanoseconds=stamp).to_msg()
    message.twist.linear.x, message.twist.linear.y, message.twist.angular.z = twist
    assert deserialize_message(cdr.pack_twist(twist, (stamp, frame_id)), TwistStamped) == message
    assert deserialize_message(cdr.pack_twist(twist, None), Twist) == message.twist
    message.twist.linear.z, message.twist.angular.x, message.twist.angular.y = generate_floats(
        rng, 3
    )
    assert cdr.unpack_twist_stamped(serialize_message(message)) == (stamp, twist)


@pytest.mark.parametrize("length", LENGTHS)
def test_labelled_bytes_agree_with_rclpy(length):
    rng = random.Random(length)
    label, content = generate_frame_id(rng, length), rng.randbytes(length)
    message = UInt8MultiArray(data=content)
    message.layout.dim = [MultiArrayDimension(label=label, size=length, stride=length)]
    assert deserialize_message(cdr.pack_labelled_bytes(label, content), UInt8MultiArray) == message
    assert cdr.unpack_labelled_bytes(serialize_message(message)) == (label, content)
    message.layout.dim = []
    assert cdr.unpack_labelled_bytes(serialize_message(message)) == ("", content)


def test_unpack_accepts_big_endian_message():
    raw = bytes(4) + struct.pack(">iII4s6d", 3, 4, 4, b"map\0", 1, 2, 0, 0, 0, 5)
    assert deserialize_message(raw, TwistStamped).twist.angular.z == 5
    assert cdr.unpack_twist_stamped(raw) == (3 * cdr.SECOND + 4, (1, 2, 5))
