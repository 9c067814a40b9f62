"""An episode owes nothing to those before it or beside it."""

import gc
from pathlib import Path

import numpy as np
import psutil
import pytest

from marl_core.control.policy_options import RANDOM
from marl_core.draws import Draws
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.controllers import create_team_controller
from marl_core.initial_state import sample_initial_state
from marl_core.scenario_file import load_scenario
from sim_bridge.engine import bullet
from sim_bridge.world import BulletPhysics

pytestmark = pytest.mark.slow

SPREAD = load_scenario(Path(__file__).parents[3] / "scenarios/spread.yaml")
PUCKS = {"name": "puck", "body": "puck", "role": "agent", "count": 2}
CROWDED = SPREAD.changed(
    teams=[*SPREAD.model_dump()["teams"], PUCKS],
    arena=0.6,
    episode_seconds=3,
    settings={"landmark_spacing": 0},
)


def run(physics, *numbers):
    controller = create_team_controller(CROWDED, {team.name: RANDOM for team in CROWDED.teams})
    scores = BatchedEnv(CROWDED, physics, Draws(0, np.array(numbers))).run(controller)
    return physics.motion[-1].copy(), scores["collisions"]


def test_an_episode_is_the_same_alone_after_others_and_beside_them():
    alone, touches = run(BulletPhysics(CROWDED), 3)
    used = BulletPhysics(CROWDED)
    _, earlier_touches = run(used, 0, 1)
    assert touches.all() and earlier_touches.all()  # there is contact state to leave behind
    np.testing.assert_array_equal(run(used, 3)[0], alone)
    np.testing.assert_allclose(run(used, 2, 3)[0], alone, atol=1e-9)


def test_memory_stays_flat_over_thousands_of_resets():
    physics, draws = BulletPhysics(CROWDED), Draws(0, np.arange(1))
    robots = sample_initial_state(CROWDED, draws).robots

    def megabytes_after(resets):
        for _ in range(resets):
            physics.reset(robots)
        return psutil.Process().memory_info().rss / 2**20

    warm = megabytes_after(50)
    assert megabytes_after(2000) - warm < 2


def test_dropped_physics_gives_its_clients_back():
    physics = BulletPhysics(SPREAD)
    physics.reset(sample_initial_state(SPREAD, Draws(0, np.arange(2))).robots)
    clients = list(physics.clients)
    assert [bullet.isConnected(client) for client in clients] == [True, True]
    del physics
    gc.collect()
    assert not any(bullet.isConnected(client) for client in clients)
