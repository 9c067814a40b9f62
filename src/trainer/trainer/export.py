"""Exporting an actor as a policy file, and checking that file against torch."""

import copy
import gc
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr

import numpy as np
import onnx
import torch
from torch import nn
from torch.fx import config as fx_config

from marl_core.control.policy_file import METADATA_KEY, Policy, PolicyInfo
from marl_core.errors import RunError
from marl_core.perception.observation import Observation
from trainer.branches import make_branches
from trainer.examples import CHECKED_ROWS, with_rows

OUTPUTS = ("action", "attention")  # an actor may give only the first
OPSET_VERSION = 20  # onnxruntime 1.22, the minimum supported version, loads it
TOLERANCE = 1e-4  # for the typical sample; rounding can tip a near tie, so a few may differ more
OUTLIER_TOLERANCE = 0.05


def to_onnx(actor: nn.Module, example: Observation, columns: Sequence[str]) -> onnx.ModelProto:
    """One graph with dynamic batch and entity axes, weights included and no source paths."""
    batch, entities = torch.export.Dim("B"), torch.export.Dim("E")
    inputs = tuple(map(torch.from_numpy, with_rows(example, 5, columns)))
    with torch.no_grad():
        outputs = OUTPUTS[: len(actor(*inputs))]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # notes on torchvision's absence
    logging.getLogger("torch.fx.experimental.symbolic_shapes").setLevel(logging.ERROR)
    # When it fails, the exporter prints its half-made graph. Its error says enough.
    with warnings.catch_warnings(), _unburdened(), redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")  # the exporter's remarks on its own internals
        program = torch.onnx.export(
            copy.deepcopy(actor).eval(),
            inputs,
            input_names=Observation._fields,
            output_names=outputs,
            dynamic_shapes=({0: batch}, {0: batch, 1: entities}, {0: batch, 1: entities}),
            opset_version=OPSET_VERSION,
            dynamo=True,
            external_data=False,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    del graph.value_info[:]  # traced shapes, which assume that no axis is empty
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    make_branches(model)
    return model


@contextmanager
def _unburdened() -> Iterator[None]:
    """Tracing makes millions of objects, and by default a stack trace for each operation."""
    traces, collecting = fx_config.do_not_emit_stack_traces, gc.isenabled()
    fx_config.do_not_emit_stack_traces = True
    gc.disable()
    try:
        yield
    finally:
        fx_config.do_not_emit_stack_traces = traces
        if collecting:
            gc.enable()


def policy_bytes(model: onnx.ModelProto, info: PolicyInfo) -> bytes:
    """The graph with its description: a policy file's content."""
    onnx.helper.set_model_props(model, {METADATA_KEY: info.model_dump_json(exclude_none=True)})
    content: bytes = model.SerializeToString()
    return content


def check_export(policy: Policy, actor: nn.Module, example: Observation) -> None:
    """Raise unless the file acts as `actor` does, for any number, order and masking of rows."""
    for case, rows, reference in _cases(example, policy.info.columns):
        with torch.no_grad():
            expected = actor(*map(torch.from_numpy, reference))[0].numpy()
        error = np.abs(policy.run(rows._asdict())["action"] - expected).max(axis=1)
        if not (np.median(error) < TOLERANCE and np.quantile(error, 0.95) < OUTLIER_TOLERANCE):
            raise RunError(f"the export differs from torch by up to {error.max():.2g} with {case}")


def _cases(
    example: Observation, columns: Sequence[str]
) -> Iterator[tuple[str, Observation, Observation]]:
    """(name, rows for the file, rows for torch that must give the same action)."""
    yield "rows from training", example, example
    for count in CHECKED_ROWS:
        rows = own, entities, mask = with_rows(example, count, columns)
        order = np.arange(count)[::-1]  # a random permutation of 2 rows may be the identity
        yield f"{count} rows", rows, rows
        spoilt = np.where(mask[..., None], entities, np.float32("nan"))
        yield f"{count} shuffled rows", Observation(own, spoilt[:, order], mask[:, order]), rows
        none = Observation(own, entities[:, :0], mask[:, :0])
        yield f"{count} masked rows", Observation(own, spoilt, np.zeros_like(mask)), none
