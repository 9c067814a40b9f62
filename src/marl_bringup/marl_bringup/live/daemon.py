"""The command daemon: a node of a simulated fleet that executes its user's `marl` commands."""

import json
import select
import signal
import socket
import sys
import threading
from contextlib import suppress

import rclpy
from rclpy.node import Node

from marl_bringup.live.command_handlers import COMMAND_HANDLERS
from marl_bringup.live.daemon_client import POLL_SECONDS, get_daemon_address, is_same_user
from marl_bringup.live.fleet_client import open_resident_client
from marl_core.errors import InputError, RunError
from marl_core.fleet.process import run_node
from marl_core.signals import Interrupted, StopRequest


class _DisconnectRequest(StopRequest):
    """True once the caller has closed its end, or the daemon shuts down. It handles no signals."""

    def __init__(self, connection: socket.socket, shutdown: StopRequest) -> None:
        super().__init__(signals=())
        self.signal = signal.SIGINT
        self._connection, self._shutdown = connection, shutdown

    def __bool__(self) -> bool:
        return bool(self._shutdown or select.select([self._connection], [], [], 0)[0])


class CommandDaemon(Node):
    """Each command has a thread and a node of its own, so a stop never waits for a swap."""

    def __init__(self) -> None:
        super().__init__("_marl_daemon", start_parameter_services=False, enable_rosout=False)

    def run(self, stop: StopRequest) -> None:
        self._shutdown = stop
        with socket.socket(socket.AF_UNIX) as server:
            try:
                server.bind(get_daemon_address())
            except OSError as error:
                raise RunError(
                    f"cannot bind the command daemon's socket: {error.strerror}"
                ) from None
            server.listen()
            server.settimeout(POLL_SECONDS)
            while not stop:
                with suppress(TimeoutError):
                    connection, _ = server.accept()
                    threading.Thread(
                        target=self._serve_connection, args=[connection], daemon=True
                    ).start()

    def _serve_connection(self, connection: socket.socket) -> None:
        with connection, suppress(OSError), connection.makefile("rb") as stream:
            if not is_same_user(connection):
                return
            connection.sendall(b"!")
            if not (line := stream.readline()):
                return
            arguments = json.loads(line)
            handler = COMMAND_HANDLERS[arguments.pop("verb")]
            if "content" in arguments:  # the JSON holds its size, and its bytes follow
                arguments["content"] = stream.read(arguments["content"])
            try:
                with open_resident_client(_DisconnectRequest(connection, self._shutdown)) as client:
                    reply = {"result": handler(client, **arguments)}
            except (InputError, RunError, Interrupted) as error:
                reply = {type(error).__name__: str(error)}
            connection.sendall(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    sys.exit(run_node(rclpy, CommandDaemon))
