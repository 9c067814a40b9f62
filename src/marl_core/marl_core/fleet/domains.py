"""Finding and holding a ROS domain on this machine."""

import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from marl_core.errors import InputError, RunError

HIGHEST_DOMAIN = 232
FREE_DOMAINS = range(100, 0, -1)  # above 100, DDS's ports reach Linux's ephemeral ones
FIRST_PORT, PORTS_PER_DOMAIN = 7400, 250


@contextmanager
def claim_free_domain(among: Iterable[int] = FREE_DOMAINS, purpose: str = "fleet") -> Iterator[int]:
    """Hold a domain that nothing on this machine uses."""
    for domain in among:
        if lock := lock_domain(domain, purpose):
            with lock:
                if not has_participants(domain):
                    yield domain
                    return
    raise RunError("every ROS domain is in use")


def lock_domain(domain: int, purpose: str = "fleet") -> socket.socket | None:
    """An abstract socket's name: all users share it, and it is freed however its holder ends."""
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0marl-fleet/{purpose}/{domain}")
    except OSError:
        lock.close()
        return None
    return lock


def has_participants(domain: int) -> bool:
    """Whether any process here has bound one of the domain's UDP ports."""
    sockets = Path("/proc/net/udp").read_text().splitlines()[1:]
    ports = (int(line.split()[1].rpartition(":")[2], 16) for line in sockets)
    return any((port - FIRST_PORT) // PORTS_PER_DOMAIN == domain for port in ports)


def current_domain() -> int:
    text = os.environ.get("ROS_DOMAIN_ID") or "0"
    if not text.isdecimal() or int(text) > HIGHEST_DOMAIN:
        raise InputError(f"ROS_DOMAIN_ID must be 0 to {HIGHEST_DOMAIN}, not {text!r}")
    return int(text)
