"""When the page's pause holds the simulator. Imports no ROS."""

import math
import time
from collections.abc import Callable

from marl_core.fleet.visualization_messages import HOLD_SECONDS

RECONNECT_TIMEOUT = 30.0  # s without a browser after which a pause ends; a reload takes less
READY_TIMEOUT = 2.0  # s for which a pause waits for the robots' attention
RENEWAL_INTERVAL = HOLD_SECONDS / 5


class PauseRequest:
    """Calls `publish_hold` with each message for HOLD_TOPIC."""

    def __init__(
        self, publish_hold: Callable[[bool], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.active = False
        self._publish_hold, self._clock = publish_hold, clock
        self._start_deadline = self._next_renewal_time = self._last_client_time = -math.inf

    def pause(self) -> None:
        if not self.active:
            self._last_client_time = now = self._clock()
            self._start_deadline, self._next_renewal_time = now + READY_TIMEOUT, now
            self.active = True

    def resume(self) -> None:
        """Ends any pause of the simulator, whoever requested it."""
        self.active = False
        self._publish_hold(False)

    def renew(self, has_clients: bool, is_ready: Callable[[], bool]) -> None:
        """Call periodically. The first hold is published once `is_ready`, or at READY_TIMEOUT."""
        now = self._clock()
        if has_clients:
            self._last_client_time = now
        elif now - self._last_client_time > RECONNECT_TIMEOUT:
            self.active = False
        due = self.active and now >= self._next_renewal_time
        if due and (now >= self._start_deadline or is_ready()):
            self._start_deadline, self._next_renewal_time = now, now + RENEWAL_INTERVAL
            self._publish_hold(True)
