"""Declaring an rclpy node's parameters from a schema."""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from marl_core.errors import InputError, unknown
from marl_core.schema import Section, describe


def declare[Settings: Section](
    node: Any, schema: type[Settings], descriptor: Callable[..., Any], live: tuple[str, ...] = ()
) -> Settings:
    """Declare each field, and validate what was given. Only those in `live` can be set later.

    `descriptor` is rcl_interfaces' ParameterDescriptor. Types are left to the schema, which takes
    `2` for `2.0`.
    """
    given = {}
    for name, field in schema.model_fields.items():
        about = descriptor(
            description=field.description or "", dynamic_typing=True, read_only=name not in live
        )
        default = None if field.is_required() else field.default
        if (value := node.declare_parameter(name, default, about).value) is not None:
            given[name] = value
    for name in node._parameter_overrides:
        if not node.has_parameter(name):  # not an error: a `/**` file may serve other nodes too
            node.get_logger().warning(f"ignoring {unknown('parameter', name, schema.model_fields)}")
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        raise InputError(f"parameter {describe(error)}") from None


def robot_name(node: Any) -> str:
    """The namespace of a node that serves one robot."""
    if name := node.get_namespace().strip("/"):
        return str(name)
    raise InputError("start the node in its robot's namespace: --ros-args -r __ns:=/rover0")
