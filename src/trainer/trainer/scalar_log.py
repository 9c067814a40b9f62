"""A run's TensorBoard log.

torch's SummaryWriter is not used: it follows symlinks, and it writes in a thread, where a full
disk gives a traceback.
"""

import io
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from marl_core.files import append_to_file, create_subdirectory
from trainer.output_directory import LOG_DIRECTORY


class ScalarLog:
    """A new event file. TensorBoard discards earlier files' values from `first_step` on."""

    def __init__(self, run_directory: Path, first_step: int) -> None:
        name = f"events.out.tfevents.{time.time():.6f}"
        self._path = create_subdirectory(run_directory, LOG_DIRECTORY) / name
        self._append_events(
            Event(step=first_step, file_version="brain.Event:2"),
            Event(step=first_step, session_log=SessionLog(status=SessionLog.START)),
        )

    def add_scalars(self, scalars: Mapping[str, float], step: int) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._append_events(Event(step=step, summary=Summary(value=values)))

    def _append_events(self, *events: Event) -> None:
        records = io.BytesIO()
        for event in events:
            event.wall_time = time.time()
            RecordWriter(records).write(event.SerializeToString())
        append_to_file(self._path, records.getvalue())
