"""The operator commands that `run_command` can run, by name."""

from collections.abc import Callable
from typing import Any

from marl_bringup.live.arming import arm, release, stop
from marl_bringup.live.faults import set_fault
from marl_bringup.live.status import get_fleet_status
from marl_bringup.live.swap import swap

COMMAND_HANDLERS: dict[str, Callable[..., Any]] = {
    "arm": arm,
    "fault": set_fault,
    "release": release,
    "status": get_fleet_status,
    "stop": stop,
    "swap": swap,
}
