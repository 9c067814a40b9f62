"""Attention over goals that each need two roles at once, such as victims."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from trainer.networks.encoder import Seen
from trainer.networks.layers import FeatureMlp
from trainer.networks.matching import trips

MATCHING_ROUNDS = 5
TEMPERATURE = 0.05  # s of cost
MISSING_PARTNER_SECONDS = 1e3  # s of travel assumed for an unobserved partner
MATCHED_COST = 1e4  # s, for a pair whose robot or goal is already matched
FOLLOWER_WEIGHT = 0.3  # of the follower's travel time, relative to the leader's


def match_greedily(cost: Tensor, robots: Tensor, goals: Tensor) -> Tensor:
    """Soft greedy matching, [robot, goal, batch]: each round matches the mutually nearest pairs.

    `robots` [robot, batch] and `goals` [goal, batch] are 1 for the rows to match.
    """
    weights = torch.zeros_like(cost)
    for _ in range(MATCHING_ROUNDS):
        unmatched_robots = (robots - weights.sum(dim=1)).relu()[:, None]
        unmatched_goals = (goals - weights.sum(dim=0)).relu()[None]
        available = torch.minimum(unmatched_robots, unmatched_goals)
        logits = torch.where(available > 0.3, cost, MATCHED_COST) / -TEMPERATURE
        weights = weights + available * logits.softmax(dim=0) * logits.softmax(dim=1)
    return weights


class RoleAssignment(nn.Module):
    """Assigns the robots of one role to the goals that need it, by a learned travel cost.

    A goal's first required role is the leader, and the second is the follower. The leader's travel
    time dominates both costs, so two partners never deadlock at different goals.
    """

    def __init__(
        self, roles: Sequence[str], needs: Mapping[str, Sequence[str]], width: int
    ) -> None:
        super().__init__()
        self.cost = FeatureMlp(9, width, 1)
        ranks = [  # by [goal's role, robot's role]: 1 leader, 2 follower, 0 not required
            [needs[goal].index(role) + 1 if role in needs.get(goal, ()) else 0 for role in roles]
            for goal in roles
        ]
        self.ranks = nn.Buffer(torch.tensor(ranks).flatten(), persistent=False)
        self.role_count = len(roles)

    def forward(self, robots: Seen, goals: Seen) -> Tensor:
        """Return the robot's goal weights, [goal, batch]. They sum to 0 if it is unmatched."""
        _, seconds, features = trips(robots, goals)
        rank = self.ranks[goals.role * self.role_count + robots.role[:, None]]
        self_rank = rank[0]
        partners = (rank > 0) & (rank != self_rank) & (robots.live[:, None] > 0)
        partner_seconds = torch.where(partners, seconds, MISSING_PARTNER_SECONDS).amin(dim=0)
        is_leader = self_rank == 1
        cost = torch.where(
            is_leader,
            seconds + FOLLOWER_WEIGHT * (partner_seconds - seconds).relu(),
            partner_seconds + FOLLOWER_WEIGHT * seconds,
        )
        cost = (
            cost + self.cost([*features, partner_seconds.clamp_max(8.0) / 2, is_leader.float()])[0]
        )
        same_role = robots.live * (robots.role == robots.role[0])
        return match_greedily(cost, same_role, goals.live * (self_rank > 0))[0]
