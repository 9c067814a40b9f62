"""IAAC's actors: a network for each robot of one fixed team, choosing among five actions."""

import torch
from torch import Tensor, nn

from marl_core.errors import InputError
from marl_core.initial_state import count_roles
from marl_core.scenario import Scenario
from trainer.networks.stacked import StackedLinear, hidden_layers, standardise
from trainer.networks.views import in_slots

COLUMNS = ["x", "y", "vx", "vy", "role", "index"]
MOVES = ((0.0, 0.0), (-1.0, 0.0), (1.0, 0.0), (0.0, -1.0), (0.0, 1.0))  # in MPE's order
WIDTH = 128
MOMENTUM = 0.1  # of the running statistics
MOST_ROBOTS = 32  # the file holds every actor, and each robot runs them all


class SeparateActors(nn.Module):
    """Every robot and object has a fixed slot, found by its `role` and `index`.

    A robot observes its own position, each other slot's offset from it, and the robots'
    velocities. A slot with no row reads zero. A robot that has no actor stands still.
    """

    columns = COLUMNS
    slots: Tensor
    moves: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self.robots = len(scenario.robots)
        if self.robots > MOST_ROBOTS:
            raise InputError(
                f"separate actors are for at most {MOST_ROBOTS} robots, not {self.robots}. "
                "Use --arch attention"
            )
        self.team = count_roles(scenario)
        self.neighbour_velocity = scenario.training.neighbour_velocity
        slots = [(scenario.roles.index(robot.team.role), robot.index) for robot in scenario.robots]
        for role, count in enumerate(self.team.values()):
            slots += [(role, index) for index in range(count) if (role, index) not in slots]
        self.features = 2 * len(slots) + 2 * self.robots
        self.hidden = hidden_layers(self.robots, self.features, WIDTH, WIDTH)
        self.choice = StackedLinear(self.robots, WIDTH, len(MOVES))
        self.register_buffer("slots", torch.tensor(slots).float().T.clone(), persistent=False)
        self.register_buffer("moves", torch.tensor(MOVES), persistent=False)
        self.register_buffer("mean", torch.zeros(self.robots, self.features, 1))
        self.register_buffer("variance", torch.ones(self.robots, self.features, 1))

    def forward(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> tuple[Tensor]:
        """The policy file's `action`: the likeliest move of the robot's own actor."""
        features = self.observe(self_state, entities, mask).T[None]
        logits = self.logits(standardise(features, self.mean, self.variance))
        own = self._slot_of(self_state)[:, : self.robots].T[:, None]
        return (self.moves[(logits * own).sum(dim=0).argmax(dim=0)],)

    def observe(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> Tensor:
        """From a policy file's inputs, [batch, feature]."""
        own = self_state[:, None]
        others = torch.where(mask[..., None], entities, own)
        velocity = others[..., 2:4] * float(self.neighbour_velocity)
        others = torch.cat([others[..., :2] - own[..., :2], velocity, others[..., 4:]], dim=2)
        rows = torch.cat([own, others], dim=1)
        live = torch.cat([torch.ones_like(own[..., 0]), mask.float()], dim=1)
        placed = (self._slot_of(rows) * live[..., None]).mT  # [batch, slot, row]
        table = in_slots(placed, rows[..., :4])
        return torch.cat([table[..., :2].flatten(1), table[:, : self.robots, 2:].flatten(1)], dim=1)

    def logits(self, standardised: Tensor) -> Tensor:
        """From [robot, feature, batch], [robot, move, batch] in float32."""
        logits: Tensor = self.choice(self.hidden(standardised)).float()
        return logits

    def track(self, mean: Tensor, variance: Tensor) -> None:
        """Move the statistics that standardise an observation toward a minibatch's."""
        self.mean.lerp_(mean, MOMENTUM)
        self.variance.lerp_(variance, MOMENTUM)

    def _slot_of(self, rows: Tensor) -> Tensor:
        """One-hot, [..., slot]."""
        return ((rows[..., 4:5] == self.slots[0]) & (rows[..., 5:6] == self.slots[1])).float()
