"""Reading the messages of a rosbag2 SQLite database, as far as it is intact."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from marl_bringup.replay.storage import Message, Storage

MAGIC = b"SQLite format 3\0"
BLOCK_ROWS = 1000


class SqliteFile(Storage):
    """Raises sqlite3.Error if the `topics` table cannot be read."""

    def __init__(self, path: Path, resources: ExitStack) -> None:
        super().__init__()
        self._connection = resources.enter_context(closing(self._connect(path, resources)))
        self._connection.execute("PRAGMA writable_schema = ON")  # accepts a truncated file
        for row in self._connection.execute(
            "SELECT id, name, type, serialization_format FROM topics"
        ):
            self.add_channel(*row)
        self._next_id: int | None = -(2**63)
        while self._next_id is not None:
            self.add_block(partial(self._read_block, self._next_id))

    def _connect(self, path: Path, resources: ExitStack) -> sqlite3.Connection:
        """Recovery from a crash writes to the database, so it is done in a copy."""
        with path.open("rb") as file:
            page_size = int.from_bytes(file.read(18)[16:])
        size = path.stat().st_size
        partial_page_size = size % (page_size if page_size > 1 else 2**16)
        logs = [log for end in ("-wal", "-journal") if (log := Path(f"{path}{end}")).exists()]
        if not logs and not partial_page_size:
            return sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)
        directory = Path(resources.enter_context(TemporaryDirectory(prefix="marl-")))
        for source in (path, *logs):
            shutil.copyfile(source, directory / source.name)
        # SQLite would fill a partial page with zeros, and return them as message data.
        os.truncate(directory / path.name, size - partial_page_size)
        return sqlite3.connect(directory / path.name)

    def _read_block(self, first_id: int) -> Iterator[Message]:
        query = (
            "SELECT id, timestamp, topic_id, data FROM messages WHERE id >= ? ORDER BY id LIMIT 1"
        )
        self._next_id = None
        try:
            for _ in range(BLOCK_ROWS):
                if not (row := self._connection.execute(query, [first_id]).fetchone()):
                    return
                first_id = row[0] + 1
                yield row[1:]
        except sqlite3.DatabaseError:
            self.damaged = True
            return
        self._next_id = first_id
