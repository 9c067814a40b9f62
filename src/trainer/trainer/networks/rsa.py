"""ML-Agents' layers: residual self-attention, and the Swish layers around it.

Self-attention takes [feature, row, batch]. With so few rows, batched matrix products are several
times slower than arithmetic along the batch.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from trainer.networks.layers import along_features
from trainer.networks.products import products

HEADS = 4
EPSILON = 1e-5


def dense(inputs: int, outputs: int, deviation: float | None = None) -> nn.Linear:
    """With no bias at first, and weights of variance 1 / inputs unless a `deviation` is given."""
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=deviation or inputs**-0.5)
    nn.init.zeros_(layer.bias)
    return layer


def swish_layers(*widths: int, deviation: float | None = None) -> nn.Sequential:
    pairs = ((dense(a, b, deviation), nn.SiLU()) for a, b in pairwise(widths))
    return nn.Sequential(*(layer for pair in pairs for layer in pair))


def embedding_deviation(width: int) -> float:
    return float((0.125 / width) ** 0.5)


def normalised(rows: Tensor) -> Tensor:
    """Layer normalisation with no parameters, over the first axis."""
    if torch.compiler.is_exporting() or not rows.numel():
        centred = rows - rows.mean(dim=0)
        return centred * (centred.square().mean(dim=0) + EPSILON).rsqrt()
    # The same sums in one kernel: to batch normalisation, the features are a batch.
    flat = nn.functional.batch_norm(rows.flatten(1), None, None, training=True, eps=EPSILON)
    return flat.view_as(rows)


class ResidualSelfAttention(nn.Module):
    """x = LN(rows), y = LN(x + Linear(Attention(x))), and then the mean of y over live rows."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.projections = nn.ModuleList(
            dense(width, width, embedding_deviation(width)) for _ in ("query", "key", "value")
        )
        self.out = dense(width, width, embedding_deviation(width))

    def forward(self, rows: Tensor, live: Tensor) -> tuple[Tensor, Tensor]:
        """`live` is 1 or 0, [row, batch]. Gives [batch, width], and [head, key, query, batch]."""
        x = normalised(rows)
        query, key, value = (
            along_features(layer, x).unflatten(0, (HEADS, self.width // HEADS))
            for layer in self.projections
        )
        absent = (live[:, None] - 1) * 1e6  # finite, so that having no live row gives no NaN
        weights = absent.add(products(key, query), alpha=self.width**-0.5).softmax(dim=1)
        heard = products(value.transpose(1, 2), weights).flatten(0, 1)
        y = normalised(x + along_features(self.out, heard))
        return (y * (live / live.sum(dim=0).clamp_min(1))).sum(dim=1).T, weights
