"""Robots run the kernels as plain Python, and the fast backend compiles them."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.dynamics.neighbours import compute_nearest_distance, find_candidate_pairs
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.controllers import create_random_controller
from marl_core.errors import InputError
from marl_core.initial_state import sample_initial_state
from marl_core.kernels import kernel
from marl_core.perception.observation import COLUMNS
from marl_core.scenario_file import load_scenario

SCENARIOS = Path(__file__).parents[3] / "scenarios"


@pytest.mark.parametrize("name", ["spread", "tag", "tag_paper", "rescue_paper"])
def test_plain_and_compiled_kernels_give_equal_results(name, monkeypatch):
    scenario = load_scenario(SCENARIOS / f"{name}.yaml", robots=20).changed(episode_seconds=3)

    def run_episodes():
        env = BatchedEnv(scenario, FastPhysics(scenario), Draws(1, np.arange(2)))
        scores = env.run(create_random_controller(np.ones(20, dtype=bool)))
        return scores | {"table": env.pipeline.entities.read(COLUMNS)[0]}

    compiled = run_episodes()
    monkeypatch.setattr(kernel, "__call__", lambda self, *arguments: self.plain(*arguments))
    for key, value in run_episodes().items():
        np.testing.assert_allclose(value, compiled[key], atol=1e-9)


@given(st.integers(1, 130), st.integers(0, 99), st.sampled_from([0.1, 3.0]))
def test_neighbour_searches_match_brute_force(count, seed, scale):
    scenario = load_scenario(SCENARIOS / "spread.yaml", robots=count)
    state = sample_initial_state(scenario, Draws(seed, np.arange(2)))
    robots = state.robots
    robots.position *= scale
    robots.present &= np.random.default_rng(seed).random((2, count)) < 0.8
    points, queries = (group.position @ [1, 1j] for group in (robots, state.objects))

    max_distance = 2 * (0.15 + 1.5 * robots.speed.max() * 0.1)
    near = np.abs(points[..., None] - points[:, None]) <= max_distance
    near &= robots.present[..., None] & robots.present[:, None]
    near &= robots.z[..., None] == robots.z[:, None]
    pairs = find_candidate_pairs(robots, 0.1, 0.0, np.full(count, 0.1))
    assert sorted(zip(*pairs, strict=True)) == sorted(map(tuple, np.argwhere(np.triu(near, 1))))

    distances = np.abs(queries[..., None] - np.where(robots.present, points, np.inf)[:, None])
    np.testing.assert_allclose(
        compute_nearest_distance(queries, points, robots.present), distances.min(axis=2)
    )


def test_state_assignment_writes_in_place_and_rejects_shape_changes():
    scenario, draws = load_scenario(SCENARIOS / "spread.yaml"), Draws(0, np.arange(2))
    state = sample_initial_state(scenario, draws)
    state.robots.position = np.tile([[-1, 0], [0, 0], [1, 0], [0, 1]], (2, 1, 1))[:, ::-1]
    env = BatchedEnv(scenario, FastPhysics(scenario), draws, state)
    for _ in range(10):
        env.step(np.tile([0.0, 1.0], (2, 4, 1)))
    assert (state.robots.position[:, :2, 1] > [1.5, 0.5]).all()
    with pytest.raises(InputError, match=r"objects\.position has the shape \(2, 4, 2\)"):
        state.objects.position = np.ones((2, 300, 2))
    with pytest.raises(InputError, match="cannot be replaced"):
        state.objects = state.objects.select(np.arange(4) < 2)
