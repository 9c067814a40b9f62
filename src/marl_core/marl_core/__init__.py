"""Scenarios, tasks, body models, policy files and the episode loop: no ROS, torch or PyBullet."""

import os
import sys

# onnxruntime reads this once, when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def remove_working_directory(package: str) -> None:
    """Undo the `sys.path` entry of `python -m package`. Call it before any other import."""
    is_main = sys.argv[:1] == ["-m"] and package in sys.orig_argv[-len(sys.argv)]
    if is_main and not sys.flags.safe_path:
        del sys.path[0]
