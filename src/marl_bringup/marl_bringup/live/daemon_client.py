"""Running an operator command through the local command daemon, or else in this process.

A new DDS participant makes every node announce all of its endpoints again. With many nodes on one
machine that takes seconds, and costs them control ticks. The daemon is a long-lived participant.
"""

import hashlib
import json
import os
import socket
import struct
from contextlib import suppress
from typing import Any

from marl_bringup.extras import require_extras
from marl_core.errors import InputError, RunError
from marl_core.fleet.domains import current_domain
from marl_core.fleet.loopback import confine_discovery
from marl_core.signals import Interrupted, StopRequest

HANDSHAKE_SECONDS = 1.0
POLL_SECONDS = 0.1


def get_daemon_address() -> str:
    """Return the abstract socket address for this user, domain and discovery configuration."""
    discovery = f"{confine_discovery()} {os.environ.get('ROS_STATIC_PEERS', '')}"
    digest = hashlib.sha256(discovery.encode()).hexdigest()[:16]
    return f"\0marl-fleet/daemon/{os.getuid()}/{current_domain()}/{digest}"


def is_same_user(connection: socket.socket) -> bool:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return bool(struct.unpack("iII", credentials)[1] == os.getuid())


def run_command(verb: str, **arguments: Any) -> Any:
    """Return the result of `COMMAND_HANDLERS[verb]`. Only `content` may be bytes."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(HANDSHAKE_SECONDS)
        connected = False
        with suppress(OSError):
            connection.connect(get_daemon_address())
            connected = is_same_user(connection) and bool(connection.recv(1))
        if connected:
            return _send_request(connection, {"verb": verb, **arguments})
    require_extras("ros")
    from marl_bringup.live.command_handlers import COMMAND_HANDLERS
    from marl_bringup.live.fleet_client import open_client

    with open_client() as client:
        return COMMAND_HANDLERS[verb](client, **arguments)


def _send_request(connection: socket.socket, request: dict[str, Any]) -> Any:
    """A signal is forwarded by shutting down the write side of `connection`."""
    reply, content = b"", request.get("content", b"")
    line = json.dumps(request, default=len).encode()
    with StopRequest() as stop, suppress(OSError):
        connection.settimeout(30)
        connection.sendall(line + b"\n" + content)
        connection.settimeout(POLL_SECONDS)
        while not reply.endswith(b"\n"):
            if stop:
                connection.shutdown(socket.SHUT_WR)
            with suppress(TimeoutError):
                if not (chunk := connection.recv(2**16)):
                    break
                reply += chunk
    if not reply.endswith(b"\n"):
        raise RunError("the fleet ended before it answered")
    ((kind, value),) = json.loads(reply).items()
    if kind == "Interrupted":
        raise Interrupted(stop, value)
    if kind != "result":
        raise (InputError if kind == "InputError" else RunError)(value)
    return value
