"""CDR serialisation of the high-rate messages, many times faster than rclpy's.

A message is a 4-byte encapsulation header with the byte order, then its fields, each aligned to
its own size. A string is a uint32 length, then that many bytes, including a NUL terminator.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

LITTLE_ENDIAN = b"\x00\x01\x00\x00"
COVARIANCE_BYTES = 36 * 8
SECOND = 1_000_000_000


class Odom(NamedTuple):
    """The fields of a nav_msgs/Odometry that a policy needs."""

    stamp: int  # ns
    motion: tuple[float, ...]  # position (3), quaternion (4), body-frame linear velocity (3)
    frame: str = ""


def _get_byte_order(raw: bytes) -> str:
    return "<" if raw[1] & 1 else ">"


def _pack_string(text: str) -> bytes:
    content = text.encode() + b"\0"
    return struct.pack("<I", len(content)) + content


def _read_string(raw: bytes, order: str, offset: int) -> tuple[str, int]:
    """Return the string offset the aligned payload `offset`, and the offset of its end."""
    (size,) = struct.unpack_from(order + "I", raw, 4 + offset)
    return raw[8 + offset : 7 + offset + size].decode(errors="replace"), offset + 4 + size


def _pack_header(stamp: int, frames: Sequence[str]) -> bytes:
    body = struct.pack("<iI", *divmod(stamp, SECOND))
    for frame in frames:
        body += bytes(-len(body) % 4) + _pack_string(frame)
    return LITTLE_ENDIAN + body + bytes(-len(body) % 8)


def _read_header(raw: bytes, frame_count: int) -> tuple[str, int, int]:
    """Return the `struct` byte order, the stamp in ns, and the offset of the first float64."""
    order = _get_byte_order(raw)
    seconds, nanoseconds = struct.unpack_from(order + "iI", raw, 4)
    offset = 8
    for _ in range(frame_count):
        offset += -offset % 4
        offset += 4 + struct.unpack_from(order + "I", raw, 4 + offset)[0]
    return order, seconds * SECOND + nanoseconds, 4 + offset + -offset % 8


def pack_odometry(stamp: int, frame: str, child_frame: str, motion: Sequence[float]) -> bytes:
    """`motion` is position (3), quaternion (4), and linear (3) and angular (3) velocity."""
    layout = f"<7d{COVARIANCE_BYTES}x6d{COVARIANCE_BYTES}x"
    return _pack_header(stamp, (frame, child_frame)) + struct.pack(layout, *motion)


class OdometryUnpacker:
    """Unpacks one topic's messages, caching the layout while the frame ids are unchanged."""

    def __init__(self) -> None:
        self._cached_header = b"", b"", 0  # encapsulation header, frame ids, end offset

    def __call__(self, raw: bytes) -> Odom:
        encapsulation, frames, end = self._cached_header
        if raw[12:end] != frames or raw[:4] != encapsulation:
            order, _, end = _read_header(raw, frame_count=2)
            self._layout = struct.Struct(f"{order}4xiI{end - 12}x7d{COVARIANCE_BYTES}x3d")
            self._frame, self._cached_header = (
                _read_string(raw, order, 8)[0],
                (raw[:4], raw[12:end], end),
            )
        fields = self._layout.unpack_from(raw)
        return Odom(fields[0] * SECOND + fields[1], fields[2:], self._frame)


def unpack_pose(raw: bytes) -> Odom:
    """Unpack a PoseStamped. The result's `motion` has no velocity."""
    order, stamp, offset = _read_header(raw, frame_count=1)
    return Odom(
        stamp, struct.unpack_from(order + "7d", raw, offset), _read_string(raw, order, 8)[0]
    )


def pack_labelled_bytes(label: str, content: bytes) -> bytes:
    """Pack a UInt8MultiArray with one dimension, named `label`."""
    body = struct.pack("<I", 1) + _pack_string(label)
    body += bytes(-len(body) % 4) + struct.pack("<4I", len(content), len(content), 0, len(content))
    return LITTLE_ENDIAN + body + content


def unpack_labelled_bytes(raw: bytes) -> tuple[str, bytes]:
    """Return the label of a UInt8MultiArray's last dimension, and its data."""
    order, label, offset = _get_byte_order(raw), "", 4
    for _ in range(struct.unpack_from(order + "I", raw, 4)[0]):
        label, offset = _read_string(raw, order, offset)
        offset += -offset % 4 + 8
    (size,) = struct.unpack_from(order + "I", raw, offset + 8)
    return label, raw[offset + 12 : offset + 12 + size]


def pack_twist(twist: Sequence[float], header: tuple[int, str] | None) -> bytes:
    """Pack (forward, left, yaw rate): a TwistStamped with `header` (stamp, frame), or a Twist."""
    prefix = _pack_header(header[0], header[1:]) if header else LITTLE_ENDIAN
    return prefix + struct.pack("<2d24xd", *twist)


def unpack_twist_stamped(raw: bytes) -> tuple[int, tuple[float, ...]]:
    """Return the stamp in ns, and (forward, left, yaw rate)."""
    order, stamp, offset = _read_header(raw, frame_count=1)
    return stamp, struct.unpack_from(order + "2d24xd", raw, offset)


def unpack_twist(raw: bytes) -> tuple[float, ...]:
    return struct.unpack_from(_get_byte_order(raw) + "2d24xd", raw, 4)


def read_stamp(raw: bytes) -> int:
    """Return the stamp, in ns, of any message that starts with a std_msgs/Header."""
    return _read_header(raw, frame_count=0)[1]
