"""The network input layer and the ONNX export that both training examples use."""

import json
from pathlib import Path

import torch
from torch import Tensor, nn

from marl_core.scenario import Scenario

COLUMNS = ("x", "y", "vx", "vy", "role")


class RowEncoder(nn.Module):
    """Returns the robot's velocity, and a soft nearest offset and distance for each role."""

    def __init__(self, role_count: int) -> None:
        super().__init__()
        self.feature_count = 2 + 3 * role_count
        self.log_sharpness = nn.Parameter(torch.ones(role_count))

    def forward(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> Tensor:
        """Map [..., column], [..., row, column] and [..., row] to [..., feature]."""
        valid = mask.bool().unsqueeze(-1)
        offset = torch.where(valid, entities[..., :2] - self_state[..., None, :2], 0.0)
        distance = offset.norm(dim=-1, keepdim=True)
        has_role = valid & (entities[..., 4:] == torch.arange(len(self.log_sharpness)))
        weight = has_role * (distance + 0.1) ** -self.log_sharpness.exp()  # [..., row, role]
        # The ONNX optimiser removes `+ 1e-9` as an addition of zero, but keeps a clamp.
        weight = weight / weight.sum(-2, keepdim=True).clamp_min(1e-9)
        pooled = (weight.unsqueeze(-1) * torch.cat([offset, distance], -1).unsqueeze(-2)).sum(-3)
        return torch.cat([self_state[..., 2:4], pooled.flatten(-2)], -1)


class _Actor(nn.Module):
    def __init__(self, encoder: RowEncoder, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> Tensor:
        return self.head(self.encoder(self_state, entities, mask)).clamp(-1, 1)


def export_policy(encoder: RowEncoder, head: nn.Module, scenario: Scenario, path: Path) -> None:
    """Write a policy file. `head` maps features to the mean action: a policy must not sample."""
    robots, rows, width = torch.export.Dim("B"), torch.export.Dim("E"), len(COLUMNS)
    program = torch.onnx.export(
        _Actor(encoder, head).eval(),
        (torch.zeros(2, width), torch.ones(2, 3, width), torch.ones(2, 3, dtype=torch.bool)),
        output_names=["action"],
        dynamic_shapes=({0: robots}, {0: robots, 1: rows}, {0: robots, 1: rows}),
        opset_version=20,
        verbose=False,
    )
    assert program is not None
    description = {
        "format": 1,
        "task": scenario.task_name,
        "task_id": scenario.task_id,
        "control_rate_hz": scenario.control_rate_hz,
        "acts_for": scenario.task_type.robot_roles,
        "roles": scenario.roles,
        "columns": COLUMNS,
    }
    program.model.metadata_props["marl_policy"] = json.dumps(description)
    program.save(path, external_data=False)
