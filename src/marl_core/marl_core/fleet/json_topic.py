"""Subscribing to JSON that travels in std_msgs/String."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ValidationError

from marl_core.schema import describe


def subscribe_json[Model: BaseModel](
    node: Any,
    string: Any,
    topic: str,
    model: type[Model],
    callback: Callable[[Model], None],
    qos: Any,
    events: Any = None,
    group: Any = None,
) -> Any:
    """`string` is std_msgs' String. Text that is no `model` gets a warning."""

    def parse(message: Any) -> None:
        try:
            value = model.model_validate_json(message.data)
        except ValidationError as error:
            node.get_logger().warning(f"ignoring a message on {topic}: {describe(error)}")
        else:
            callback(value)

    return node.create_subscription(
        string, topic, parse, qos, event_callbacks=events, callback_group=group
    )
