"""The commands that the page's buttons send to a fleet."""

import signal
import threading
from collections.abc import Callable

from rclpy.node import Node
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from marl_bringup.live.faults import set_fault
from marl_bringup.live.fleet_client import FleetClient, open_resident_client
from marl_bringup.live.swap import swap
from marl_bringup.view.pause import PauseRequest
from marl_bringup.view.readouts import CommandResult
from marl_core.errors import InputError, RunError
from marl_core.fleet.visualization_messages import HOLD_TOPIC
from marl_core.signals import Interrupted, StopRequest

MAX_NAME_LENGTH = 255  # of a file in a swap proposal
CLOSE_TIMEOUT = 2.0  # s

type Command = Callable[[FleetClient], CommandResult]


class Controls:
    """Callable from any thread. Commands run in the background, one at a time and in order."""

    def __init__(self, node: Node) -> None:
        self.result = CommandResult()  # of the last command
        hold_publisher = node.create_publisher(Bool, HOLD_TOPIC, 1)
        self.pause_request = PauseRequest(lambda hold: hold_publisher.publish(Bool(data=hold)))
        self._reset_client = node.create_client(Trigger, "/world/reset")
        self._lock = threading.Lock()
        self._last_thread: threading.Thread | None = None
        self._stop = StopRequest(signals=())

    @property
    def busy(self) -> bool:
        return bool(self._last_thread and self._last_thread.is_alive())

    def reset_episode(self) -> None:
        if self._reset_client.service_is_ready():
            self._reset_client.call_async(Trigger.Request())
        else:
            self.result = CommandResult("no simulator serves /world/reset", failed=True)

    def set_fault(self, robot: str, request: str) -> None:
        """`request` is a fault kind, or `clear`. The effect shows in the fleet's state."""

        def run(client: FleetClient) -> CommandResult:
            set_fault(client, robot, request)
            return CommandResult()

        self._enqueue(f"{robot}: {request}", run)

    def swap_policy(self, file: str | None, content: bytes, robots: list[str]) -> None:
        """Roll back if `file` is None. Empty `robots` selects all that the policy acts for."""
        file = file and file[-MAX_NAME_LENGTH:]

        def run(client: FleetClient) -> CommandResult:
            text = swap(client, content, file, robots, ())
            policies = {name: status.policy for name, status in client.statuses.items()}
            return CommandResult(text, policies=policies)

        self._enqueue("rolling back" if file is None else f"sending {file}", run)

    def close(self) -> None:
        """Aborts a swap that has not been committed."""
        self._stop.signal = signal.SIGINT
        if self._last_thread:
            self._last_thread.join(CLOSE_TIMEOUT)

    def _enqueue(self, description: str, command: Command) -> None:
        with self._lock:
            arguments = self._last_thread, description, command
            thread = threading.Thread(target=self._run, args=arguments, daemon=True)
            thread.start()
            self._last_thread = thread

    def _run(self, previous: threading.Thread | None, description: str, command: Command) -> None:
        if previous:
            previous.join()
        if self._stop:
            return
        self.result = CommandResult(f"{description} ...")
        try:
            with open_resident_client(self._stop) as client:
                self.result = command(client)
        except (InputError, RunError, Interrupted) as error:
            self.result = CommandResult(str(error), failed=True)
