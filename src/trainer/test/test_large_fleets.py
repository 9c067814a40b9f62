"""The Spread actor in a fleet that extends beyond the link range."""

from pathlib import Path

import numpy as np
import pytest
import torch

from marl_core.control.policy_file import Policy
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.controllers import create_policy_controller
from trainer.networks.actor import AttentionActor


def test_builtin_policy_has_90_percent_coverage_with_256_robots(shipped):
    scenario = shipped("spread").with_robots(256)
    policy = Policy.load(Path(__file__).parents[3] / "models/spread.onnx")
    torch.set_flush_denormal(True)  # as in training, where the k-d tree must not crash
    episodes = BatchedEnv(scenario, FastPhysics(scenario), Draws(0, np.arange(3)))
    scores = episodes.run(create_policy_controller(policy, np.ones(256, dtype=bool)))
    assert scores["coverage"].mean() >= 0.9


@pytest.mark.parametrize(
    ("pair_count", "arena", "searches"),
    [(10, 20, True), (10, 5, False), (7, 20, False), (0, 20, False)],
)
def test_unmatched_robot_searches_only_with_many_rows_in_wide_arena(
    shipped, pair_count, arena, searches
):
    torch.manual_seed(0)
    actor = AttentionActor(shipped("spread"))
    robot = {"radius": 0.15, "max_speed": 1, "body": 1, "arena": arena}
    ring = [{"x": 3 * z.real, "y": 3 * z.imag} for z in np.exp(0.6j * np.arange(pair_count))]
    rows = [
        robot | {"vx": 0.2},
        *(robot | position for position in ring),
        *(position | {"role": 1} for position in ring),
    ]
    table = torch.tensor([[float(row.get(name, 0)) for name in actor.columns] for row in rows])
    action = actor(table[:1], table[None, 1:], torch.ones(1, 2 * pair_count, dtype=torch.bool))[0][
        0
    ]
    narrow_table = table.clone()
    narrow_table[:, -1] = 1
    narrow_action = actor(
        narrow_table[:1], narrow_table[None, 1:], torch.ones(1, 2 * pair_count, dtype=torch.bool)
    )[0][0]
    assert action[0] > 0.8 if searches else action.equal(narrow_action)
    assert action.equal(narrow_action) != searches
