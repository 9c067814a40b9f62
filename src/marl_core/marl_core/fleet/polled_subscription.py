"""Subscriptions that stay out of rclpy's executor, which costs more than a policy does."""

import time
from collections.abc import Sequence
from typing import Any

from marl_core.fleet.cdr import SECOND


class UnscheduledCallbackGroup:
    """A callback group that no executor runs. It lists its subscriptions for a wait set."""

    def __init__(self) -> None:
        self.subscriptions: list[Any] = []

    def add_entity(self, entity: Any) -> None:
        self.subscriptions.append(entity)

    def can_execute(self, _entity: Any) -> bool:
        return False


class PolledSubscription:
    """The messages of one topic of an rclpy node, as bytes."""

    def __init__(self, node: Any, message_type: type, topic: str, qos: Any, events: Any) -> None:
        self._node = node
        self.has_receive_times = True  # whether the middleware reported one for the last message
        self._poll_time = time.time_ns()
        self.subscription = node.create_subscription(
            message_type,
            topic,
            lambda _raw: None,
            qos,
            callback_group=UnscheduledCallbackGroup(),
            event_callbacks=events,
            raw=True,
        )

    def take(self) -> tuple[bytes, int] | None:
        """Return the oldest queued message, and its arrival as system time in ns.

        With a depth of 1 that is the newest one. Cyclone DDS reports the time of the take as the
        receive time. The arrival is then the sender's timestamp if that lies between the previous
        call and this one, and otherwise, as the clocks differ, the time of the previous call.
        """
        previous_poll_time, self._poll_time = self._poll_time, time.time_ns()
        if not (message := _take_message(self.subscription)):
            return None
        raw, info = message
        self.has_receive_times = 0 < info["received_timestamp"] < self._poll_time
        if self.has_receive_times:
            return raw, info["received_timestamp"]
        if previous_poll_time <= info["source_timestamp"] <= time.time_ns():
            return raw, info["source_timestamp"]
        return raw, previous_poll_time

    def close(self) -> None:
        self._node.destroy_subscription(self.subscription)


class SubscriptionWaitSet:
    """Waits for a message, as `rclpy.wait_for_message` does. `wait_set` is rclpy's WaitSet."""

    def __init__(self, node: Any, wait_set: Any, capacity: int) -> None:
        self._wait_set = wait_set(capacity, 1, 0, 0, 0, 0, node.context.handle)
        self._guard = node.create_guard_condition(lambda: None, UnscheduledCallbackGroup())

    def wake(self) -> None:
        """End the wait, from any thread."""
        self._guard.trigger()

    def wait(self, subscriptions: Sequence[Any], timeout: float) -> list[Any]:
        """Return the subscriptions that have a message, after at capacity `timeout` seconds."""
        wait_set = self._wait_set
        wait_set.clear_entities()
        wait_set.add_guard_condition(self._guard.handle)
        for subscription in subscriptions:
            wait_set.add_subscription(subscription.handle)
        wait_set.wait(max(int(timeout * SECOND), 0))
        ready = wait_set.get_ready_entities("subscription")
        return [each for each in subscriptions if each.handle.pointer in ready]


def dispatch_message(subscription: Any) -> bool:
    """Call an ordinary subscription's callback on one message. False if none is queued."""
    if message := _take_message(subscription):
        subscription.callback(message[0])
    return bool(message)


def _take_message(subscription: Any) -> Any:
    """Only the caller's own thread destroys a subscription, so its handle needs no lock."""
    return subscription.handle.take_message(subscription.msg_type, subscription.raw)
