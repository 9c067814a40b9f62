"""Serving fault requests on a running fleet, for any node that publishes odometry."""

from collections.abc import Callable, Sequence
from typing import Any

from marl_core.config.faults import Fault, parse_request
from marl_core.errors import InputError, unknown
from marl_core.fleet.protocol import FAULT_REQUEST_TOPIC, FAULT_STATUS_TOPIC, FaultStatus
from marl_core.perception.fault_schedule import FaultSchedule


class FaultRequestServer:
    """Stores the faults of `robots`, and publishes them. `string` is std_msgs' String.

    A request applies at once to `get_schedule()`, and is added to `faults` for later
    episodes. Requests for other robots are ignored.
    """

    def __init__(
        self,
        node: Any,
        string: Any,
        status_qos: Any,
        robots: Sequence[str],
        kinds: Sequence[str],
        faults: Sequence[Fault],
        get_schedule: Callable[[], FaultSchedule],
    ) -> None:
        self.faults = list(faults)
        self._robots = robots
        self._kinds = kinds
        self._get_schedule = get_schedule
        self._log = node.get_logger()
        self._string_type = string
        for fault in faults:
            self._require_kind(fault)
        self._status = node.create_publisher(string, FAULT_STATUS_TOPIC, status_qos)
        node.create_subscription(string, FAULT_REQUEST_TOPIC, self._on_request, 10)
        self._publish_status()

    def _require_kind(self, fault: Fault) -> None:
        if fault.kind not in self._kinds:
            raise unknown(f"fault kind for {fault.robot}:", fault.kind, self._kinds)

    def _on_request(self, message: Any) -> None:
        robot = message.data.partition(":")[0]
        if robot not in self._robots:
            return
        try:
            self._set_fault(robot, parse_request(message.data))
        except InputError as error:
            self._log.warning(f"ignoring a request on {FAULT_REQUEST_TOPIC}: {error}")

    def _set_fault(self, robot: str, fault: Fault | None) -> None:
        """A fault replaces the robot's others of its kind. None clears them all."""
        if fault:
            self._require_kind(fault)
        kind = fault.kind if fault else None
        self.faults = [f for f in self.faults if f.robot != robot or kind not in (None, f.kind)]
        self._get_schedule().clear(robot, kind)
        if fault:
            self.faults.append(fault)
            self._get_schedule().add(fault.model_copy(update={"start": 0.0}))
        self._publish_status()

    def _publish_status(self) -> None:
        faults = {name: [str(f) for f in self.faults if f.robot == name] for name in self._robots}
        status = FaultStatus(faults=faults, kinds=list(self._kinds))
        self._status.publish(self._string_type(data=status.model_dump_json()))
