"""IAAC's parts, against values worked out by hand."""

import math
from pathlib import Path

import pytest
import torch

from marl_core.errors import InputError
from marl_core.scenario_file import load_scenario
from trainer.domain_randomization import TrainingEnv
from trainer.iaac import replay
from trainer.iaac.behaviour import ActionSample
from trainer.iaac.continuous import Continuous
from trainer.iaac.critic import HEADS, WIDTH, TeammateCritic
from trainer.iaac.discrete import one_hot
from trainer.iaac.learner import Iaac
from trainer.iaac.replay import Experience, Replay


def learner_for(name="rescue_paper", **iaac):
    scenario = load_scenario(Path(__file__).parents[3] / f"scenarios/{name}.yaml")
    training = scenario.training.model_dump() | {"worlds": 8, "robots": None}
    training["iaac"] |= {"minibatch": 32, "replay_steps": 2000, "precision": "float32"} | iaac
    return Iaac(scenario.changed(training=training, episode_seconds=1.0), seed=0)


def played(learner, batch=0):
    return learner.collect(TrainingEnv(learner.scenario, 0, batch), 0.0)


def minibatch(learner):
    learner.replay.add(played(learner))
    return learner.replay.sample(32, learner.generator)


def constant(layer, values):
    with torch.no_grad():
        layer.weight.zero_()
        layer.bias.copy_(torch.tensor(values)[:, None])


def attended(present, uniform=False, embedded=None):
    torch.manual_seed(0)
    critic = TeammateCritic(len(present), 6, 5, uniform=uniform)
    own, drawn = 5 * torch.rand(2, len(present), WIDTH, 1)
    embedded = drawn if embedded is None else embedded(drawn.clone())
    return critic, own, embedded, critic.attend(own, embedded, torch.tensor(present)[:, None])


@pytest.mark.parametrize("robots", [2, 4, 7])
def test_uniform_weights_are_one_over_the_number_of_teammates(robots):
    weights = attended([True] * robots, uniform=True)[-1].weights
    expected = (1 - torch.eye(robots)) / (robots - 1)
    assert torch.allclose(weights, expected[:, :, None, None].expand(-1, -1, HEADS, 1))


def test_attention_follows_the_equations():
    critic, own, embedded, found = attended([True] * 4)
    for i, head in ((0, 0), (2, 3)):
        part, others = slice(32 * head, 32 * head + 32), [j for j in range(4) if j != i]
        query = critic.query.weight[0, part] @ own[i, :, 0]
        keys = embedded[others, :, 0] @ critic.key.weight[0, part].T
        weights = (keys @ query / math.sqrt(32)).softmax(dim=0)
        layer = critic.value[0]
        values = (embedded[others, :, 0] @ layer.weight[0, part].T + layer.bias[0, part, 0]).relu()
        assert torch.allclose(found.weights[i, others, head, 0], weights, atol=1e-4)
        assert torch.allclose(found.context[1][i, part, 0], weights @ values, atol=1e-3)
    context = torch.cat(found.context, dim=1)
    assert torch.allclose(
        critic.each_value(found.context), critic.out(critic.hidden(context).relu()), atol=1e-5
    )


@pytest.mark.parametrize("uniform", [False, True])
def test_a_robot_attends_neither_to_itself_nor_to_the_absent(uniform):
    def spoil(embedded):
        embedded[[0, 2]] *= 9
        return embedded

    present = [True, True, False, True]
    before, after = (attended(present, uniform, change)[-1] for change in (None, spoil))
    assert torch.equal(before.context[1][0], after.context[1][0])
    assert not torch.equal(before.context[1][1], after.context[1][1])
    assert torch.allclose(before.weights.sum(dim=1), torch.ones(()))


@pytest.mark.parametrize("uniform", [False, True])
def test_a_robot_that_is_alone_hears_nothing(uniform):
    found = attended([True, False], uniform)[-1]
    assert not found.weights[0].any() and not found.context[1][0].any()


def test_the_target_bootstraps_and_leaves_entropy_undiscounted():
    learner = learner_for(discount=0.9, temperature=0.5)
    then = learner.moment(minibatch(learner).then)
    constant(learner.target_critic.out, [1.0, 2.0, 3.0, 4.0, 5.0])
    action = one_hot(torch.tensor([0, 1, 2, 4]).expand(32, -1).T)
    choice = ActionSample(action, torch.full((4, 32), -2.0), action)
    expected = torch.tensor([-1 + 0.9 + 1, -1 + 1.8 + 1, -1 + 2.7 + 1, -1 + 4.5 + 1])
    assert torch.allclose(learner.targets(-torch.ones(4, 32), then, choice), expected[:, None])


