"""Ends a fleet's remaining nodes after their parent has exited, even by SIGKILL.

A node that hangs in native code never acts on SIGTERM, so another process has to kill it. This
module uses only the standard library: it also runs as a script, without site-packages.
"""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

NODE_ID_VARIABLE = "MARL_NODE_ID"  # `<fleet id>/<label>/`; unlike a process id, it is never reused
GRACE_SECONDS = 4.0  # between SIGTERM and SIGKILL


def signal_nodes(id_prefix: str, number: int) -> int:
    """Send signal `number` to each node whose id starts with `id_prefix`. Returns their count."""
    entry, count = f"\0{NODE_ID_VARIABLE}={id_prefix}".encode(), 0
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # the process has exited, or is another user's
            if entry in b"\0" + (path / "environ").read_bytes():
                os.kill(int(path.name), number)
                count += 1
    return count


def reap_nodes(fleet_id: str) -> None:
    """Send SIGTERM to the fleet's nodes, and SIGKILL to those that outlast the grace period."""
    prefix = f"{fleet_id}/"
    deadline = time.monotonic() + get_grace_seconds(signal_nodes(prefix, signal.SIGTERM))
    while signal_nodes(prefix, signal.SIGCONT if time.monotonic() < deadline else signal.SIGKILL):
        time.sleep(0.2)


def get_grace_seconds(node_count: int) -> float:
    return GRACE_SECONDS + 0.2 * node_count


if __name__ == "__main__":
    sys.stdin.read()  # until the parent exits or closes the pipe
    reap_nodes(sys.argv[1])
