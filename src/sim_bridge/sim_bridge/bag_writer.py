"""Writing a rosbag2 in MCAP, so that a crash loses only its last second. Imports no ROS."""

import io
import os
import queue
import shutil
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

from rosbags import interfaces as bag
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.rosbag2.storage_mcap import McapWriter
from rosbags.typesys import Stores, get_typestore
from ruamel.yaml import YAML

from marl_core.errors import InputError, RunError
from marl_core.files import require_no_bag, write_atomically

PART_SECONDS = 30.0
FLUSH_SECONDS = 1.0
BACKLOG = 10_000  # messages; past this the simulator waits for the disk
METADATA, ROOT = "metadata.yaml", "rosbag2_bagfile_information"


class Topic(NamedTuple):
    name: str
    type: str  # such as nav_msgs/msg/Odometry
    latched: bool
    repeat_count: int = 0  # of its latest messages, with which each later part starts


type Message = tuple[str, int, bytes]  # topic, time in ns, payload


class BagWriter:
    """A thread does the writing. `topics` are all that the bag will hold."""

    def __init__(self, directory: Path, topics: list[Topic]) -> None:
        require_no_bag(directory)
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"record {directory}: {error.strerror}") from None
        self._directory, self._topics = directory, topics
        self._types = get_typestore(Stores.ROS2_JAZZY)
        self._metadata: dict[str, Any] = {}
        self._part_count = 0
        self._latest = {topic.name: deque[bytes](maxlen=topic.repeat_count) for topic in topics}
        self._messages: queue.Queue[Message | None] = queue.Queue(BACKLOG)
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def write(self, topic: str, nanoseconds: int, raw: bytes) -> None:
        self._put((topic, nanoseconds, raw))

    def close(self) -> None:
        self._put(None)
        self._await_thread()

    def _put(self, item: Message | None) -> None:
        while self._thread.is_alive():
            try:
                return self._messages.put(item, timeout=0.1)
            except queue.Full:
                continue
        self._await_thread()

    def _await_thread(self) -> None:
        self._thread.join()
        if self._error:
            raise RunError(f"record {self._directory}: {self._error}")

    def _work(self) -> None:
        try:
            self._write_parts()
        except Exception as error:  # the simulator's thread reports it
            self._error = error

    def _write_parts(self) -> None:
        """rosbags writes bags of one file, so each part is a bag whose file is moved into ours."""
        message, staging = self._messages.get(), self._directory / "unfinished"
        while message:
            name = f"part_{self._part_count}.mcap"
            writer = Writer(staging, version=8, storage_plugin=StoragePlugin.MCAP)
            writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
            with writer:
                cast(McapWriter, writer.storage).path.rename(self._directory / name)
                message = self._write_part(writer, message)
            self._merge_metadata(staging / METADATA, name)
            shutil.rmtree(staging)
            self._part_count += 1

    def _write_part(self, writer: Writer, first: Message) -> Message | None:
        """Write for PART_SECONDS. Returns the next part's first message, or None after `close`."""
        connections = {topic.name: self._connect(writer, topic) for topic in self._topics}
        for topic, payloads in self._latest.items():
            for raw in payloads:
                writer.write(connections[topic], first[1], raw)
        end_time, flush_time = time.monotonic() + PART_SECONDS, 0.0
        message: Message | None = first
        while message:
            topic, nanoseconds, raw = message
            writer.write(connections[topic], nanoseconds, raw)
            self._latest[topic].append(raw)
            if (remaining := flush_time - time.monotonic()) > 0:
                with suppress(queue.Empty):
                    message = self._messages.get(timeout=remaining)
                    continue
            flush_time = time.monotonic() + FLUSH_SECONDS
            _flush_chunk(cast(McapWriter, writer.storage))
            message = self._messages.get()
            if time.monotonic() > end_time:
                break
        return message

    def _connect(self, writer: Writer, topic: Topic) -> bag.Connection:
        never = bag.QosTime(0, 0)
        qos = bag.Qos(
            bag.QosHistory.KEEP_LAST,
            len(self._topics),
            bag.QosReliability.RELIABLE,
            bag.QosDurability.TRANSIENT_LOCAL if topic.latched else bag.QosDurability.VOLATILE,
            never,
            never,
            bag.QosLiveliness.AUTOMATIC,
            never,
            False,
        )
        return writer.add_connection(
            topic.name, topic.type, typestore=self._types, offered_qos_profiles=[qos]
        )

    def _merge_metadata(self, part_metadata: Path, name: str) -> None:
        """Add the finished part `name` to the bag's metadata."""
        yaml, text = YAML(typ="safe"), io.BytesIO()
        yaml.default_flow_style = False
        new = yaml.load(part_metadata)[ROOT]
        whole = self._metadata = self._metadata or new
        (file,), earlier = new["files"], [] if whole is new else whole["files"]
        whole["files"] = [*earlier, file | {"path": name}]
        whole["relative_file_paths"] = [each["path"] for each in whole["files"]]
        if earlier:
            starts = [each["starting_time"]["nanoseconds_since_epoch"] for each in (whole, new)]
            whole["duration"]["nanoseconds"] = (
                starts[1] - starts[0] + new["duration"]["nanoseconds"]
            )
            key = "topics_with_message_count"
            for total, more in zip([whole, *whole[key]], [new, *new[key]], strict=True):
                total["message_count"] += more["message_count"]
        yaml.dump({ROOT: whole}, text)
        write_atomically(self._directory / METADATA, text.getvalue())


def _flush_chunk(storage: McapWriter) -> None:
    """Write the buffered messages to the disk."""
    if storage.chunk.msgs:
        storage.close_chunk()
        storage.bio.flush()
        os.fsync(storage.bio.fileno())
