"""The attention actor that assumes nothing of its task."""

import torch
from torch import Tensor, nn

from marl_core.scenario import ALL, Scenario
from trainer.networks.direct import DirectActor
from trainer.networks.encoder import Vector
from trainer.networks.general_view import (
    FAR,
    FEATURES,
    FRAMED,
    LIVE,
    OWN_VECTORS,
    SOURCE,
    TOWARD,
    GeneralView,
)
from trainer.networks.layers import FeatureMlp, along_features
from trainer.networks.pool import HEAD_WIDTH, ROW_WIDTH, Pool, by_input_row

WIDTH = 64
HEADS = 2  # on each role
PACE = 0.5  # scales the last layers, and so how far an update moves the action


class _Steered(nn.Linear):
    """Adds to the action that an encoding ends with."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input[:, :-2] * PACE * FRAMED) + input[:, -2:]


class GeneralActor(DirectActor):
    """Attention over each role, for any roles, bodies and team size.

    Its action is a sum of vectors that it observes, each stretched and turned by the network: the
    bearing of every row and of every head, its velocity and its heading. So what it learns in one
    direction serves in all. A free term covers what depends on the shared frame.
    """

    columns = GeneralView.columns

    def __init__(self, scenario: Scenario, side: str = ALL) -> None:
        view = GeneralView(scenario, side)
        super().__init__(view, WIDTH, _Steered(WIDTH, 2))
        own, row = view.own_features, view.row_features
        self.pools = nn.ModuleList(Pool(HEADS, own, row) for _ in self.view.shown)
        self.pushes = nn.ModuleList(nn.Linear(ROW_WIDTH, 2) for _ in self.view.shown)
        heads = HEADS * len(self.view.shown)
        self.first = nn.Linear(own + heads * HEAD_WIDTH, WIDTH)
        self.second = nn.Linear(WIDTH, WIDTH)
        self.gains = FeatureMlp(WIDTH, 2 * (heads + OWN_VECTORS))
        with torch.no_grad():
            for layer in (self.first, self.second):
                nn.init.kaiming_normal_(layer.weight)
            for parameter in (*self.pushes.parameters(), *self.mean.parameters()):
                parameter.mul_(0.05)

    def observe(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> list[Tensor]:
        return self.view.of(self_state, entities, mask)

    def study(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> list[Tensor]:
        seen = self.observe(self_state, entities, mask)
        return [*seen, self.view.digest(*seen)]

    def encode(self, *seen: Tensor) -> tuple[Tensor, Tensor]:
        vectors, own = seen[0].T.contiguous().tensor_split([2 * OWN_VECTORS])
        values, bearings, weights, pushed = [own], [vectors.unflatten(0, (2, OWN_VECTORS))], [], []
        by_role = seen[1].split(list(self.view.shown.values()), dim=2)
        for pool, push, view in zip(self.pools, self.pushes, by_role, strict=True):
            rows = view.permute(1, 2, 0).contiguous()
            pooled = pool(own, rows[FEATURES], rows[FAR], rows[LIVE])
            values.append(pooled.values)
            weights.append(pooled.weights.detach().sum(dim=0))
            bearings.append((pooled.weights * rows[TOWARD, None]).sum(dim=2))
            reach = rows[LIVE] * (-rows[FAR]).exp()
            pushed.append(_combined(along_features(push, pooled.rows), rows[TOWARD] * reach))
        hidden = along_features(self.first, torch.cat(values)).relu()
        hidden = along_features(self.second, hidden).relu()
        gains = self.gains.on(hidden * PACE).unflatten(0, (2, -1))
        action = sum(pushed, _combined(gains, torch.cat(bearings, dim=1)))
        return torch.cat([hidden, action]).T, torch.cat(weights).T

    def attention(self, weights: Tensor, mask: Tensor, *seen: Tensor) -> Tensor:
        return by_input_row(weights, seen[1][:, SOURCE].long(), mask)


def _combined(gains: Tensor, vectors: Tensor) -> Tensor:
    """The sum of complex products, [2, batch], of two [2, term, batch]."""
    (along, across), vector = gains.unbind(), Vector(*vectors.unbind())
    turned = [along * vector.x - across * vector.y, along * vector.y + across * vector.x]
    return torch.stack(turned).sum(dim=1)
