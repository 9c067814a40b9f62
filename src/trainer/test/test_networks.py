"""The thesis's three networks and the chase actor, in torch."""

import pytest
import torch

from marl_core.perception.observation import Observation
from trainer.examples import example_rows
from trainer.method import Method
from trainer.networks import views
from trainer.networks.products import products
from trainer.networks.registry import build_networks
from trainer.networks.rsa import ResidualSelfAttention

KINDS = [("tag", "attention"), *(("tag_paper", arch) for arch in ("attention", "cnn", "mlp"))]
KINDS += [(task, arch) for task in ("spread", "rescue") for arch in ("cnn", "mlp")]


@pytest.fixture
def build(shipped):
    def make(name, arch, side="evader"):
        torch.manual_seed(0)
        scenario = Method(arch=arch).applied_to(shipped(name))
        actor, critic = build_networks(scenario, side)
        torch.nn.init.normal_(actor.mean.weight, std=0.1)  # so that the action shows every input
        return (
            actor,
            critic,
            Observation(*map(torch.from_numpy, example_rows(scenario, actor.columns))),
        )

    return make


def table(columns, *rows):
    defaults = {"radius": 0.05, "max_speed": 1.0, "body": 1, "arena": 3.0}
    values = torch.tensor([[float((defaults | row).get(c, 0)) for c in columns] for row in rows])
    return values[:1], values[None, 1:], torch.ones(1, len(rows) - 1, dtype=torch.bool)


@pytest.mark.parametrize(("name", "arch"), KINDS)
def test_order_and_masked_rows_change_nothing_and_live_rows_do(build, name, arch):
    actor, _, (own, entities, mask) = build(name, arch)
    action = actor(own, entities, mask)[0]
    order = torch.arange(mask.shape[1]).flip(0)
    spoilt = torch.where(mask[..., None], entities, torch.nan)
    torch.testing.assert_close(
        actor(own, spoilt[:, order], mask[:, order])[0], action, atol=1e-4, rtol=0
    )
    alone = actor(own, entities[:, :0], mask[:, :0])[0]
    torch.testing.assert_close(actor(own, spoilt, torch.zeros_like(mask))[0], alone)
    assert (alone - action).abs().max() > 1e-3 and action.abs().max() <= 1
    (action.sum() + alone.sum()).backward()
    assert all(p.grad is None or p.grad.isfinite().all() for p in actor.parameters())


def test_self_attention_is_the_textbooks():
    torch.manual_seed(0)
    block, rows = ResidualSelfAttention(32), torch.randn(32, 5, 3)
    for parameter in block.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    pooled, _ = block(rows, torch.tensor([1.0, 1, 0, 1, 0])[:, None].expand(-1, 3))
    norm = torch.nn.LayerNorm(32, elementwise_affine=False)
    x = norm(rows.permute(2, 1, 0)[:, [0, 1, 3]])
    heads = [layer(x).unflatten(2, (4, 8)).transpose(1, 2) for layer in block.projections]
    heard = torch.nn.functional.scaled_dot_product_attention(*heads, scale=32**-0.5)
    expected = norm(x + block.out(heard.transpose(1, 2).flatten(2))).mean(dim=1)
    torch.testing.assert_close(pooled, expected, atol=1e-4, rtol=0)


def test_the_products_have_their_true_gradients():
    pair = [torch.randn(2, 3, n, 2, dtype=torch.float64, requires_grad=True) for n in (4, 5)]
    assert torch.autograd.gradcheck(products, pair)


def test_a_grid_cell_shows_the_nearest_row_that_overlaps_it(build):
    actor = build("tag_paper", "cnn")[0]
    rows = [
        {"x": 0.5, "y": 0.5},
        {"x": 0.8, "y": 0.6, "role": 1},  # inside the cell at 0.2-0.4 east, 0-0.2 north
        {"x": 1.0, "y": 0.6, "role": 2, "radius": 0.12},  # that cell, and four more
        {"x": 9.0, "role": 1},  # off the grid
    ]
    grid = actor.observe(*table(views.COLUMNS, *rows))[1][0]
    assert grid.shape == (20, 20, 3)
    cells = {(x, y): role for y, x, role in grid.nonzero().tolist()}
    assert cells == {(11, 10): 1, (12, 10): 2, (13, 10): 2, (12, 9): 2, (12, 11): 2}


