"""Random draws, placement, and the initial states sampled from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.stats import kstest

from marl_core.control.policy_options import RANDOM
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.controllers import create_team_controller
from marl_core.errors import InputError
from marl_core.initial_state import sample_initial_state
from marl_core.placement import scatter

seeds = st.integers(0, 2**63 - 1)


@given(seeds, st.lists(st.integers(0, 10**9), min_size=1, max_size=6))
def test_draws_are_independent_of_batching(seed, episodes):
    batched = Draws(seed, np.array(episodes)).uniform("x", 5)
    for values, episode in zip(batched, episodes, strict=True):
        np.testing.assert_array_equal(Draws(seed, np.array([episode])).uniform("x", 5)[0], values)


def test_seeds_episodes_streams_purposes_and_keys_give_distinct_values():
    values = [
        Draws(seed, np.arange(4), stream).uniform(purpose, 4, key=key)
        for seed in range(4)
        for stream in ("evaluation", "training")
        for purpose in ("yaw", "robots")
        for key in range(4)
    ]
    assert len(np.unique(values)) == np.size(values)


def test_draws_are_uniform_and_uncorrelated():
    values = Draws(0, np.arange(5000)).uniform("x", 2, -2, 3)
    assert kstest(values.ravel(), "uniform", (-2, 5)).pvalue > 0.01
    assert abs(np.corrcoef(*values.T)[0, 1]) < 0.05
    assert abs(np.corrcoef(values[:-1, 0], values[1:, 0])[0, 1]) < 0.05


@given(seeds, st.integers(2, 12))
def test_initial_state_is_at_rest_inside_the_arena_without_overlap(spread, seed, count):
    scenario = spread.with_robots(count).changed(arena=0.31 * count**0.5)  # near maximum density
    state = sample_initial_state(scenario, Draws(seed, np.arange(2)))
    assert not state.robots.velocity.any()
    for group, spacing in ((state.robots, 0.3), (state.objects, 0.4)):
        assert np.abs(group.position).max() <= scenario.arena
        assert min(pdist(world).min() for world in group.position) >= spacing


def test_initial_positions_and_headings_are_uniform(spread):
    robots = sample_initial_state(spread, Draws(0, np.arange(2000))).robots
    assert kstest(robots.position.ravel(), "uniform", (-2, 4)).pvalue > 0.01
    assert kstest(robots.yaw.ravel(), "uniform", (-np.pi, 2 * np.pi)).pvalue > 0.01
    assert (robots.z == [1, 1, 0, 0]).all()


def test_count_range_is_sampled_per_episode_with_matching_landmarks_and_arena(spread):
    teams = [{"name": "uav", "body": "uav", "role": "agent", "count": [1, 3]}]
    state = sample_initial_state(spread.changed(teams=teams), Draws(0, np.arange(900)))
    counts = state.robots.present.sum(axis=1)
    assert np.bincount(counts) == pytest.approx([0, 300, 300, 300], rel=0.15)
    np.testing.assert_array_equal(state.objects.present.sum(axis=1), counts)
    np.testing.assert_allclose((2 * state.arena) ** 2, 4 * counts)


def test_infeasible_placement_raises_instead_of_hanging():
    with pytest.raises(InputError, match="no room for crates"):
        scatter(Draws(0, np.arange(1)), "crates", np.ones(2), np.ones((1, 2), bool), np.r_[0.1])


def test_scores_are_independent_of_batching(spread):
    scenario = spread.changed(arena=0.7, episode_seconds=4)
    controller = create_team_controller(scenario, {"uav": RANDOM, "rover": RANDOM})

    def compute_scores(*episodes):
        draws = Draws(5, np.array(episodes))
        return BatchedEnv(scenario, FastPhysics(scenario), draws).run(controller)

    batched = compute_scores(*range(8))
    assert batched["collisions"].any()
    for episode in range(8):
        for name, value in compute_scores(episode).items():
            assert value[0] == pytest.approx(batched[name][episode], abs=1e-9)
