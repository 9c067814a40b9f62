"""A bag that is written part by part."""

import pytest
from rosbags.rosbag2 import Reader

from marl_core.errors import RunError
from ros_harness import wait_until
from sim_bridge import bag_writer
from sim_bridge.bag_writer import BagWriter, Topic

TOPICS = [Topic("/a", "std_msgs/msg/String", True), Topic("/b", "std_msgs/msg/String", False)]


def read(folder):
    with Reader(folder) as reader:
        messages = [(c.topic, at, bytes(raw)) for c, at, raw in reader.messages()]
        assert reader.message_count == len(messages) == sum(c.msgcount for c in reader.connections)
        assert (reader.start_time, reader.end_time) == (messages[0][1], messages[-1][1] + 1)
        return messages


def test_finished_parts_are_a_whole_bag_before_it_is_closed(tmp_path, monkeypatch):
    monkeypatch.setattr(bag_writer, "PART_SECONDS", 0.0)
    monkeypatch.setattr(bag_writer, "FLUSH_SECONDS", 0.0)
    messages = [(TOPICS[n % 2].name, 100 + n, bytes([0, 1, 0, 0, n])) for n in range(5)]
    writer = BagWriter(tmp_path / "new/bag", TOPICS)
    for message in messages:
        writer.write(*message)
    metadata = tmp_path / "new/bag/metadata.yaml"
    wait_until(lambda: metadata.exists() and "part_3" in metadata.read_text())
    assert read(metadata.parent) == messages[:4]
    writer.close()
    assert read(metadata.parent) == messages


def test_a_disk_that_fails_ends_the_run(tmp_path):
    writer = BagWriter(tmp_path / "bag", TOPICS)
    (tmp_path / "bag").rmdir()
    (tmp_path / "bag").touch()
    with pytest.raises(RunError, match=r"record .*bag: .*Not a directory"):
        writer.write("/a", 1, b"")
        writer.close()


def test_each_part_starts_with_latest_repeated_messages(tmp_path, monkeypatch):
    monkeypatch.setattr(bag_writer, "PART_SECONDS", 0.0)
    writer = BagWriter(tmp_path / "bag", [TOPICS[0]._replace(repeat_count=2), TOPICS[1]])
    for index, topic in enumerate(["/a", "/a", "/a", "/b", "/b"]):
        writer.write(topic, 100 + index, bytes([index]))
    writer.close()
    expected = [("/a", 104, b"\1"), ("/a", 104, b"\2"), ("/b", 104, b"\4")]
    assert read(tmp_path / "bag/part_4.mcap") == expected
