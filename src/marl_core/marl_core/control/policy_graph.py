"""Loading a policy's ONNX graph, and validating it against the policy format."""

import re
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from marl_core.config.body_types import PUCK
from marl_core.control.inference_timeout import run_with_timeout
from marl_core.errors import InputError
from marl_core.perception.observation import COLUMN, COLUMNS, Observation

# Each input's ONNX type and axes: batch, entity and column.
INPUTS = {
    "self_state": ("tensor(float)", "BC"),
    "entities": ("tensor(float)", "BEC"),
    "mask": ("tensor(bool)", "BE"),
}
ACTION_TOLERANCE = 1e-3
SAMPLE_COUNT = 16  # robots in the trial that detects sampling; a few samples can coincide

# Patterns of onnxruntime's load errors, and the message for each.
LOAD_ERRORS = {
    r"INVALID_PROTOBUF|No graph was found|Missing opset": "not a whole ONNX file: it is truncated, "
    "or has another format",
    r"[Ee]xternal data": "weights are in an external data file; export with external_data=False",
    r"(\S+)\(-?\d+\) is not a registered function/op|No Op registered for (\S+)": "it uses the "
    "custom operator {}. Only standard ONNX operators run on robots",
    r"Unsupported model IR version: (\d+)": "its ONNX IR version {} is newer than this onnxruntime",
    r"Opset (\d+) is under development": "its ONNX opset {} is newer than this onnxruntime",
}


def open_graph(content: bytes) -> Any:
    """Return an onnxruntime session with one thread. Raises InputError."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, not logged
    # Higher levels double the load time, and do not speed up these small graphs.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    # By default, external data files are read from the working directory.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", "/dev/null"
    )
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class
        for pattern, cause in LOAD_ERRORS.items():
            if match := re.search(pattern, str(error)):
                raise InputError(cause.format(*filter(None, match.groups()))) from None
        raise InputError(f"not a valid ONNX graph: {error}") from None


def check_graph(session: Any, columns: Sequence[str], role_count: int) -> None:
    """Validate the graph's inputs and outputs, and run trial inferences. Raises InputError."""
    inputs = {tensor.name: tensor.type for tensor in session.get_inputs()}
    if inputs != (expected := {name: dtype for name, (dtype, _) in INPUTS.items()}):
        raise InputError(f"its inputs are {inputs}, not {expected}")
    outputs = {tensor.name: tensor.type for tensor in session.get_outputs()}
    if "action" not in outputs:
        raise InputError(f"none of its outputs {list(outputs)} is named 'action'")
    if outputs["action"] != "tensor(float)":
        raise InputError(f"its 'action' is {outputs['action']}, not tensor(float)")
    for tensor in session.get_inputs():
        _check_axes(tensor.name, tensor.shape, len(columns))

    run_trial(session, create_trial_observation(columns, role_count, 1, 0))
    observation = create_trial_observation(columns, role_count, 2, 3)
    action, _ = run_trial(session, observation)
    repeated = create_trial_observation(columns, role_count, SAMPLE_COUNT, 3)
    first, second = (run_trial(session, repeated)[0] for _ in range(2))
    if not np.allclose(first, second, atol=ACTION_TOLERANCE):
        raise InputError(
            "it samples its action: identical inputs gave different outputs. "
            "Export the deterministic action (the distribution's mean or mode)"
        )
    for fill_value in (0.5, np.nan):
        padded = Observation(
            observation.self_state,
            np.pad(observation.entities, [(0, 0), (0, 2), (0, 0)], constant_values=fill_value),
            np.pad(observation.mask, [(0, 0), (0, 2)]),
        )
        detail = (
            f" (2 are masked, and contain {fill_value}; mask with `where`, not by multiplication)"
        )
        if not np.allclose(run_trial(session, padded, detail)[0], action, atol=ACTION_TOLERANCE):
            raise InputError("rows whose `mask` is false change its action")


def _check_axes(name: str, shape: Sequence[Any], column_count: int) -> None:
    axes = INPUTS[name][1]
    if shape and len(shape) != len(axes):
        raise InputError(f"its {name!r} has the shape {shape}, not [{', '.join(axes)}]")
    for axis, size in zip(axes, shape, strict=False):
        if isinstance(size, int) and axis != "C":
            raise InputError(f"axis {axis} of its {name!r} is fixed at {size}, and must be dynamic")
        if isinstance(size, int) and size != column_count:
            raise InputError(
                f"its {name!r} has {size} columns, but its metadata lists {column_count}"
            )


def run_trial(session: Any, observation: Observation, detail: str = "") -> tuple[Any, float]:
    """Return the action and the CPU time in s. Raises InputError unless it is finite [B, 2]."""
    robot_count, entity_count = observation.mask.shape
    trial = f"a trial with {robot_count} robots and {entity_count} entities{detail}"
    start_time = time.thread_time()
    try:
        (action,) = run_with_timeout(session, ["action"], observation._asdict())
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(f"{trial} failed: {error}") from None
    seconds = time.thread_time() - start_time
    if action.shape != (robot_count, 2) or not np.isfinite(action).all():
        raise InputError(f"{trial} gave {action.tolist()!s:.200}, not finite [{robot_count}, 2]")
    return action, seconds


def create_trial_observation(
    columns: Sequence[str], role_count: int, robot_count: int, entity_count: int
) -> Observation:
    """Return an observation of pucks in a line, which is valid input for any policy."""
    table = np.zeros((robot_count, entity_count + 1, len(COLUMNS)))
    typical = {"radius": 0.15, "max_speed": 1.0, "body": PUCK, "arena": 2.0}
    for name, value in typical.items():
        table[..., COLUMN[name]] = value
    table[..., COLUMN["x"]] = table[..., COLUMN["y"]] = 0.4 * np.arange(1, entity_count + 2)
    table[..., COLUMN["role"]] = np.arange(entity_count + 1) % role_count
    values = table[..., [COLUMN[name] for name in columns]].astype(np.float32)
    return Observation(
        values[:, 0].copy(), values[:, 1:].copy(), np.ones((robot_count, entity_count), bool)
    )
