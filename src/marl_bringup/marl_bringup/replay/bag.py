"""Reading a rosbag2 or one of its files, in MCAP or SQLite, as far as it is intact."""

import heapq
import io
import itertools
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from rosbags.typesys import Stores, get_typestore

from marl_bringup.replay.bag_files import (
    METADATA,
    list_earlier_parts,
    list_storage_files,
    open_storage,
)
from marl_bringup.replay.storage import ZSTD_MAGIC, Block, Storage, decompress_intact
from marl_core.errors import InputError
from marl_core.fleet.cdr import SECOND
from marl_core.fleet.protocol import ENTITIES_TOPIC, ROSTER_TOPIC
from marl_core.schema import describe

LATCHED_TOPICS = ENTITIES_TOPIC, ROSTER_TOPIC
MAX_PART_GAP = 10 * SECOND  # between the files of one recording


class Record(NamedTuple):
    topic: str
    seconds: float  # from the bag's start
    raw: bytes
    is_context: bool = False  # it is from an earlier part, and only initialises state


class _Source(NamedTuple):
    block: Block
    topics: dict[int, str]  # by channel id
    is_context: bool


class Bag:
    """`types` has the message type of each topic that has a message.

    `context` are the files that precede `storages` in their recording, latest first. The first
    supplies all its messages, and the others only those of LATCHED_TOPICS.
    """

    def __init__(
        self, path: Path, storages: list[Storage], context: list[Storage], notes: list[str]
    ) -> None:
        self.path, self.notes = path, notes
        self.types: dict[str, str] = {}
        self._typestore = get_typestore(Stores.ROS2_JAZZY)
        self.start_time = min(map(_get_start_time, storages))  # ns
        self._sources: list[_Source] = []
        self._message_counts: Counter[str] = Counter()
        for index, storage in enumerate([*storages, *context]):
            topics = {
                channel_id: channel.topic
                for channel_id, channel in storage.channels.items()
                if index <= len(storages) or channel.topic in LATCHED_TOPICS
            }
            for block in storage.blocks:
                self._sources.append(_Source(block, topics, index >= len(storages)))
                for channel_id in block.message_counts.keys() & topics.keys():
                    self.types[topics[channel_id]] = storage.channels[channel_id].message_type
                    self._message_counts[topics[channel_id]] += block.message_counts[channel_id]
        self._sources.sort(key=lambda source: source.block.start_time)

    def count_records(self, topics: Collection[str]) -> int:
        return sum(self._message_counts[topic] for topic in topics)

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the messages of `topics` by receive time, whatever their order in the files."""
        queue: list[tuple[int, int, Record]] = []
        sequence = itertools.count()
        for block, block_topics, is_context in self._sources:
            while queue and queue[0][0] <= block.start_time:
                yield heapq.heappop(queue)[2]
            selected = {key: topic for key, topic in block_topics.items() if topic in topics}
            if selected.keys().isdisjoint(block.message_counts):
                continue
            for time, channel_id, raw in block.read_messages():
                if channel_id in selected:
                    if raw.startswith(ZSTD_MAGIC):  # CDR starts with a zero byte
                        raw = b"".join(decompress_intact(io.BytesIO(raw), "zstd"))
                    seconds = (time - self.start_time) / SECOND
                    record = Record(selected[channel_id], seconds, raw, is_context)
                    heapq.heappush(queue, (time, next(sequence), record))
        while queue:
            yield heapq.heappop(queue)[2]

    def parse_message(self, record: Record) -> Any:
        try:
            return self._typestore.deserialize_cdr(record.raw, self.types[record.topic])
        except Exception as error:  # its generated deserialisers raise many types
            raise InputError(f"bag {self.path}: invalid {record.topic} message: {error}") from None

    def parse_json[Model: BaseModel](self, record: Record, model: type[Model]) -> Model:
        try:
            return model.model_validate_json(self.parse_message(record).data)
        except ValidationError as error:
            raise InputError(f"bag {self.path}: {record.topic}: {describe(error)}") from None

    def require_type(self, topic: str, *names: str) -> None:
        if topic in self.types and self.types[topic].rpartition("/")[2] not in names:
            raise InputError(
                f"bag {self.path}: {topic} carries {self.types[topic]}, not {' or '.join(names)}"
            )


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """`path` is a bag's directory, or one of its files. Raises InputError."""
    if path.name == METADATA:
        path = path.parent
    with ExitStack() as resources:
        try:
            storages, notes = _open_storages(path, resources)
            context = [] if path.is_dir() else _open_context(path, storages[0], resources)
        except OSError as error:
            raise InputError(f"bag {path} cannot be read: {error.strerror}") from None
        try:
            yield Bag(path, storages, context, notes)
        except struct.error:
            raise InputError(f"bag {path}: a message is cut short") from None


def _open_storages(path: Path, resources: ExitStack) -> tuple[list[Storage], list[str]]:
    """Return the files that have messages, at least one, and a note on each damaged file."""
    storages, notes = [], []
    for file in list_storage_files(path) if path.is_dir() else [path]:
        try:
            storage = open_storage(file, resources)
        except InputError as error:
            notes.append(f"{file.name} cannot be read: {error}")
            continue
        if storage.damaged:
            notes.append(f"{file.name} is truncated or corrupt; only its intact messages count")
        if storage.blocks:
            storages.append(storage)
    if not storages:
        raise InputError("; ".join([f"bag {path} has no MCAP or SQLite messages", *notes]))
    return storages, notes


def _open_context(path: Path, storage: Storage, resources: ExitStack) -> list[Storage]:
    """Return the earlier files of the same recording, latest first."""
    context = [storage]
    with suppress(InputError):
        for file in reversed(list_earlier_parts(path)):
            earlier = open_storage(file, resources)
            end_time = max((block.end_time for block in earlier.blocks), default=None)
            if end_time is None or abs(_get_start_time(context[-1]) - end_time) > MAX_PART_GAP:
                break
            context.append(earlier)
    return context[1:]


def _get_start_time(storage: Storage) -> int:
    return min(block.start_time for block in storage.blocks)
