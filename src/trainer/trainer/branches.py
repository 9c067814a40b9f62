"""Work that a policy file skips when no robot needs it. A node's time goes by its operators.

torch.cond refuses inputs that are views of one tensor, which all of an actor's columns are. So the
work is traced in line and marked, and the exported graph then gets an If around it.
"""

from collections.abc import Callable

import onnx
import torch
from onnx import helper
from torch import Tensor

DOMAIN = "marl_fleet"


def if_any(needed: Tensor, work: Callable[[], Tensor], otherwise: Tensor) -> Tensor:
    """What `work` gives if any of `needed` is true, or else `otherwise`, of the same shape."""
    if not torch.compiler.is_exporting():
        return work() if needed.any() else otherwise
    inputs = needed.sum() > 0, work(), otherwise
    return torch.onnx.ops.symbolic(
        f"{DOMAIN}::If", inputs, dtype=otherwise.dtype, shape=otherwise.shape, version=1
    )


def make_branches(model: onnx.ModelProto) -> None:
    """Turn each mark of `if_any` into a standard If, around the nodes that only its work needs."""
    graph = model.graph
    readers: dict[str, set[int]] = {output.name: {-1} for output in graph.output}
    for place, node in enumerate(graph.node):
        for name in node.input:
            readers.setdefault(name, set()).add(place)
    moved: set[int] = set()
    for place, mark in enumerate(graph.node):
        if mark.domain != DOMAIN:
            continue
        needed, worked, otherwise = mark.input
        inside = {place}
        for earlier in reversed(range(place)):
            outputs = graph.node[earlier].output
            private = all(readers.get(name, set()) <= inside for name in outputs)
            if private and not {needed, otherwise} & set(outputs):
                inside.add(earlier)
        moved |= (work := inside - {place})
        branches = {
            "then_branch": _branch([graph.node[each] for each in sorted(work)], worked, place),
            "else_branch": _branch([], otherwise, place),
        }
        mark.CopyFrom(helper.make_node("If", [needed], mark.output, **branches))
    for place in sorted(moved, reverse=True):
        del graph.node[place]
    for opset in [opset for opset in model.opset_import if opset.domain == DOMAIN]:
        model.opset_import.remove(opset)


def _branch(nodes: list[onnx.NodeProto], result: str, place: int) -> onnx.GraphProto:
    name = f"{result}_of_if_{place}"
    output = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
    last = helper.make_node("Identity", [result], [name])
    return helper.make_graph([*nodes, last], name, [], [output])
