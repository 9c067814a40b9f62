"""Self-attention's matrix products, which are tiny, and differ for each sample of a batch."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from marl_core.kernels import kernel


def products(first: Tensor, second: Tensor) -> Tensor:
    """The sum over T, of [head, T, M, batch] times [head, T, N, batch]: [head, M, N, batch]."""
    if torch.compiler.is_exporting() or not first.is_cpu or not first.numel():
        return (first[:, :, :, None] * second[:, :, None]).sum(dim=1)
    total: Tensor = _Products.apply(first, second)
    return total


class _Products(torch.autograd.Function):
    """In one pass, so that no tensor has all of T, M and N."""

    @staticmethod
    def forward(context: Any, first: Tensor, second: Tensor) -> Tensor:
        context.save_for_backward(first, second)
        heads, terms, rows, batch = first.shape
        total = first.new_empty(heads, rows, second.shape[2], batch)
        _ACCUMULATE.call_compiled(total.numpy(), terms, *_lines(first), *_lines(second))
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        first, second = (tensor.transpose(1, 2) for tensor in context.saved_tensors)
        return products(second, gradients[0].transpose(1, 2)), products(first, gradients[0])


def _lines(tensor: Tensor) -> tuple[NDArray[Any], tuple[int, int, int]]:
    """Its memory as [line, batch], and the lines that a step along each other axis skips."""
    turned = tensor.transpose(1, 2).is_contiguous()
    dense = tensor.transpose(1, 2) if turned else tensor.contiguous()
    _, outer, inner, batch = dense.shape
    steps = (outer * inner, 1, inner) if turned else (outer * inner, inner, 1)
    return dense.detach().numpy().reshape(-1, batch), steps


def _accumulate(
    total: NDArray[np.floating],
    terms: int,
    first: NDArray[np.floating],
    first_steps: tuple[int, int, int],
    second: NDArray[np.floating],
    second_steps: tuple[int, int, int],
) -> None:
    """Four terms at a time, since storing the sums is what takes longest."""
    (a_head, a_term, a_row), (b_head, b_term, b_row) = first_steps, second_steps
    for head, m, n in np.ndindex(total.shape[:3]):
        a, b = head * a_head + m * a_row, head * b_head + n * b_row
        total[head, m, n] = 0
        for _ in range(terms // 4):
            for sample in range(total.shape[3]):
                value = total[head, m, n, sample]
                for k in range(4):
                    value += first[a + k * a_term, sample] * second[b + k * b_term, sample]
                total[head, m, n, sample] = value
            a, b = a + 4 * a_term, b + 4 * b_term
        for k in range(terms % 4):
            for sample in range(total.shape[3]):
                value = first[a + k * a_term, sample] * second[b + k * b_term, sample]
                total[head, m, n, sample] += value


_ACCUMULATE = kernel(_accumulate, nogil=True, fastmath={"contract"})