def test_the_actors_gradient_uses_the_counterfactual_baseline():
    learner = learner_for()
    now = learner.moment(minibatch(learner).now)
    constant(learner.critic.out, [1.0, 2.0, 3.0, 4.0, 5.0])
    logits = torch.zeros(4, 5, 32, requires_grad=True)
    action = one_hot(torch.full((4, 32), 4))
    choice = ActionSample(action, logits.log_softmax(dim=1)[:, 4], logits)
    context = learner.attend(learner.critic, now, action).context
    learner.behaviour.loss(now, choice, learner.critic, context, temperature=0.1).backward()
    cost = 0.1 * math.log(0.2) - (5 - 3)
    expected = cost * torch.tensor([-0.2, -0.2, -0.2, -0.2, 0.8])
    assert torch.allclose(logits.grad.sum(dim=2), expected, atol=1e-5)


def test_each_actors_gradient_is_clipped_alone():
    behaviour = learner_for().behaviour
    for parameter in behaviour.parameters():
        parameter.grad = torch.zeros_like(parameter)
    gradient = behaviour.actor.choice.bias.grad
    gradient[:, 0, 0] = torch.tensor([0.1, 5.0, 0.4, -50.0])
    behaviour.clip_gradients()
    assert gradient[:, 0, 0].tolist() == pytest.approx([0.1, 0.5, 0.4, -0.5])


def test_moves_are_drawn_with_the_policys_probabilities():
    learner = learner_for()
    policy = [0.1, 0.0001, 0.5, 0.2999, 0.1]
    constant(learner.actor.choice, [math.log(p) for p in policy])
    moves = learner.behaviour.explore({"features": torch.zeros(5000, 4, 20)}, learner.generator)
    assert (moves.flatten().bincount() / 20000).tolist() == pytest.approx(policy, abs=0.015)


def numbered(batch):
    """3 ticks of 2 worlds of 2 robots. Robot 1's rewards are ten times robot 0's."""
    code = 100.0 * batch + torch.arange(4)[:, None, None] + 10 * torch.arange(2)[:, None]
    code = code.expand(-1, -1, 2)
    seen = {"features": code, "present": torch.ones(4, 2, 2, dtype=torch.bool)}
    return Experience(seen, code[:-1], code[:-1] * torch.tensor([1, 10]), {})


def test_the_buffer_pairs_each_step_with_the_next_and_forgets_the_oldest():
    buffer = Replay(capacity=2, pooled=False)
    for batch in range(3):
        buffer.add(numbered(batch))
    now, action, reward, then = buffer.sample(500, torch.Generator().manual_seed(0))
    kept = torch.tensor([100.0, 101, 102, 110, 111, 112, 200, 201, 202, 210, 211, 212])
    assert torch.equal(action.unique(), kept)
    assert torch.equal(now["features"], action) and torch.equal(then["features"], action + 1)
    assert torch.allclose(reward, (action - 156) / kept.std(correction=0), atol=1e-5)


def test_a_buffer_that_would_not_fit_is_refused(monkeypatch):
    monkeypatch.setattr(replay, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="replay_steps"):
        Replay(capacity=2, pooled=False).add(numbered(0))


def test_updates_keep_their_ratio_to_steps_and_move_the_targets():
    learner = learner_for(steps_per_update=500, target_rate=0.25)  # a batch has 320 steps
    first = learner.critic.out.bias.detach().clone()
    assert learner.update(played(learner, 0), 0.0) == {}
    losses = learner.update(played(learner, 1), 0.0)
    assert learner.unspent_steps == 140
    assert losses["entropy/food1/3"] == pytest.approx(math.log(3), abs=0.01)
    moved = 0.75 * first + 0.25 * learner.critic.out.bias
    assert not torch.equal(moved, first) and torch.allclose(learner.target_critic.out.bias, moved)


@pytest.mark.parametrize("arch", ["separate", "attention"])
def test_actors_follow_sign_of_reward(arch, monkeypatch):
    """Both learners get the same seed and episodes, so only the reward can separate them."""
    monkeypatch.setattr(Continuous, "warm_up", 20)
    monkeypatch.setattr(Continuous, "pace", 1.0)

    def train_with_speed_reward(sign):
        learner = learner_for(arch=arch, discount=0.0, steps_per_update=32, learning_rate=0.003)
        for batch in range(7):
            experience = played(learner, batch)
            squared_speed = learner.behaviour.command(experience.action).square().sum(dim=-1)
            experience.reward = sign * squared_speed
            learner.update(experience, 0.0)
        return squared_speed.mean()

    assert train_with_speed_reward(-1) < 0.5 * train_with_speed_reward(1)
