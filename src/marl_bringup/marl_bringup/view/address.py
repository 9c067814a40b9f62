"""Where the page is served."""

import socket

from marl_core.errors import InputError

HOST = "127.0.0.1"
DEFAULT_PORT = 8080


def claim_port(port: int) -> socket.socket:
    """A socket that listens on loopback. Port 0 is any free one."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(f"port {port}: {reason}. Choose another, or 0 for any free one") from None
