"""What the storage formats of a bag share: channels, and an index of blocks of messages."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

import lz4.frame  # type: ignore[import-untyped]

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {"zstd": zstd.open, "lz4": lz4.frame.open}
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

type Message = tuple[int, int, bytes]  # receive time in ns, channel id, payload


class Channel(NamedTuple):
    topic: str
    message_type: str


class Block(NamedTuple):
    """Messages that are read together. The times are their minimum and maximum, in ns."""

    start_time: int
    end_time: int
    message_counts: Counter[int]  # by channel id
    read_messages: Callable[[], Iterable[Message]]


class Storage:
    """One file of a bag. It is `damaged` if it is truncated or partly corrupt."""

    def __init__(self) -> None:
        self.channels: dict[int, Channel] = {}
        self.blocks: list[Block] = []
        self.damaged = False

    def add_channel(self, channel_id: int, topic: str, message_type: str, encoding: str) -> None:
        if encoding != "cdr":  # no type check accepts it then
            message_type = f"{message_type} in {encoding!r} encoding"
        self.channels[channel_id] = Channel("/" + topic.removeprefix("/"), message_type)

    def add_block(self, read_messages: Callable[[], Iterable[Message]]) -> None:
        if headers := [(time, channel_id) for time, channel_id, _ in read_messages()]:
            times, channel_ids = zip(*headers, strict=True)
            self.blocks.append(Block(min(times), max(times), Counter(channel_ids), read_messages))


def decompress_intact(file: IO[bytes], compression: str) -> Iterator[bytes]:
    """Yield the decompressed content up to the first truncated or corrupt compression block."""
    errors = EOFError, RuntimeError, zstd.ZstdError  # lz4 raises RuntimeError
    with suppress(*errors), DECOMPRESSORS[compression](file) as stream:
        while part := stream.read1(2**16):
            yield part
