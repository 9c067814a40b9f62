"""The fast backend's reduced models against the PyBullet bodies."""

from pathlib import Path

import numpy as np
import pytest

from marl_core.config.fitted_parameters import load_builtin_parameters
from marl_core.control.policy_options import SCRIPTED
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.controllers import create_team_controller
from marl_core.scenario_file import load_scenario
from sim_bridge.fit import FIRST_GUESS, Trial, fit_body
from sim_bridge.world import BulletPhysics

pytestmark = pytest.mark.slow

MOST_ERROR = {"uav": 0.025, "rover": 0.006, "puck": 0.025}  # m
SIZES = {  # the defaults, and the corners of what a scenario may ask for
    "default": {},
    "small": {"radius": 0.04, "mass": 0.02},
    "dense": {"radius": 0.04, "mass": 100.0},
    "flimsy": {"radius": 0.5, "mass": 0.02},
    "large": {"radius": 0.5, "mass": 100.0},
}


@pytest.mark.parametrize("body", MOST_ERROR)
@pytest.mark.parametrize("size", SIZES)
def test_a_reduced_model_follows_its_body_at_any_size(body, size):
    assert Trial(body, seed=1, **SIZES[size]).error(load_builtin_parameters()) < MOST_ERROR[body]


@pytest.mark.parametrize("body", FIRST_GUESS)
def test_the_stored_parameters_are_what_the_fit_gives(body):
    assert fit_body(body) == pytest.approx(load_builtin_parameters()[body], rel=0.02)


@pytest.mark.parametrize("body", FIRST_GUESS)
def test_a_trial_tells_unfitted_parameters_apart(body):
    assert Trial(body, seed=1).error(FIRST_GUESS) > MOST_ERROR[body]


@pytest.mark.parametrize(
    "other",
    [{}, {"at": (0.5, 0.15)}, {"at": (-0.4, 0)}, {"mass": 3.0}, {"mass": 0.2}, {"radius": 0.3}],
    ids=["head-on", "glancing", "overlapping", "heavier", "lighter", "larger"],
)
def test_pucks_bounce_alike_in_both_backends(stage, other):
    paths, touches = [], []
    for backend in (FastPhysics, BulletPhysics):
        pucks = {"body": "puck", "at": (-0.5, 0)}, {"body": "puck", "at": (0.5, 0)} | other
        scene = stage(*pucks, backend=backend)
        driven = scene.hold(0.6, (1, 0, 0), (-1, 0, 0))
        paths.append(np.concatenate([driven, scene.hold(1.4, (0, 0, 0), (0, 0, 0))])[..., :2])
        touches.append(scene.score("collisions"))
    assert min(touches) > 0 and abs(touches[0] - touches[1]) <= 1
    assert np.abs(paths[0] - paths[1]).max() < 0.03


def test_spread_scores_alike_in_both_backends():
    scenario = load_scenario(Path(__file__).parents[3] / "scenarios/spread.yaml")
    scenario = scenario.changed(episode_seconds=8)
    controller = create_team_controller(scenario, {"uav": SCRIPTED, "rover": SCRIPTED})
    fast, rigid = (
        BatchedEnv(scenario, backend(scenario), Draws(0, np.arange(8))).run(controller)
        for backend in (FastPhysics, BulletPhysics)
    )
    assert rigid["landmark_distance"] == pytest.approx(fast["landmark_distance"], rel=0.05)
    assert (rigid["coverage"] == 1).all() and not rigid["crashes"].any()
