"""The attention actor for Tag."""

import torch
from torch import Tensor, nn

from marl_core.scenario import Scenario
from trainer.networks import encoder
from trainer.networks.chase_view import (
    GAP,
    IS_ROVER,
    LIVE,
    OWN_FEATURES,
    OWN_VELOCITY,
    ROW_FEATURES,
    SOLID,
    SOURCE,
    SPEED,
    TOWARD,
    VELOCITY,
    chase_view,
)
from trainer.networks.encoder import Vector
from trainer.networks.gaussian import GaussianActor
from trainer.networks.pool import HEAD_WIDTH, Pool, by_input_row

WIDTH = 64
HEADS = (3, 1, 1)  # on opponents, teammates and pillars
FIRST_NOISE = 0.3

# The limit on closing speed: APPROACH * (gap - MARGIN - BRAKING * closing speed).
APPROACH, MARGIN, BRAKING = 3.5, 0.06, 0.3  # 1/s, m, s
FOLLOWING = 0.6  # share of the other's speed that is counted on to last
ROUNDS = 5


class ChaseActor(GaussianActor):
    """One side's network, for any number of opponents, teammates and pillars.

    It acts in the frame of `chase_view`. A body that can move sideways then has its action held
    to a fixed limit on closing speed, toward teammates, pillars and the boundary.
    """

    columns = (*encoder.COLUMNS, "arena")
    max_gradient_norm = 1.0
    longest_mean = 1.3

    def __init__(self, scenario: Scenario, side: str) -> None:
        super().__init__(WIDTH)
        roles = scenario.task_type.robot_roles
        self.flees = side == roles[0]
        self.encoder = encoder.Encoder(len(roles), scenario.training.neighbour_velocity)
        self.pools = nn.ModuleList(Pool(heads, OWN_FEATURES, ROW_FEATURES) for heads in HEADS)
        first, second = nn.Linear(OWN_FEATURES + sum(HEADS) * HEAD_WIDTH, 96), nn.Linear(96, WIDTH)
        self.layers = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
        with torch.no_grad():
            for layer in (first, second):
                nn.init.kaiming_normal_(layer.weight)
            self.mean.weight.mul_(0.05)
            self.mean.bias.copy_(torch.tensor([0.7, 0.0]))
            self.log_sigma.fill_(FIRST_NOISE).log_()

    def observe(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> list[Tensor]:
        return chase_view(self.encoder, self_state, entities, mask, self.flees)

    def encode(self, *seen: Tensor) -> tuple[Tensor, Tensor]:
        own = seen[0].T.contiguous()
        views = [rows.permute(1, 2, 0).contiguous() for rows in seen[2:5]]
        pooled = [
            pool(own, rows[:ROW_FEATURES], rows[GAP], rows[LIVE])
            for pool, rows in zip(self.pools, views, strict=True)
        ]
        hidden = self.layers(torch.cat([own, *(each.values for each in pooled)]).T)
        return hidden, torch.cat([each.weights.detach().sum(dim=0) for each in pooled]).T

    def attention(self, weights: Tensor, mask: Tensor, *seen: Tensor) -> Tensor:
        sources = torch.cat([rows[:, SOURCE] for rows in seen[2:5]], dim=1)
        return by_input_row(weights, sources.long(), mask)

    def command(self, action: Tensor, *seen: Tensor) -> Tensor:
        """A robot that hears no opponent stands still."""
        own, frame, opponents, mates, pillars, boundary = (view.movedim(0, -1) for view in seen)
        wanted = _limited(Vector(*action.T).scaled(opponents[LIVE, 0]))
        rows, still = torch.cat([mates, pillars], dim=1), torch.zeros_like(boundary[2])
        toward = Vector(*torch.cat([rows[TOWARD], boundary[:2]], dim=1))
        theirs = torch.cat([Vector(*rows[TOWARD]).dot(Vector(*rows[VELOCITY])), still])
        closing = toward.dot(Vector(*own[OWN_VELOCITY])) - theirs
        room = torch.cat([rows[GAP], boundary[2]]) - MARGIN - BRAKING * closing
        allowed = (APPROACH * room + FOLLOWING * theirs) / own[SPEED]
        heeded = torch.cat([rows[SOLID], still + 1]) * (1 - own[IS_ROVER])
        for _ in range(ROUNDS):  # toward the limits that are broken, most toward the worst
            excess = (toward.dot(wanted) - allowed).relu() * heeded
            step = excess.square() / excess.sum(dim=0).clamp_min(1e-6)
            wanted = Vector(*(w - (step * t).sum(0) for w, t in zip(wanted, toward, strict=True)))
        x, y = _limited(wanted)
        return (frame[:2] * x + frame[2:] * y).T.clamp(-1.0, 1.0)


def _limited(action: Vector) -> Vector:
    return action.scaled(1 / action.length().clamp_min(1.0))
