"""MA-POCA's critic: attention over whichever teammates are present."""

import torch
from torch import Tensor, nn

from trainer.networks.gaussian import TeamCritic, by_team

HEADS = 2


class AttentionCritic(nn.Module):
    """The team's value V, and each robot's counterfactual baseline.

    Robot i's baseline knows every action but its own: b_i = V + sum over j != i of A(o, a_j).
    Built on V, it shares V's errors, which then cancel in the advantage; and all baselines come
    from one pass over the team.
    """

    def __init__(self, features: int, width: int = 48) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(features, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
        )
        self.query_key_value = nn.Linear(width, 3 * width)
        self.mix = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU())
        self.share = nn.Linear(width, 1)
        self.effect = nn.Linear(width, 4)

    def forward(self, features: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """From [world, robot, feature], V [world] and encodings [world, robot, width]."""
        own = self.embed(torch.where(present[..., None], features, 0.0))
        query, key, value = (
            self.query_key_value(own).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
        )
        scores = query @ key.mT / query.shape[-1] ** 0.5
        # A finite mask: with -inf, an empty team would give NaN, in the gradients too.
        weights = scores.masked_fill(~present[:, None, None], -1e9).softmax(dim=-1)
        encoding = self.mix(torch.cat([own, (weights @ value).transpose(1, 2).flatten(2)], dim=2))
        return (self.share(encoding)[..., 0] * present).sum(dim=1), encoding

    def baselines(self, value: Tensor, encoding: Tensor, noise: Tensor, present: Tensor) -> Tensor:
        """[world, robot]. `noise` [world, robot, 2] is each action's standardised departure from
        the policy's mean. A is quadratic in it, with a mean of zero under the policy.
        """
        basis = torch.cat([noise, noise.square() - 1], dim=2)
        effect = 0.1 * (self.effect(encoding) * basis).sum(dim=2) * present
        return value[:, None] + effect.sum(dim=1, keepdim=True) - effect


class SharedCritic(TeamCritic):
    """Attention over teammates, on the actor's own encodings, which it helps to train."""

    shares_encoder = True
    typical = 3.0  # so that the value has as much say in the encodings as the policy

    def __init__(self, width: int) -> None:
        super().__init__()
        self.team = AttentionCritic(width, width=32)

    def read(self, seen: list[Tensor], hidden: Tensor) -> Tensor:
        return hidden

    def forward(
        self,
        seen: list[Tensor],
        hidden: Tensor | None,
        action: Tensor,
        noise: Tensor,
        present: Tensor,
    ) -> tuple[Tensor, Tensor]:
        assert hidden is not None
        value, encoding = self.team(by_team(self.read(seen, hidden), present), present)
        baselines = self.team.baselines(value.detach(), encoding, by_team(noise, present), present)
        return value, baselines[present]

    def heads(self) -> list[nn.Linear]:
        return [self.team.share, self.team.effect]
