"""Attention of robots over goals, in which robots compete: each goal has one unit to give."""

import torch
from torch import Tensor, nn

from trainer.networks.encoder import Seen, Vector
from trainer.networks.layers import FeatureMlp

# Rounds of normalising. The temperature is halved between the groups.
ROUNDS = (1, 1, 1, 2, 2, 3, 3, 2, 1, 1, 1, 1)
FIRST_TEMPERATURE = 10.0
UNLIMITED = 1e4  # m
FLOOR = 1e-12  # keeps every pair possible, and every sum above zero


def balance(logits: Tensor, robots: Tensor, goals: Tensor) -> Tensor:
    """Sinkhorn attention: weights [robot, goal, batch] that sum to 1 along both axes.

    `robots` and `goals` are [row, batch], 1 where a row is real. Where one side has more rows, a
    spare row on the other side takes the surplus: `logits` has it as the last of each axis.
    Starting soft and squaring the weights nears the optimal assignment in far fewer rounds than
    starting sharp, which leaves two robots on one goal.
    """
    surplus = robots.sum(dim=0, keepdim=True) - goals.sum(dim=0, keepdim=True)
    supply = torch.cat([robots, (-surplus).relu()])[:, None]
    demand = torch.cat([goals, surplus.relu()])[None]
    possible = (supply * demand).clamp_max(1.0)
    logits = logits + (possible - 1) * 1e4
    weights = logits.log_softmax(dim=1).softmax(dim=0) * possible
    floor = FLOOR * possible
    no_supply, no_demand = (supply == 0).float(), (demand == 0).float()  # to divide by
    for group, rounds in enumerate(ROUNDS):
        weights = floor.addcmul(weights, weights) if group else floor + weights
        for _ in range(rounds):
            weights = weights * (demand / (weights.sum(dim=0, keepdim=True) + no_demand))
            weights = weights * (supply / (weights.sum(dim=1, keepdim=True) + no_supply))
    return weights[:-1, :-1]


def trips(robots: Seen, goals: Seen) -> tuple[Tensor, Tensor, tuple[Tensor, ...]]:
    """Each robot's distance and time to each goal, and 7 features, as [robot, goal, batch]."""
    each = (slice(None), None)
    start = robots.position.at(each)
    trip = Vector(goals.position.x - start.x, goals.position.y - start.y)
    distance = trip.length()
    softened = 1 / (distance + 0.1)
    speed = robots.speed[each]
    seconds = distance / speed
    features = (
        distance.clamp_max(6.0),
        seconds.clamp_max(8.0) / 2,
        distance * softened,
        trip.dot(robots.velocity.at(each)) * softened,
        trip.cross(robots.velocity.at(each)).abs() * softened,
        trip.cross(robots.heading.at(each)).abs() * softened,
        robots.rover[each],
    )
    return distance, seconds, features


class Matching(nn.Module):
    """Learns what each trip costs. Robots that see the same rows reach the same assignment."""

    def __init__(self, width: int, reach: float | None) -> None:
        super().__init__()
        self.cost = FeatureMlp(7, width, 1)
        self.spare = nn.ModuleList(FeatureMlp(3, width, 1) for _ in range(2))
        self.reach = reach or UNLIMITED

    def forward(self, robots: Seen, goals: Seen) -> Tensor:
        """The robot's own weights over the goals, [goal, batch]."""
        distance, seconds, features = trips(robots, goals)
        cost = seconds * distance / 2 + self.cost(features)[0]
        spare_robot, spare_goal = self._spare_costs(robots, goals)
        spare_goal = nn.functional.pad(spare_goal, (0, 0, 0, 1))
        cost = torch.cat([torch.cat([cost, spare_robot[None]]), spare_goal[:, None]], dim=1)
        return balance(-cost / FIRST_TEMPERATURE, robots.live, goals.live)[0]

    def _spare_costs(self, robots: Seen, goals: Seen) -> tuple[Tensor, Tensor]:
        """What it costs to leave each goal, and each robot, unmatched.

        When the rows reach to the edge of the link's range, a missing partner is probably just
        beyond it, and so nearest to the farthest rows. Otherwise it is gone, and all cost alike.
        """
        away = [seen.position.length() * seen.live for seen in (goals, robots)]
        farthest = torch.cat(away).amax(dim=0)
        hidden = (4 * (farthest - 0.85 * self.reach)).sigmoid()
        costs = []
        for distance, network, rover in zip(
            away, self.spare, (goals.rover, robots.rover), strict=True
        ):
            scale = network([distance / self.reach, farthest / self.reach, rover])[0].exp()
            costs.append(hidden * scale * (farthest + 0.5 - distance).square() / 2)
        return costs[0], costs[1]
