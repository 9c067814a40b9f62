"""Single-query attention over one kind of row."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from trainer.networks.layers import along_features

ROW_WIDTH, HEAD_WIDTH = 32, 16


class Pooled(NamedTuple):
    values: Tensor  # [head * HEAD_WIDTH, batch]
    weights: Tensor  # [head, row, batch]
    rows: Tensor  # [ROW_WIDTH, row, batch]: each one's encoding


class Pool(nn.Module):
    """It starts on the nearest row, and may attend to none."""

    def __init__(self, heads: int, own_features: int, row_features: int) -> None:
        super().__init__()
        self.heads = heads
        self.own = nn.Linear(own_features, ROW_WIDTH, bias=False)
        self.row = nn.Linear(row_features, ROW_WIDTH)
        self.value = nn.Linear(ROW_WIDTH, heads * HEAD_WIDTH)
        self.score = nn.Linear(ROW_WIDTH, heads)
        self.focus = nn.Parameter(torch.linspace(2.0, 0.5, heads)[:, None, None])
        for layer in (self.row, self.value):
            nn.init.kaiming_normal_(layer.weight)

    def forward(self, own: Tensor, rows: Tensor, gap: Tensor, live: Tensor) -> Pooled:
        """From [feature, batch] and [feature, row, batch]. `gap` and `live` are [row, batch]."""
        hidden = along_features(self.row, rows) + (self.own.weight @ own)[:, None]
        hidden = hidden.relu_()
        score = along_features(self.score, hidden) + self.focus * (1.5 - gap)
        weights = score.clamp_max(20.0).exp() * live
        weights = weights / (weights.sum(dim=1, keepdim=True) + 1)
        value = along_features(self.value, hidden).relu().unflatten(0, (self.heads, HEAD_WIDTH))
        return Pooled((value * weights[:, None]).sum(dim=2).flatten(0, 1), weights, hidden)


def by_input_row(weights: Tensor, sources: Tensor, mask: Tensor) -> Tensor:
    """A policy file's `attention`, from weights [batch, row] on rows that were picked from it.

    `sources` count entities from 1. Source 0 is the robot itself, or padding.
    """
    spread = weights.new_zeros(mask.shape[0], mask.shape[1] + 1).scatter_add(1, sources, weights)
    return spread[:, 1:] / weights.sum(dim=1, keepdim=True).clamp_min(1e-9)
