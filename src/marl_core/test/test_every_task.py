"""What holds for every task: the shipped ones, and the example of a user's own."""

import numpy as np
import pytest

from marl_core.config.faults import parse_fault
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.controllers import (
    combine_sides,
    create_random_controller,
    create_scripted_controller,
)
from marl_core.scenario_file import load_scenario
from marl_core.tasks import TASKS

pytestmark = pytest.mark.slow

FILES = [*(f"scenarios/{name}" for name in TASKS), "examples/formation/formation"]


@pytest.fixture(params=FILES)
def scenario(request, repository):
    return load_scenario(repository / f"{request.param}.yaml").changed(episode_seconds=6)


def start(scenario, numbers, seed=0):
    return BatchedEnv(scenario, FastPhysics(scenario), Draws(seed, np.array(numbers)))


def assert_valid_scores(scenario, scores, world_count):
    for name, values in scores.items():
        assert values.shape == (world_count,) and not np.isinf(values).any()
        assert name in scenario.task_type.nullable_metrics or not np.isnan(values).any()


def at_random(scenario):
    return create_random_controller(np.ones(len(scenario.robots), dtype=bool))


def test_an_episode_is_the_same_alone_and_in_a_batch_and_differs_by_seed(scenario):
    together, alone, other = (
        start(scenario, *which).run(create_scripted_controller(scenario))
        for which in (([0, 1, 2],), ([2],), ([0, 1, 2], 1))
    )
    for name, values in together.items():
        np.testing.assert_allclose(alone[name], values[2:], atol=1e-9, err_msg=name)
    assert (together["return"] != other["return"]).any()


def test_robots_start_inside_the_arena_and_touch_nothing(scenario):
    episodes = start(scenario, range(64))
    state = episodes.state
    for group in (state.robots, state.objects):
        assert (np.abs(group.position).max(axis=2) <= state.arena[:, None])[group.present].all()
    assert set(state.objects.role) <= set(range(len(scenario.roles))) - set(state.robots.role)
    episodes.step(np.zeros_like(state.robots.position))
    assert not episodes.compute_scores()["collisions"].any()


def test_the_script_beats_random_actions_on_every_side(scenario):
    script, chance = create_scripted_controller(scenario), at_random(scenario)
    for side in scenario.sides:
        name = f"return_{side}" if len(scenario.sides) > 1 else "return"
        scripted, random = (
            start(scenario, range(32)).run(
                combine_sides(dict.fromkeys(scenario.sides, script) | {side: player})
            )
            for player in (script, chance)
        )
        assert scripted[name].mean() > random[name].mean()


@pytest.mark.parametrize("gone", [1, None], ids=["one", "all"])
def test_scores_stay_finite_when_robots_leave(scenario, gone):
    faults = [parse_fault(f"{robot.name}:remove") for robot in scenario.robots[:gone]]
    scores = start(scenario.with_faults(faults), range(4)).run(create_scripted_controller(scenario))
    assert_valid_scores(scenario, scores, 4)


@pytest.mark.parametrize("robots", [4, 20])
def test_other_team_sizes_have_the_same_metrics(scenario, robots):
    resized = scenario.with_robots(robots)
    scores = start(resized, range(2)).run(at_random(resized))
    assert scores.keys() == start(scenario, range(2)).run(at_random(scenario)).keys()
    assert_valid_scores(scenario, scores, 2)
