"""Reading the messages of an MCAP file sequentially, without its index or footer.

A file is 8 magic bytes and then records: a 1-byte opcode, a uint64 length and the content.
"""

import io
import mmap
import struct
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from marl_bringup.replay.storage import DECOMPRESSORS, Message, Storage, decompress_intact

MAGIC = b"\x89MCAP0\r\n"
FOOTER, SCHEMA, CHANNEL, MESSAGE, CHUNK = 2, 3, 4, 5, 6
RECORD_HEADER = struct.Struct("<BQ")
MESSAGE_HEADER = struct.Struct("<H4xQ8x")  # channel id and log time
BLOCK_BYTES = 2**20


class McapFile(Storage):
    def __init__(self, path: Path, resources: ExitStack) -> None:
        super().__init__()
        with path.open("rb") as file:
            self._data = resources.enter_context(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        self._schema_names: dict[int, str] = {}
        start, last_opcode = len(MAGIC), None
        for last_opcode, _, end in _split_records(self._data, start):  # noqa: B007
            if end - start >= BLOCK_BYTES:
                self.add_block(partial(self._read_block, start, end))
                start = end
        self.add_block(partial(self._read_block, start, len(self._data)))
        self.damaged |= last_opcode != FOOTER

    def _read_block(self, start: int, end: int) -> Iterator[Message]:
        return self._parse_records(self._data[start:end])

    def _parse_records(self, data: bytes) -> Iterator[Message]:
        for opcode, start, end in _split_records(data, 0):
            try:
                if opcode == CHUNK:
                    yield from self._parse_records(self._unpack_chunk(data[start:end]))
                elif end > len(data):
                    return
                elif opcode == MESSAGE:
                    channel_id, log_time = MESSAGE_HEADER.unpack_from(data, start)
                    yield log_time, channel_id, data[start + MESSAGE_HEADER.size : end]
                elif opcode == SCHEMA:
                    (schema_id,) = struct.unpack_from("<H", data, start)
                    self._schema_names[schema_id] = _read_string(data, start + 2)[0]
                elif opcode == CHANNEL:
                    channel_id, schema_id = struct.unpack_from("<HH", data, start)
                    topic, offset = _read_string(data, start + 4)
                    message_type = self._schema_names.get(schema_id, "")
                    self.add_channel(channel_id, topic, message_type, _read_string(data, offset)[0])
            except (struct.error, ValueError):
                self.damaged = True

    def _unpack_chunk(self, content: bytes) -> bytes:
        """Return a chunk's records, or the intact start of them. Raises ValueError if corrupt."""
        size, checksum = struct.unpack_from("<16xQI", content)
        compression, offset = _read_string(content, 28)
        (stored_size,) = struct.unpack_from("<Q", content, offset)
        stored = records = content[offset + 8 : offset + 8 + stored_size]
        if compression:
            if compression not in DECOMPRESSORS:
                raise ValueError(f"unknown chunk compression {compression!r}")
            records = b"".join(decompress_intact(io.BytesIO(stored), compression))
        if len(stored) == stored_size and (
            len(records) != size or checksum not in (0, zlib.crc32(records))
        ):
            raise ValueError("chunk size or checksum mismatch")
        return records


def _split_records(data: bytes | mmap.mmap, offset: int) -> Iterator[tuple[int, int, int]]:
    """Yield each record's opcode, and its content's start and end. The last may be truncated."""
    while offset + RECORD_HEADER.size <= len(data):
        opcode, length = RECORD_HEADER.unpack_from(data, offset)
        if not opcode:  # after a power failure a file can end in zeros
            return
        start = offset + RECORD_HEADER.size
        offset = start + length
        yield opcode, start, offset


def _read_string(data: bytes, offset: int) -> tuple[str, int]:
    """Return the string at `offset`, and the offset of its end."""
    end = offset + 4 + struct.unpack_from("<I", data, offset)[0]
    return data[offset + 4 : end].decode(), end
