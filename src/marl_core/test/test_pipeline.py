"""The agent pipeline, and the environment's episode ends."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_core.control.pipeline import AgentPipeline
from marl_core.control.policy_file import Policy
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.perception.observation import COLUMNS
from marl_core.perception.sensors import get_true_readings
from marl_core.scenario_file import load_scenario

LOSSY = {"safety": True, "link": {"loss": 0.3, "delay": 0.2}}


def create_env(scenario, world_count=3, seed=0):
    return BatchedEnv(scenario, FastPhysics(scenario), Draws(seed, np.arange(world_count)))


def sample_action(env):
    unit = env.draws.uniform("test", 2 * len(env.names), -1, 1, key=env.tick // 4)
    return unit.reshape(-1, len(env.names), 2)


def assert_same_observation(actual, expected):
    np.testing.assert_array_equal(actual.mask, expected.mask)
    np.testing.assert_array_equal(actual.entities[actual.mask], expected.entities[expected.mask])


@settings(max_examples=20)
@given(
    name=st.sampled_from(["spread", "rescue", "tag"]),
    seed=st.integers(0, 999),
    columns=st.lists(st.sampled_from(COLUMNS), min_size=1),
    link_range=st.sampled_from([None, 1.5]),
)
def test_training_and_nodes_get_equal_observations(repository, name, seed, columns, link_range):
    scenario = load_scenario(repository / f"scenarios/{name}.yaml")
    training, nodes = (
        create_env(scenario.changed(link={"range": link_range}), 3, seed) for _ in "ab"
    )
    for _ in range(6):
        actual, expected = training.observe(columns)[0], nodes.receive_odometry().observe(columns)
        present = training.state.robots.present
        assert_same_observation(actual, expected)
        np.testing.assert_array_equal(actual.self_state[present], expected.self_state[present])
        for env in (training, nodes):
            env.step(sample_action(env))
    assert not training.pipeline.has_readings


def test_observation_follows_a_radius_that_changes_mid_episode(spread):
    env = create_env(spread)
    env.observe(["radius"])
    env.state.objects.radius[:] = 0.75
    assert (env.observe(["radius"])[0].entities[..., -4:, 0] == 0.75).all()


def test_reset_clears_only_the_masked_worlds(spread):
    env = create_env(spread.changed(**LOSSY))
    for _ in range(10):
        env.step(sample_action(env))
    reset, unchanged = copy.deepcopy(env.pipeline), copy.deepcopy(env.pipeline)
    new = AgentPipeline(reset.config, reset.entities, env.names, len(env.names), env.draws)
    reset.reset(np.array([False, True, False]), env.draws)
    readings, action = get_true_readings(env.state.robots), sample_action(env)
    readings[..., 3:6] = 0
    readings[1, :, :2] *= -1  # a jump, unless the guard has been reset
    for tick in range(10, 15):
        twists = []
        for pipeline in (reset, new, unchanged):
            pipeline.receive(tick * 0.1, readings, env.state.robots.present)
            twists.append(pipeline.compute_twist(action))
        for worlds, index, pipeline in (([1], 1, new), ([0, 2], 2, unchanged)):
            np.testing.assert_array_equal(twists[0][worlds], twists[index][worlds])
            assert_same_observation(*(p.observe(COLUMNS).select(worlds) for p in (reset, pipeline)))
        assert tick > 10 or (twists[0][1] != twists[2][1]).any()


def test_running_the_policy_again_does_not_advance_the_pipeline(repository, spread):
    policy, positions = Policy.load(repository / "models/spread.onnx"), []
    for call_count in (1, 3):
        env = create_env(spread.changed(**LOSSY))
        for _ in range(8):
            actions = [env.receive_odometry().compute_action(policy) for _ in range(call_count)]
            env.step(actions[-1])
        positions.append(env.state.robots.position)
    np.testing.assert_array_equal(*positions)


@pytest.mark.parametrize("removed_by_fault", [False, True])
def test_step_reports_termination_and_truncation_for_each_world(spread, removed_by_fault):
    faults = [{"robot": "uav0", "kind": "remove", "start": 0}] * removed_by_fault
    env = create_env(spread.changed(episode_seconds=0.2, faults=faults), 2)
    env.state.robots.present[0] = False
    first, last = (env.step(sample_action(env)) for _ in range(2))
    assert first.terminated.tolist() == last.terminated.tolist() == [not removed_by_fault, False]
    assert first.truncated.tolist() == [False, False]
    assert last.truncated.tolist() == [removed_by_fault, True]
