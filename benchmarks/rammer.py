"""Write a Spread policy that drives at the nearest robot of its own body, at full speed.

    python benchmarks/rammer.py rammer.onnx

It is also the example of docs/policy-files.md: a policy file from plain torch.
"""

import json
import sys

import torch


class Rammer(torch.nn.Module):
    def forward(self, self_state, entities, mask):
        offset = torch.where(mask[..., None], entities - self_state[:, None], 0.0)  # x, y, body
        alike = mask & (offset[..., 2] == 0)
        weight = torch.where(alike, (offset.norm(dim=-1) + 0.01) ** -8, 0.0)
        pull = (weight[..., None] * offset[..., :2]).sum(dim=1)
        return pull / pull.norm(dim=-1, keepdim=True).clamp_min(1e-12)


robots, rows = torch.export.Dim("B"), torch.export.Dim("E")
program = torch.onnx.export(
    Rammer().eval(),
    (torch.zeros(2, 3), torch.ones(2, 5, 3), torch.ones(2, 5, dtype=torch.bool)),
    output_names=["action"],
    dynamic_shapes=({0: robots}, {0: robots, 1: rows}, {0: robots, 1: rows}),
    verbose=False,
)
description = {
    "format": 1,
    "task": "spread",
    "control_rate_hz": 10,
    "acts_for": ["agent"],
    "roles": ["agent", "landmark"],
    "columns": ["x", "y", "body"],
}
program.model.metadata_props["marl_policy"] = json.dumps(description)
program.save(sys.argv[1], external_data=False)
