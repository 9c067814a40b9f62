"""The guard must not lower a team's score, or halt a healthy robot."""

import numpy as np
import pytest

from marl_core.config.faults import parse_fault
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.controllers import create_team_controller
from marl_core.scenario_file import load_scenario

pytestmark = pytest.mark.slow


@pytest.fixture
def create_rescue(repository):
    """Return a function that creates 16 Rescue episodes and the shipped policy's controller."""

    def create(*faults, guard=True, **keys):
        scenario = load_scenario(repository / "scenarios/rescue.yaml")
        scenario = scenario.changed(episode_seconds=25, **keys)
        scenario = scenario.with_faults([parse_fault(fault) for fault in faults], guard)
        policies = {team.name: str(repository / "models/rescue.onnx") for team in scenario.teams}
        env = BatchedEnv(scenario, FastPhysics(scenario), Draws(0, np.arange(16)))
        return env, create_team_controller(scenario, policies)

    return create


def compute_mean_scores(env, controller):
    return {name: np.mean(values) for name, values in env.run(controller).items()}


def test_teammates_avoid_a_masked_robot_without_the_safety_filter(create_rescue):
    guarded, unguarded = (
        compute_mean_scores(*create_rescue("food0:broken", guard=guard)) for guard in (True, False)
    )
    assert guarded["collisions"] < 0.5 < unguarded["collisions"]
    assert guarded["rescues"] >= unguarded["rescues"] - 0.3


def test_guard_keeps_the_score_at_high_message_loss(create_rescue):
    guarded, unguarded = (
        compute_mean_scores(*create_rescue(guard=guard, link={"loss": 0.9}))
        for guard in (True, False)
    )
    assert guarded["rescues"] > 0.95 * unguarded["rescues"]


def test_weak_motors_and_noise_halt_no_robot(create_rescue):
    env, controller = create_rescue("food0:motor", "medicine0:motor=0.9", "food1:noise")
    while not env.truncated:
        env.step(controller(env))
        assert not env.pipeline.monitor.halted.any()
