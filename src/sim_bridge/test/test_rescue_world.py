from pathlib import Path

import numpy as np
import pytest

from marl_core.config.faults import parse_fault
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.initial_state import sample_initial_state
from marl_core.scenario_file import load_scenario
from sim_bridge.world import BulletPhysics

SCENARIOS = Path(__file__).parents[3] / "scenarios"
BOTH = pytest.mark.parametrize("physics", [BulletPhysics, FastPhysics])


def begin(name, physics, places, *faults):
    scenario = load_scenario(SCENARIOS / f"{name}.yaml")
    scenario = scenario.with_faults([parse_fault(fault) for fault in faults])
    draws = Draws(0, np.arange(1))
    start = sample_initial_state(scenario, draws)
    start.robots.position[0], start.robots.yaw[0] = places, 0.0
    return BatchedEnv(scenario, physics(scenario), draws, start)


def drive_east(episodes, ticks, who=(1, 1, 1, 1)):
    for _ in range(ticks):
        episodes.step(np.outer(who, [1.0, 0.0])[None])
    return episodes.state.robots


@BOTH
def test_a_wall_stops_rovers_and_uavs_and_counts_as_a_collision(physics):
    episodes = begin("rescue", physics, [(2, -2), (2, -1), (2, 1), (2, 2)])
    robots = drive_east(episodes, 14)
    np.testing.assert_allclose(robots.position[0, 2:, 0], 2.85, atol=0.005)
    drive_east(episodes, 26)
    np.testing.assert_allclose(robots.position[0, :2, 0], 2.85, atol=0.002)
    scores = episodes.compute_scores()
    assert scores["collisions"] > 40 and not scores["out_of_bounds"]
    assert not scores.get("crashes")  # the fast backend has no such metric


@BOTH
@pytest.mark.parametrize(
    ("fault", "passes"), [("remove@0", True), ("remove@0-0.3", False), ("broken@0", False)]
)
def test_only_a_removed_robot_is_out_of_the_way(physics, fault, passes):
    episodes = begin("rescue", physics, [(0, 0), (-1, 0), (2, 1), (2, 2)], f"food0:{fault}")
    robots = drive_east(episodes, 35, who=(0, 1, 0, 0))
    assert (episodes.compute_scores()["collisions"] == 0) == passes
    assert (robots.position[0, 1, 0] > robots.position[0, 0, 0] + 0.5) == passes
    assert abs(robots.z[0, 0]) < 0.05  # it has not fallen through the ground


@BOTH
def test_the_papers_pucks_keep_to_their_speed_caps(physics):
    episodes = begin("rescue_paper", physics, [(-0.9, y) for y in (-0.6, -0.2, 0.2, 0.6)])
    robots = drive_east(episodes, 9)
    np.testing.assert_allclose(robots.velocity[0, :, 0], [1, 1, 1.5, 1.5], atol=0.01)
