"""An own network: each row pushes or pulls the robot, by an amount that an MLP learns."""

import torch
from torch import Tensor, nn

from marl_core.scenario import Scenario
from trainer.networks import Network


class ForceField(Network):
    """The MLP sees only lengths and angles, so what it learns in one direction serves in all."""

    columns = ("x", "y", "vx", "vy", "role")

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.roles = len(scenario.roles)
        self.gains = nn.Sequential(
            nn.Linear(6 + self.roles, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 2)
        )

    def forward(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> Tensor:
        offset = entities[..., :2] - self_state[:, None, :2]  # [batch, row, 2]
        distance = offset.square().sum(dim=2, keepdim=True).sqrt()
        toward = offset / (distance + 0.1)
        left = torch.stack([-toward[..., 1], toward[..., 0]], dim=2)
        speeds = [
            (axis * velocity).sum(dim=2, keepdim=True)
            for axis in (toward, left)
            for velocity in (self_state[:, None, 2:4], entities[..., 2:4])
        ]
        near = (-distance).exp()
        role = (entities[..., 4:] == torch.arange(self.roles, device=mask.device)).float()
        gains = self.gains(torch.cat([4 * near - 2, distance.log1p(), *speeds, role], dim=2))
        force = (gains[..., :1] * toward + gains[..., 1:] * left) / (1 + distance)
        return (force * mask[..., None]).sum(dim=1)  # a masked row must have no effect
