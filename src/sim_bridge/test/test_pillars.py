"""Pillars, in both kinds of physics."""

import numpy as np
import pytest

from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.initial_state import sample_initial_state
from marl_core.scenario import parse_scenario
from sim_bridge.world import BulletPhysics


def drive_at_a_pillar(physics, body, ticks, aside=0.0):
    """The robot's path, [tick, 2], from 1 m west of a pillar that it touches at 0.55 m."""
    team = {"name": "robot", "body": body, "role": "evader", "count": 1, "speed": 0.5}
    keys = {"format": 1, "task": "tag", "arena": 3, "teams": [team], "settings": {"obstacles": 1}}
    scenario, draws = parse_scenario(keys, "test"), Draws(0, np.arange(1))
    start = sample_initial_state(scenario, draws)
    start.robots.position[0], start.robots.yaw[0], start.objects.position[0] = (-1, aside), 0, 0
    episodes, path = BatchedEnv(scenario, physics(scenario), draws, start), []
    for _ in range(ticks):
        episodes.step(np.array([[[1.0, 0.0]]]))
        path.append(start.robots.position[0, 0].copy())
    return np.array(path), episodes.compute_scores()["collisions"][0]


@pytest.mark.parametrize("physics", [BulletPhysics, FastPhysics])
@pytest.mark.parametrize("body", ["rover", "uav"])
def test_a_pillar_stops_a_hull_at_any_height(physics, body):
    path, collisions = drive_at_a_pillar(physics, body, 16)
    assert path[:, 0].max() == pytest.approx(-0.55, abs=0.01) and collisions > 0
    path, collisions = drive_at_a_pillar(physics, body, 30, aside=0.57)
    assert path[-1, 0] > 0.2 and collisions == 0


def test_a_puck_springs_off_a_pillar_alike_in_both():
    rigid, reduced = (
        drive_at_a_pillar(p, "puck", 30, 0.1)[0] for p in (BulletPhysics, FastPhysics)
    )
    assert 0.48 < np.hypot(*rigid.T).min() < 0.54
    np.testing.assert_allclose(reduced, rigid, atol=0.03)
