"""MA-POCA's targets, critic and gradients."""

import numpy as np
import pytest
import torch

from marl_core.draws import Draws
from marl_core.initial_state import sample_initial_state
from trainer.domain_randomization import TrainingEnv, apply_training_overrides
from trainer.examples import example_rows
from trainer.networks.critic import AttentionCritic
from trainer.poca.returns import lambda_returns
from trainer.poca.summarised import SummarisedPoca
from trainer.run import Run


def returns(*lifetimes, trace_decay=0.25):
    """[robot, tick] in one world with γ = 0.5, where each robot is in its first few of 4 states."""
    reward = torch.tensor([[1.0], [2.0], [4.0]])
    value = torch.tensor([[99.0], [8.0], [16.0], [32.0]])
    present = torch.arange(4)[:, None, None] < torch.tensor(lifetimes)
    return lambda_returns(reward, value, present, 0.5, trace_decay)[:, 0].T.tolist()


def test_a_time_limit_bootstraps():
    # 4 + 32/2 = 20;  2 + (0.75*16 + 0.25*20)/2 = 10.5;  1 + (0.75*8 + 0.25*10.5)/2 = 5.3125
    assert returns(4, 4) == [[5.3125, 10.5, 20]] * 2


def test_a_real_end_does_not_bootstrap():
    # 4;  2 + (0.75*16 + 0.25*4)/2 = 8.5;  1 + (0.75*8 + 0.25*8.5)/2 = 5.0625
    assert returns(3, 3) == [[5.0625, 8.5, 4]] * 2


def test_a_robot_that_leaves_gets_the_value_of_the_team_that_goes_on():
    stays, leaves = returns(4, 2)
    # 2 + 16/2 = 10;  1 + (0.75*8 + 0.25*10)/2 = 5.25
    assert leaves[:2] == [5.25, 10]
    assert stays == returns(4, 4)[0]


def test_the_ends_of_the_trace_are_one_step_and_monte_carlo_returns():
    assert returns(4, trace_decay=0) == [[1 + 8 / 2, 2 + 16 / 2, 4 + 32 / 2]]
    assert returns(4, trace_decay=1)[0][0] == 1 + 2 / 2 + 4 / 4 + 32 / 8


@pytest.fixture
def critic():
    torch.manual_seed(0)
    return AttentionCritic(features=5)


def judge(critic, features, noise, present):
    value, encoding = critic(features, present)
    return value, critic.baselines(value, encoding, noise, present)


@pytest.mark.parametrize("robot", range(3))
def test_a_baseline_knows_every_action_but_its_own(critic, robot):
    features, noise, present = torch.randn(1, 3, 5), torch.randn(1, 3, 2), torch.ones(1, 3).bool()
    before = judge(critic, features, noise, present)[1]
    noise[0, robot] += 2
    moved = (judge(critic, features, noise, present)[1] - before).abs()[0] > 1e-6
    assert moved.tolist() == [other != robot for other in range(3)]


def test_the_critic_ignores_order_and_absent_robots(critic):
    features, noise = torch.randn(2, 4, 5), torch.randn(2, 4, 2)
    team = [3, 0, 2]
    value, baselines = judge(critic, features[:, team], noise[:, team], torch.ones(2, 3).bool())
    features[:, 1] = torch.nan
    padded = judge(critic, features, noise, torch.tensor([[True, False, True, True]] * 2))
    torch.testing.assert_close((padded[0], padded[1][:, team]), (value, baselines))


def assert_finite_gradients(network, *outputs):
    sum(output.sum() for output in outputs).backward()
    for tensor in (*outputs, *(parameter.grad for parameter in network.parameters())):
        assert tensor.isfinite().all()


def test_the_critic_has_finite_gradients_for_an_empty_team(critic):
    features, present = torch.full((2, 3, 5), torch.nan), torch.zeros(2, 3).bool()
    assert_finite_gradients(critic, *judge(critic, features, torch.randn(2, 3, 2), present))


@pytest.mark.parametrize("case", ["all masked", "no rows", "all in one place"])
def test_the_actor_has_finite_gradients(tiny, case):
    actor = SummarisedPoca(tiny, seed=0).actor
    own, entities, mask = map(torch.from_numpy, example_rows(tiny, actor.columns))
    if case == "all masked":
        entities, mask = torch.full_like(entities, torch.nan), torch.zeros_like(mask)
    elif case == "no rows":
        entities, mask = entities[:, :0], mask[:, :0]
    else:
        own[..., :3] = entities[..., :3] = 0
    assert_finite_gradients(actor, *actor(own, entities, mask))


def test_an_update_stays_finite_when_whole_teams_leave(shipped):
    practice = apply_training_overrides(shipped("spread", worlds=4, leave_probability=1.0))
    learner = SummarisedPoca(practice, seed=0)
    rollout = learner.collect(TrainingEnv(practice, 0, 0), progress=0)
    assert rollout.present[0].any() and not rollout.present[-1].any()
    assert np.isfinite(list(learner.update(rollout, progress=0).values())).all()
    assert all(parameter.isfinite().all() for parameter in learner.actor.parameters())


def test_training_draws_team_sizes_mixes_and_speeds(shipped):
    practice = apply_training_overrides(
        shipped("spread", worlds=256, robots=[2, 8], speed_factor=[1, 2])
    )
    robots = TrainingEnv(practice, 0, 0).state.robots
    assert set(robots.present.sum(axis=1)) == set(range(2, 9))
    uavs, rovers = robots.present.reshape(-1, 2, 4).sum(axis=2).T
    assert (uavs == 0).any() and (rovers == 0).any()
    factor = robots.speed / [robot.team.speed for robot in practice.robots]
    assert (factor.min(), factor.max()) == pytest.approx((1, 2), abs=0.02)


def test_no_batch_repeats_another_or_an_evaluation_episode(shipped):
    practice = apply_training_overrides(shipped("mpe_spread", worlds=16))
    starts = [TrainingEnv(practice, 0, batch).state for batch in (0, 1)]
    starts.append(sample_initial_state(practice, Draws(0, np.arange(32))))
    places = np.concatenate([start.robots.position for start in starts])
    assert len(np.unique(places)) == places.size


def test_two_threads_make_the_update_that_one_would(shipped):
    scenario, weights = shipped("spread_paper", episode_seconds=1, epochs=1, minibatch=4096), []
    for halved in (True, False):
        learner = Run.start(scenario, seed=0).learner
        assert learner.halved
        learner.halved = halved
        episodes = TrainingEnv(apply_training_overrides(scenario), 0, 0)
        losses = learner.update(learner.collect(episodes, 0), 0)
        gradients = [p.grad for net in learner.networks().values() for p in net.parameters()]
        weights.append((losses, gradients))
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-6)
