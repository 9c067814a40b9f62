"""Validation of a custom network against the policy format before training."""

import numpy as np
import pytest

from marl_core.errors import InputError
from pipeline_harness import run_graph
from trainer.examples import example_rows
from trainer.method import Method
from trainer.publish import exported
from trainer.run import Run, train

NETWORK = """\
import torch
from trainer.networks import Network

class Mine(Network):
    columns = ("role", "x", "y", "vx")

    def __init__(self, scenario):
        super().__init__(scenario)
        self.layer = torch.nn.Linear(4, 3)

    def forward(self, self_state, entities, mask):
        rows = self.layer(entities - self_state[:, None])
        weights = rows[..., 2].masked_fill(~mask, -1e9).softmax(dim=1) * mask
        action = (weights[..., None] * rows[..., :2]).sum(dim=1)
        return action, weights
"""
RETURN = "return action, weights"
DEFECTS = {
    "no base": ("Mine(Network)", "Mine(torch.nn.Module)", "one subclass of .*Network"),
    "no forward": ("def forward", "def act", "Mine lacks forward"),
    "column": ('"vx"', '"speed"', "column 'speed'"),
    "raises": ("Linear(4, 3)", "Linear(5, 3)", "line 12: RuntimeError: .*shapes"),
    "no weights": ("Linear(4, 3)", "Identity()", "no trainable parameters"),
    "shape": (RETURN, "return rows.sum(dim=1)", r"shape \[63, 3\], not \[63, 2\]"),
    "type": (RETURN, "return action.double()", "float32 tensor, not torch.float64"),
    "attention": (RETURN, "return action, rows", "its attention has the shape"),
    "no rows": ("-1e9", "-torch.inf", "not finite with 0 rows"),
    "mask": (RETURN, "return rows[..., :2].sum(dim=1)", "`mask` is false change its action"),
    "order": (RETURN, "return action * mask.cumsum(1).mul(weights).sum(1)[:, None]", "the order"),
    "batch": (RETURN, "return action - action.mean(dim=0)", "others in the batch"),
    "dropout": (RETURN, "return torch.dropout(action, 0.5, True)", "Remove dropout"),
    "gradient": (RETURN, "return action.square().sqrt()", "gradients are not finite"),
    "branch": (RETURN, "return action if mask.any() else 2 * action", "line 15: .* to ONNX"),
}


@pytest.fixture
def scenario(shipped):
    return shipped("mpe_spread", steps=1, worlds=4)


@pytest.mark.parametrize("defect", DEFECTS)
def test_invalid_network_is_rejected_before_directory_is_created(scenario, tmp_path, capfd, defect):
    original, replacement, message = DEFECTS[defect]
    (path := tmp_path / "mine.py").write_text(NETWORK.replace(original, replacement))
    with pytest.raises(InputError, match=rf"network \S+mine\.py.*{message}"):
        train(scenario, "mine", tmp_path / "run", method=Method(arch=str(path)))
    assert not (tmp_path / "run").exists()
    assert not "".join(capfd.readouterr())


def test_entry_point_network_trains_on_builtin_task(scenario, tmp_path, monkeypatch):
    (tmp_path / "my_networks.py").write_text(NETWORK)
    (info := tmp_path / "my_networks-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my_networks\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[marl_fleet.networks]\nmine = my_networks:Mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    run = Run.start(Method(arch="mine").applied_to(scenario), seed=0)
    actor = run.learner.actors["all"]
    before = actor.network.layer.weight.clone()
    run.learn_batch(tmp_path)
    assert not actor.network.layer.weight.equal(before)

    policy = exported(actor, scenario, "all")[1]
    assert policy.info.columns == ["role", "x", "y", "vx"]
    rows = example_rows(scenario, policy.info.columns)
    np.testing.assert_allclose(run_graph(policy, rows, "attention").sum(axis=1), 1, atol=1e-5)
    action = run_graph(policy, rows)
    rows.entities[..., 3] += 1  # this scenario hides neighbours' velocities
    np.testing.assert_array_equal(run_graph(policy, rows), action)
