"""The life of a node's process."""

import gc
import os
import sys
from collections.abc import Callable
from typing import Any, Protocol

from marl_core.errors import InputError, RunError
from marl_core.fleet.loopback import confine_discovery
from marl_core.signals import MOTION_SIGNALS, PARENT_PID_VARIABLE, StopRequest, exit_with_parent


class Runnable(Protocol):
    def run(self, stop: StopRequest) -> None:
        """Work until done or asked to stop, and leave the robots still."""

    def destroy_node(self) -> Any: ...


def run_node(rclpy: Any, make_node: Callable[[], Runnable]) -> int:
    """Run one node, and return the exit status.

    rclpy's own signal handlers stay off: they end the context before a stop command can be sent.
    """
    if parent := os.environ.get(PARENT_PID_VARIABLE):
        exit_with_parent(int(parent))
    with StopRequest(MOTION_SIGNALS) as stop:
        try:
            confine_discovery(rclpy.utilities.get_rmw_implementation_identifier())
            rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
        except (InputError, RuntimeError) as error:  # such as an argument that rcl cannot parse
            print(f"error: {error}", file=sys.stderr)
            return 2
        try:
            node = make_node()
            gc.freeze()  # or a full collection would go through every import, in mid-tick
            node.run(stop)
            node.destroy_node()
        except (InputError, RunError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2 if isinstance(error, InputError) else 1
        finally:
            rclpy.shutdown()
    return 0