def test_an_mlp_slot_goes_by_role_and_index(build):
    actor = build("tag_paper", "mlp")[0]
    rows = [{"x": 0.5}, {"x": 0.75, "vy": 0.5, "role": 1, "index": 4}]
    vector = actor.observe(*table(views.COLUMNS, *rows))[1].view(5, 3, 4)
    assert vector[4, 1].tolist() == [0.25, 0, 0, 0.5] and vector.count_nonzero() == 2
    assert actor.capacity == {"evader": 3, "pursuer": 5, "obstacle": 4}


@pytest.mark.parametrize(("name", "arch"), KINDS[:4])
def test_a_baseline_knows_every_action_but_its_own(build, name, arch):
    actor, critic, rows = build(name, arch)
    seen, action = actor.observe(*rows.select(slice(5))), torch.randn(5, 2)
    present = torch.tensor([[True, False, True, True], [False, True, True, False]])

    def judge():
        return critic(seen, actor.encode(*seen)[0], action, action, present)

    value, baseline = judge()
    action[1] += 3
    assert torch.equal(judge()[0], value)
    assert ((judge()[1] - baseline).abs() > 1e-7).tolist() == [True, False, True, False, False]
    value, baseline = judge()
    critic.change_unit(torch.tensor(8.0))
    torch.testing.assert_close([8 * each for each in judge()], [value, baseline])


@pytest.mark.parametrize("side", ["evader", "pursuer"])
@pytest.mark.parametrize("turn", [[[0, -1], [1, 0]], [[-1, 0], [0, 1]]], ids=["quarter", "mirror"])
def test_the_chase_actor_turns_and_mirrors_with_the_arena(build, side, turn):
    actor, _, rows = build("tag", "attention", side)
    turn = torch.tensor(turn, dtype=torch.float32)
    rows.entities[..., 3:5] += 0.2 * torch.randn_like(rows.entities[..., 3:5])

    def turned(values):
        values = values.clone()
        values[..., :2], values[..., 3:5] = values[..., :2] @ turn.T, values[..., 3:5] @ turn.T
        heading = torch.stack([values[..., 5].cos(), values[..., 5].sin()], dim=-1) @ turn.T
        values[..., 5] = heading[..., 1].atan2(heading[..., 0])
        return values

    action = actor(turned(rows.self_state), turned(rows.entities), rows.mask)[0]
    torch.testing.assert_close(action, actor(*rows)[0] @ turn.T, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "ahead", [{"role": 1, "z": 1, "body": 3}, {"role": 2, "body": 0}], ids=["teammate", "pillar"]
)
def test_uav_limits_closing_speed_to_obstacle(build, ahead):
    actor = build("tag", "attention", "pursuer")[0]

    def compute_eastward_command(gap, speed):
        rows = (
            {"role": 1, "z": 1, "body": 3, "vx": speed},
            {"x": 2.0, "body": 2},
            ahead | {"x": 0.1 + gap},
        )
        inputs = actor.observe(*table(actor.columns, *rows))
        return actor.command(torch.tensor([[1.0, 0.0]]), *inputs)[0, 0].item()

    # The limit is 3.5/s * (gap - 0.06 m - 0.3 s * speed), clipped to [-1, 1].
    expected = {(1.0, 0.5): 1, (0.1, 0.5): -0.385, (0.1, 0): 0.14, (0.06, 0): 0, (-0.05, 0): -0.385}
    actual = {case: compute_eastward_command(*case) for case in expected}
    assert actual == pytest.approx(expected, abs=5e-3)
