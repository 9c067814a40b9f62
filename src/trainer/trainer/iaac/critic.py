"""IAAC's critic: each robot's Q, with multi-head attention over its teammates."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from trainer.networks.stacked import StackedLinear, hidden_layers, product

WIDTH = 128
HEADS = 4
HEAD_OF = torch.eye(HEADS).repeat_interleave(WIDTH // HEADS, dim=1)  # [head, feature]

type Context = tuple[Tensor, Tensor]  # s_i and x_i, each [robot, WIDTH, batch]


class Attended(NamedTuple):
    """What each robot makes of its team. Nothing in its context depends on its own action."""

    context: Context
    scores: Tensor  # [robot, teammate, head, batch]: z, and 0 where there is no such teammate
    weights: Tensor  # the same shape: they sum to 1 over teammates, or to 0 if there are none


class TeammateCritic(nn.Module):
    """Q_i = MLP_i(s_i, x_i), where x_i = sum over j != i of w_ij ReLU(W_v e_j + c).

    s_i encodes robot i's observation, and e_j robot j's observation and action. Each head's w_ij
    is a softmax of z_ij = (W_q s_i)·(W_k e_j), or 1 / (N - 1) in the `uniform` control.

    There are `copies` of the encoders and the MLP: one for each robot, or one for all. An action
    is a vector, one-hot if it is discrete, and Q is its dot product with the MLP's outputs.
    """

    def __init__(self, copies: int, features: int, actions: int, uniform: bool) -> None:
        super().__init__()
        self.uniform = uniform
        self.own = hidden_layers(copies, features, WIDTH, WIDTH)
        self.embed = hidden_layers(copies, features + actions, WIDTH, WIDTH)
        self.value = hidden_layers(1, WIDTH, WIDTH)
        self.hidden = StackedLinear(copies, 2 * WIDTH, WIDTH)
        self.out = StackedLinear(copies, WIDTH, actions)
        if not uniform:  # drawn last, so that a seed starts both critics from the same weights
            self.query = StackedLinear(1, WIDTH, WIDTH, bias=False)
            self.key = StackedLinear(1, WIDTH, WIDTH, bias=False)

    def encode(self, features: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """s and e, from standardised features and actions."""
        return self.own(features), self.embed(torch.cat([features, actions], dim=1))

    def attend(self, own: Tensor, embedded: Tensor, present: Tensor) -> Attended:
        """From s, e and who is `present`, [robot, batch]."""
        others = ~torch.eye(len(present), dtype=torch.bool, device=own.device)[..., None]
        teammates = (others & present)[:, :, None].float()
        if self.uniform:
            scores = teammates.new_zeros(()).expand(*teammates.shape[:2], HEADS, present.shape[1])
            weights = (teammates / teammates.sum(dim=1, keepdim=True).clamp_min(1)).expand_as(
                scores
            )
        else:
            query, keys = self.query(own), self.key(embedded)
            head_of = HEAD_OF.to(own.device)
            scores = torch.stack([product(head_of, query * key) for key in keys], dim=1) * teammates
            # A finite mask: with -inf, a robot that is alone would get NaN.
            masked = scores / (WIDTH // HEADS) ** 0.5 + (teammates - 1) * 1e9
            weights = masked.softmax(dim=1) * teammates
        shares = weights.to(own.dtype)[:, :, :, None].unbind(dim=1)
        values = self.value(embedded).unflatten(1, (HEADS, -1)).unbind()
        heard = shares[0] * values[0]
        for share, value in zip(shares[1:], values[1:], strict=True):
            heard.addcmul_(share, value)
        return Attended((own, heard.flatten(1, 2)), scores, weights)

    def each_value(self, context: Context) -> Tensor:
        """The MLP's outputs, [robot, output, batch].

        Their mean is computed apart, or bfloat16 would round away the differences between them.
        """
        weights = self.hidden.weight.split(WIDTH, dim=2)
        hidden = product(weights[0], context[0]).add_(product(weights[1], context[1]))
        assert self.hidden.bias is not None and self.out.bias is not None
        hidden = hidden.add_(self.hidden.bias.to(hidden.dtype)).relu_()
        mean = self.out.weight.mean(dim=1, keepdim=True)
        parts = product(torch.cat([mean, self.out.weight - mean], dim=1), hidden).float()
        return parts[:, :1] + parts[:, 1:] + self.out.bias

    def value_of(self, context: Context, action: Tensor) -> Tensor:
        """Q, [robot, batch], of each robot's own `action`."""
        return (self.each_value(context) * action).sum(dim=1)

    def shared_parameters(self) -> list[Tensor]:
        """Those that get a gradient from every robot's loss."""
        if len(self.out.weight) == 1:
            return list(self.parameters())
        private = ("own", "hidden", "out")
        return [value for name, value in self.named_parameters() if not name.startswith(private)]
