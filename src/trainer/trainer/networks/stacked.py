"""One network for each robot, stacked so that a layer of them all is one batched product."""

from itertools import pairwise

import torch
from torch import Tensor, nn

VARIANCE_FLOOR = 1e-5


class StackedLinear(nn.Module):
    """Maps [robot, input, batch] to [robot, output, batch], in the precision of its input.

    With one copy, all robots share the weights.
    """

    def __init__(self, copies: int, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()

        def drawn(columns: int) -> nn.Parameter:  # as nn.Linear draws them
            return nn.Parameter(torch.empty(copies, outputs, columns).uniform_(-1, 1) / inputs**0.5)

        self.weight = drawn(inputs)
        self.bias = drawn(1) if bias else None

    def forward(self, features: Tensor) -> Tensor:
        outputs = product(self.weight, features)  # then `add_`: baddbmm spreads a bias slowly
        return outputs if self.bias is None else outputs.add_(self.bias.to(features.dtype))


def product(weight: Tensor, features: Tensor) -> Tensor:
    return torch.bmm(weight.to(features.dtype).expand(len(features), -1, -1), features)


def hidden_layers(copies: int, *widths: int) -> nn.Sequential:
    """Linear layers between `widths`, each with a ReLU after it."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [StackedLinear(copies, inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def moments(features: Tensor, present: Tensor, pooled: bool) -> tuple[Tensor, Tensor]:
    """The mean and variance of [robot, feature, batch] where `present` [robot, batch] holds.

    Each robot has its own, unless they are `pooled`.
    """
    axes = (0, 2) if pooled else (2,)
    weight = present[:, None].float()
    weight = weight / weight.sum(axes, keepdim=True).clamp_min(1)
    mean = (features * weight).sum(axes, keepdim=True)
    return mean, ((features - mean).square() * weight).sum(axes, keepdim=True)


def standardise(features: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return (features - mean) * (variance + VARIANCE_FLOOR).rsqrt()
