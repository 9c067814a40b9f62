"""Layers for feature-first tensors."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


def along_features(layer: nn.Module, features: Tensor) -> Tensor:
    """Apply a linear layer to [feature, row, batch]."""
    assert isinstance(layer, nn.Linear)
    outputs = torch.addmm(layer.bias[:, None], layer.weight, features.flatten(1))
    return outputs.view(layer.out_features, *features.shape[1:])


class FeatureMlp(nn.Module):
    """Maps features, each of one shape [...], to [output, ...]. Its outputs start near zero."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        layers = [nn.Linear(a, b) for a, b in pairwise(widths)]
        with torch.no_grad():
            layers[-1].weight.mul_(0.1)
            layers[-1].bias.zero_()
        self.weights = nn.ParameterList(layer.weight for layer in layers)
        self.biases = nn.ParameterList(layer.bias for layer in layers)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        return self.on(torch.stack(torch.broadcast_tensors(*features)))

    def on(self, stacked: Tensor) -> Tensor:
        """The same, from [feature, ...]."""
        hidden = stacked.flatten(1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = torch.addmm(bias[:, None], weight, hidden.relu_() if layer else hidden)
        return hidden.reshape(hidden.shape[0], *stacked.shape[1:])
