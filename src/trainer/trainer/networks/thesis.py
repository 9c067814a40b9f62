"""The actor and critic of Dailey's thesis: ML-Agents', two layers of 32 on one of three views."""

import torch
from torch import Tensor, nn

from marl_core.scenario import Scenario
from trainer.networks.gaussian import GaussianActor, TeamCritic
from trainer.networks.rsa import ResidualSelfAttention, dense, embedding_deviation, swish_layers
from trainer.networks.views import COLUMNS, VIEWS, WIDTH

ACTION_LIMIT = 3.0  # standard deviations, at first, that make a full command
MEAN_GAIN = 0.2


class Encoding(nn.Module):
    """The scenario's view, and two Swish layers."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self.view = VIEWS[scenario.training.arch](scenario)
        self.layers = swish_layers(self.view.outputs, WIDTH, WIDTH)

    def forward(self, *seen: Tensor) -> tuple[Tensor, Tensor | None]:
        features, weights = self.view(*seen)
        return self.layers(features), weights


class ThesisActor(GaussianActor):
    """Its deviation does not depend on the state."""

    columns = COLUMNS

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(WIDTH)
        self.encoding = Encoding(scenario)
        self.capacity = self.encoding.view.capacity
        self.heavy = scenario.training.arch != "mlp"
        self.mean = dense(WIDTH, 2, MEAN_GAIN / WIDTH**0.5)

    def observe(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> list[Tensor]:
        return self.encoding.view.observe(self_state, entities, mask)

    def encode(self, *seen: Tensor) -> tuple[Tensor, Tensor | None]:
        return self.encoding.forward(*seen)

    def trimmed(self, seen: list[Tensor]) -> list[Tensor]:
        return self.encoding.view.trimmed(seen)

    def command(self, action: Tensor, *seen: Tensor) -> Tensor:
        return action.clamp(-ACTION_LIMIT, ACTION_LIMIT) / ACTION_LIMIT

    def attention(self, weights: Tensor, mask: Tensor, *seen: Tensor) -> Tensor:
        """The share that each row gets from all live rows and all heads."""
        live = seen[-1]
        received = (weights.mean(dim=0) * live.T).sum(dim=1).T * live
        return (received / live.sum(dim=1, keepdim=True).clamp_min(1))[:, : mask.shape[1]]


class ThesisCritic(TeamCritic):
    """V = Φ({g(o_j)}), and b_i = Φ({g(o_i)} with {f(o_j, a_j)} for j != i).

    Φ is self-attention, two Swish layers, and a linear layer that also sees the team's size.
    """

    shares_encoder = False

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self.view = VIEWS[scenario.training.arch](scenario)
        deviation = embedding_deviation(WIDTH)
        self.observed = swish_layers(self.view.outputs, WIDTH, deviation=deviation)
        self.acted = swish_layers(self.view.outputs + 2, WIDTH, deviation=deviation)
        self.attention = ResidualSelfAttention(WIDTH)
        self.layers = swish_layers(WIDTH, WIDTH, WIDTH)
        self.out = nn.Linear(WIDTH + 1, 1)

    def forward(
        self,
        seen: list[Tensor],
        hidden: Tensor | None,
        action: Tensor,
        noise: Tensor,
        present: Tensor,
    ) -> tuple[Tensor, Tensor]:
        encoded, slots = self.view(*seen)[0], present.shape[1]
        present = present[:, present.any(dim=0)]
        observed, acted = self.observed(encoded), self.acted(torch.cat([action, encoded], dim=1))
        # Each team is a column of places among these encodings: one for V, then one for each b.
        encodings = torch.cat([observed, acted]).T.contiguous()
        moment, slot = present.nonzero().unbind(dim=1)
        members = (present.flatten().cumsum(0) - 1).clamp_min(0).view_as(present).T
        others = torch.arange(len(members), device=slot.device)[:, None] != slot
        places = torch.cat([members, members[:, moment] + len(observed) * others], dim=1)
        teams = encodings.gather(1, places.flatten().expand(WIDTH, -1)).view(WIDTH, *places.shape)
        live = torch.cat([present, present[moment]]).T.contiguous().float()
        size = 2 * live.sum(dim=0)[:, None] / slots - 1
        values = self.out(torch.cat([self.layers(self.attention(teams, live)[0]), size], dim=1))
        return values[: len(present), 0], values[len(present) :, 0]

    def heads(self) -> list[nn.Linear]:
        return [self.out]
