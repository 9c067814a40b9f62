"""Spread's rewards and metrics, against values worked out by hand."""

import math

import numpy as np
import pytest

from marl_core.control.policy_options import RANDOM, SCRIPTED
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.controllers import create_team_controller
from marl_core.env.statistics import summarise_scores

STILL = np.zeros((1, 3, 2))


def first(scores):
    return {name: values[0] for name, values in scores.items()}


def test_rewards_and_metrics_of_robots_that_stand_still(mpe_spread, arranged):
    robots = [(0, 0), (0.9, 0), (1.5, 1.5)]  # the last is outside, and nearest to nothing
    landmarks = [(0, 0.1), (0.9, 0.2), (-0.3, -0.4)]  # 0.1, 0.2 and 0.5 m away
    episodes = arranged(mpe_spread, robots, landmarks)
    outcome = episodes.step(STILL).outcome
    assert outcome.team[0] == pytest.approx([-0.4])
    assert not outcome.own.any()
    assert first(episodes.run(lambda _: STILL)) == pytest.approx(
        {
            "return": -0.4 * 25,
            "landmark_distance": 0.8 / 3,
            "coverage": 1 / 3,
            "collisions": 0,
            "out_of_bounds": 1 / 3,
        }
    )


def test_distance_is_a_time_average_and_coverage_is_taken_at_the_end(mpe_spread, arranged):
    places = np.array([(-0.9, 0), (0, 0), (0.9, 0)])
    episodes = arranged(mpe_spread, places + np.array([0, 0.6]), places)
    episodes.step(STILL)
    episodes.state.robots.position[0] = places
    episodes.step(STILL)
    scores = first(episodes.compute_scores())
    assert (scores["landmark_distance"], scores["coverage"]) == pytest.approx((0.3, 1))


def test_a_robot_pays_for_each_other_that_it_touches(mpe_spread, arranged):
    chain = [(-0.25, 0), (0, 0), (0.25, 0)]
    episodes = arranged(mpe_spread, chain, chain)
    assert episodes.step(STILL).outcome.own.tolist() == [[-0.5, -1, -0.5]]
    scores = first(episodes.compute_scores())
    assert (scores["collisions"], scores["return"]) == pytest.approx((2, -2 / 3))


@pytest.mark.parametrize("body", ["uav", "rover", "puck"])
def test_a_robot_is_not_in_collision_with_itself(spread, arranged, body):
    scenario = spread.changed(teams=[{"name": body, "body": body, "role": "agent", "count": 1}])
    episodes = arranged(scenario, [(0, 0)], [(0, 0)])
    assert not episodes.step(np.ones((1, 1, 2))).outcome.own.any()
    assert episodes.compute_scores()["collisions"] == 0


def test_a_robot_that_has_left_neither_covers_nor_collides(mpe_spread, arranged):
    places = [(0, 0), (0.2, 0), (0.9, 0)]
    episodes = arranged(mpe_spread, places, places)
    episodes.state.robots.present[0, 1] = False
    outcome = episodes.step(STILL).outcome
    assert outcome.team[0] == pytest.approx([-0.1]) and not outcome.own.any()
    assert outcome.final["coverage"] == pytest.approx([2 / 3])


def test_losing_every_robot_is_finite_and_worse_than_any_place(mpe_spread, arranged):
    episodes = arranged(mpe_spread, np.eye(3, 2), np.eye(3, 2))
    episodes.state.robots.present[:] = False
    assert episodes.step(STILL).outcome.team[0] == pytest.approx([-0.5 * 3 * math.sqrt(8)])


def test_a_summary_pools_batches_with_students_interval():
    summary = summarise_scores([{"return": [1.0, 2.0]}, {"return": [6.0]}])
    assert summary["return"] == pytest.approx({"mean": 3, "ci95": 4.302653 * math.sqrt(7 / 3)})
    assert summarise_scores([{"return": [1.0]}]) == {"return": {"mean": 1, "ci95": None}}


def test_summary_averages_only_defined_episodes():
    summary = summarise_scores([{"some": [1.0, math.nan, 2.0, 6.0], "none": [math.nan] * 4}])
    expected = {"mean": 3, "ci95": 4.302653 * math.sqrt(7 / 3), "episodes": 3}
    assert summary["some"] == pytest.approx(expected)
    assert summary["none"] == {"mean": None, "ci95": None, "episodes": 0}


def mean_scores(scenario, source, episodes):
    controller = create_team_controller(scenario, {team.name: source for team in scenario.teams})
    batch = BatchedEnv(scenario, FastPhysics(scenario), Draws(0, np.arange(episodes)))
    return {name: values.mean() for name, values in batch.run(controller).items()}


@pytest.mark.parametrize("robots", [2, 4, 8])
def test_the_scripted_team_covers_the_landmarks_without_collisions(spread, robots):
    scores = mean_scores(spread.with_robots(robots), SCRIPTED, 20)
    assert scores["coverage"] >= 0.99
    assert scores["collisions"] == 0


def test_random_and_scripted_teams_bracket_mpe_spread(mpe_spread):
    assert mean_scores(mpe_spread, RANDOM, 500)["return"] < -20
    assert mean_scores(mpe_spread, SCRIPTED, 500)["return"] > -5.7


def test_each_team_is_driven_by_its_own_source(spread):
    episodes = BatchedEnv(spread, FastPhysics(spread), Draws(0, np.arange(2)))
    scripted, random, mixed = (
        create_team_controller(spread, {"uav": uav, "rover": rover})(episodes)
        for uav, rover in [(SCRIPTED, SCRIPTED), (RANDOM, RANDOM), (SCRIPTED, RANDOM)]
    )
    assert (scripted != random).all()
    np.testing.assert_array_equal(mixed, np.hstack([scripted[:, :2], random[:, 2:]]))
