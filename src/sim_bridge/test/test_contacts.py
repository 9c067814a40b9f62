"""Robots collide only where they really would."""

import numpy as np
import pytest

from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.scenario import parse_scenario
from sim_bridge.world import BulletPhysics

STILL, AHEAD, BACK = (0, 0, 0), (0.5, 0, 0), (-0.5, 0, 0)
either_backend = pytest.mark.parametrize("backend", [FastPhysics, BulletPhysics])


@either_backend
@pytest.mark.parametrize("below", [{"body": "rover"}, {"body": "uav", "altitude": 0.6}])
def test_a_uav_passes_over_a_lower_robot(stage, backend, below):
    scene = stage({"body": "uav", "at": (-0.5, 0)}, below, backend=backend)
    path = scene.hold(2.5, AHEAD, STILL)
    assert path[-1, 0, 0] > 0.5
    assert np.abs(path[:, 1, :2]).max() < 1e-3
    assert scene.score("collisions") == 0


@either_backend
@pytest.mark.parametrize(
    "bodies", [("uav", "uav"), ("rover", "rover"), ("puck", "puck"), ("puck", "rover")]
)
def test_robots_at_one_level_stop_each_other_and_it_counts(stage, backend, bodies):
    first, second = {"body": bodies[0], "at": (-0.4, 0)}, {"body": bodies[1], "at": (0.4, 0)}
    scene = stage(first, second, backend=backend)
    scene.hold(0.4, AHEAD, BACK)
    assert scene.score("collisions") == 0
    path = scene.hold(0.8, AHEAD, BACK)
    assert 1 <= scene.score("collisions") <= 8  # once a pair and tick
    assert (path[:, 1, 0] - path[:, 0, 0]).min() > 0.2  # pucks give a little


@either_backend
@pytest.mark.parametrize("body", ["uav", "rover", "puck"])
def test_passing_a_centimetre_apart_is_no_collision(stage, backend, body):
    scene = stage({"body": body, "at": (-0.4, 0.31)}, {"body": body}, backend=backend)
    assert scene.hold(2, AHEAD, STILL)[-1, 0, 0] > 0.3
    assert scene.score("collisions") == 0


def test_pucks_that_push_each_other_settle_where_the_spring_holds_them(stage):
    scene = stage({"body": "puck", "drag": 5.0}, {"body": "puck", "drag": 5.0, "at": (0.3, 0)})
    ends = scene.hold(4, AHEAD, BACK)[-1, :, 0]
    force = 1.0 * 5.0 * 0.5  # mass x drag x command
    assert ends[1] - ends[0] == pytest.approx(0.3 - force / 100, abs=1e-3)


def test_a_fallen_uav_is_one_crash_and_leaves_its_team(stage):
    scene = stage({"body": "uav"}, {"body": "uav", "at": (1, 0)})
    scene.group(0).max_thrust[:] = 0
    path = scene.hold(2, STILL, STILL)
    assert scene.score("crashes") == 1
    assert scene.robots.present.tolist() == [[False, True]]
    assert path[-1, :, 2] == pytest.approx([0.03, 1], abs=0.01)
    to_survivor = np.linalg.norm(scene.episodes.state.objects.position[0] - (1, 0), axis=1)
    outcome = scene.episodes.step_twist(np.zeros((1, 2, 3))).outcome
    assert outcome.averaged["landmark_distance"] == pytest.approx(to_survivor.mean(), abs=1e-3)


def create_env(task, team, **keys):
    scenario = {"format": 1, "task": task, "teams": [{"name": "robot", **team}], **keys}
    scenario = parse_scenario(scenario, "test")
    return BatchedEnv(scenario, BulletPhysics(scenario), Draws(0, np.arange(3)))


@pytest.mark.slow
def test_uav_that_pushes_on_a_wall_stays_upright():
    team = {"body": "uav", "role": "medicine", "count": 1}
    env = create_env("rescue", team, arena=2.5, episode_seconds=8)
    scores = env.run(lambda _: np.array([[[1, 0]], [[0.9, 0.4]], [[0.7, 0.7]]]))
    assert scores["collisions"].all() and not scores["crashes"].any()
    np.testing.assert_allclose(env.state.robots.z, 1, atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("safety", [False, True])
def test_safety_filter_uses_the_acceleration_of_the_drive(safety):
    team = {"body": "rover", "role": "agent", "count": 3, "drive": {"acceleration": 0.5}}
    env = create_env("spread", team, arena=2.5, episode_seconds=8, safety=safety)
    scores = env.run(lambda _: -1e3 * env.state.robots.position)
    assert scores["collisions"].any() != safety
