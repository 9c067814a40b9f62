from pathlib import Path

import numpy as np
import pytest
import torch

from marl_core.config.faults import KINDS, parse_fault
from marl_core.scenario_file import load_scenario
from trainer.domain_randomization import TrainingEnv, apply_training_overrides
from trainer.networks.encoder import COLUMNS
from trainer.networks.role_assignment import match_greedily
from trainer.poca.summarised import SummarisedPoca


@pytest.fixture(scope="module")
def training_scenario():
    return apply_training_overrides(
        load_scenario(Path(__file__).parents[3] / "scenarios/rescue.yaml")
    )


def override_training(scenario, **keys):
    return scenario.changed(training=scenario.training.model_dump() | keys)


def test_sampled_faults_match_probability_and_preserve_initial_state(training_scenario):
    faulty = TrainingEnv(
        override_training(training_scenario, worlds=500, fault_probability=0.2), 0, 0
    )
    healthy = TrainingEnv(
        override_training(training_scenario, worlds=500, fault_probability=0.0), 0, 0
    )
    np.testing.assert_array_equal(faulty.state.robots.position, healthy.state.robots.position)
    fault_masks = {
        interval.kind: interval.level > 0
        for interval in faulty.faults.intervals
        if interval.level.any()
    }
    assert set(fault_masks) == set(KINDS) and not healthy.faults.intervals
    assert sum(fault_masks.values()).mean() == pytest.approx(0.2, abs=0.03)


def test_fault_times_scale_with_training_episode_length(shipped):
    scenario = shipped("rescue").with_faults([parse_fault("food0:zero@20-40")])
    assert apply_training_overrides(scenario).faults == [parse_fault("food0:zero@5-10")]


def test_odd_batches_disable_guard(training_scenario):
    guards = [TrainingEnv(training_scenario, 0, batch).scenario.guard for batch in range(4)]
    assert guards == [True, False, True, False]


def test_actor_learns_to_ignore_zeroed_teammate(training_scenario):
    scenario = override_training(training_scenario, worlds=16, minibatch=64, fault_kinds=["broken"])
    scenario = override_training(scenario, fault_probability=0.3).changed(episode_seconds=4.0)
    torch.set_num_threads(1)
    learner = SummarisedPoca(scenario, 0)

    def create_row(x, y, role, body=2):
        values = {"x": x, "y": y, "role": role, "body": body, "max_speed": 0.5, "radius": 0.15}
        return [values.get(name, 0.0) for name in COLUMNS]

    # A rover at (2, 0) has a victim 1.5 m west and one 2.5 m north; a zeroed rover seems closer.
    others = [
        create_row(0, 0, 0),
        create_row(0.5, 0, 1, 3),
        create_row(2, 2.5, 2, 3),
        create_row(0.5, 0, 3, 0),
    ]
    rows = torch.tensor([create_row(2, 0, 0)]), torch.tensor([[*others, create_row(2, 2.5, 4, 0)]])

    def get_selected_goal():
        return int(learner.actor(*rows, torch.ones(1, 5, dtype=torch.bool))[1].argmax())

    assert get_selected_goal() == 4
    for batch in range(6):
        learner.update(learner.collect(TrainingEnv(scenario, 0, batch), 0.0), 0.0)
    assert get_selected_goal() == 3


def test_greedy_matching_pairs_nearest_first_and_leaves_surplus_unmatched():
    cost = torch.tensor([[1.0, 2.0], [2.0, 9.0], [3.0, 10.0]])[..., None]
    weights = match_greedily(cost, torch.ones(3, 1), torch.ones(2, 1))[..., 0]
    np.testing.assert_allclose(weights, [[1, 0], [0, 1], [0, 0]], atol=1e-4)
