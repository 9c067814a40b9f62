"""Reading bags that are truncated, corrupt, compressed, unindexed or without metadata."""

import random
import shutil
import sqlite3
import struct
import zlib
from contextlib import closing

import lz4.frame
import pytest
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from marl_bringup.replay.bag import open_bag
from marl_bringup.replay.mcap_file import MAGIC
from marl_bringup.replay.storage import zstd
from marl_core.errors import InputError
from ros_harness import wait_until
from sim_bridge.bag_writer import BagWriter, Topic

STRING = "std_msgs/msg/String"
PAYLOADS = [b"\0\1\0\0" + random.Random(index).randbytes(300) for index in range(1200)]
COMPRESSORS = {"": bytes, "zstd": zstd.compress, "lz4": lz4.frame.compress}


def read_payloads(path):
    with open_bag(path) as bag:
        return [record.raw for record in bag.read_records(["/a"])], bag.notes


def write_bag(directory, storage, mode=CompressionMode.NONE):
    writer = Writer(directory, version=9, storage_plugin=storage)
    writer.set_compression(mode, CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/a", STRING, typestore=get_typestore(Stores.LATEST))
        for index, payload in enumerate(PAYLOADS):
            writer.write(connection, index, payload)
    return next(directory.glob(f"{directory.name}.*"))


def pack_record(opcode, *fields):
    """A `str` field gets its length prefix."""
    content = b"".join(
        struct.pack("<I", len(field)) + field.encode() if isinstance(field, str) else field
        for field in fields
    )
    return struct.pack("<BQ", opcode, len(content)) + content


def pack_message(index):
    return pack_record(5, struct.pack("<HIQQ", 1, 0, index, index), PAYLOADS[index])


def pack_chunk(indices, compression):
    records = b"".join(map(pack_message, indices))
    stored = COMPRESSORS[compression](records)
    header = struct.pack("<QQQI", min(indices), max(indices), len(records), zlib.crc32(records))
    return pack_record(6, header, compression, struct.pack("<Q", len(stored)), stored)


# No profile, no message definition, no QoS and a relative topic name.
HEADER = (
    MAGIC
    + pack_record(1, "", "")
    + pack_record(3, b"\1\0", STRING, "", "")
    + pack_record(4, b"\1\0\1\0", "a", "cdr", "")
)
FOOTER = pack_record(15, bytes(4)) + pack_record(2, bytes(20)) + MAGIC


@pytest.mark.parametrize("compression", [None, *COMPRESSORS])
def test_unindexed_mcap_is_read_in_time_order(compression, tmp_path):
    indices = random.Random(0).sample(range(len(PAYLOADS)), len(PAYLOADS))
    if compression is None:
        records = map(pack_message, indices)
    else:
        records = (pack_chunk(indices[start::7], compression) for start in range(7))
    (tmp_path / "no_suffix").write_bytes(HEADER + b"".join(records) + FOOTER)
    assert read_payloads(tmp_path / "no_suffix") == (PAYLOADS, [])


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_truncated_mcap_gives_every_intact_message(compression, tmp_path):
    chunks = [pack_chunk(range(start, start + 10), compression) for start in (0, 10, 20)]
    for size in random.Random(0).sample(range(len(chunks[2])), 20) + list(range(60)):
        (tmp_path / "a.mcap").write_bytes(HEADER + chunks[0] + chunks[1] + chunks[2][:size])
        payloads, notes = read_payloads(tmp_path)
        partial_count = 0 if compression else max(size - 49, 0) // len(pack_message(0))
        assert len(payloads) >= 20 + partial_count and payloads == PAYLOADS[: len(payloads)]
        assert "a.mcap is truncated" in notes[0]


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_corrupt_chunk_is_skipped_and_reported(compression, tmp_path):
    chunks = [pack_chunk(range(start, start + 10), compression) for start in (0, 10, 20)]
    chunks[1] = chunks[1][:500] + bytes(8) + chunks[1][508:]
    (tmp_path / "a.mcap").write_bytes(HEADER + b"".join(chunks) + FOOTER)
    payloads, notes = read_payloads(tmp_path)
    assert payloads == PAYLOADS[:10] + PAYLOADS[20:30] and "corrupt" in notes[0]


@pytest.mark.parametrize("storage", StoragePlugin)
@pytest.mark.parametrize("mode", [CompressionMode.FILE, CompressionMode.MESSAGE])
def test_compressed_bag_is_read_with_or_without_metadata(storage, mode, tmp_path):
    file = write_bag(tmp_path / "bag", storage, mode)
    file = file.parent.rename(tmp_path / "100% #1?") / file.name
    assert read_payloads(file.parent) == read_payloads(file) == (PAYLOADS, [])
    (file.parent / "metadata.yaml").write_text("rosbag2_bagfile_information:\n  version: [")
    assert read_payloads(file.parent) == (PAYLOADS, [])


def test_truncated_database_gives_a_prefix_of_the_messages(tmp_path):
    file = write_bag(tmp_path / "bag", StoragePlugin.SQLITE3)
    content, rng = file.read_bytes(), random.Random(0)
    for size in [20 * 4096, *rng.sample(range(80_000, len(content) - 20_000), 10)]:
        file.write_bytes(content[:size])
        payloads, notes = read_payloads(file.parent)
        assert payloads == PAYLOADS[: len(payloads)] and "truncated" in notes[0]
        assert len(payloads) >= len(PAYLOADS) * (size - 50_000) / len(content)


def test_write_ahead_log_of_killed_recorder_is_read_and_unchanged(tmp_path):
    file = write_bag(tmp_path / "bag", StoragePlugin.SQLITE3)
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("INSERT INTO messages VALUES (NULL, 1, 9999, ?)", [b"\0last"])
        crashed = shutil.copytree(file.parent, tmp_path / "crashed")
    before = {path: path.read_bytes() for path in crashed.iterdir()}
    assert read_payloads(crashed) == ([*PAYLOADS, b"\0last"], [])
    assert {path: path.read_bytes() for path in crashed.iterdir()} == before


def test_unlisted_successor_is_read_and_missing_part_is_reported(tmp_path):
    for index, name in enumerate(["run_0", "run_2", "recovered"]):
        (tmp_path / f"{name}.mcap").write_bytes(HEADER + pack_message(index) + FOOTER)
    metadata = "rosbag2_bagfile_information: {relative_file_paths: [bag/run_0.mcap, run_1.mcap]}"
    (tmp_path / "metadata.yaml").write_text(metadata)
    notes = ["run_1.mcap cannot be read: No such file or directory"]
    assert read_payloads(tmp_path) == (PAYLOADS[:2], notes)


def test_idle_writer_flushes_its_last_messages(tmp_path):
    def read_so_far():
        try:
            return read_payloads(tmp_path / "bag")[0]
        except InputError:
            return []

    writer = BagWriter(tmp_path / "bag", [Topic("/a", STRING, False)])
    for index, payload in enumerate(PAYLOADS[:5]):
        writer.write("/a", index, payload)
    wait_until(lambda: read_so_far() == PAYLOADS[:5])
    writer.close()
