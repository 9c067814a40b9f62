"""Whole IAAC runs: options, resuming, and the policy file of separate actors."""

from pathlib import Path

import numpy as np
import pytest
import torch

from marl_core.control.policy_file import Policy
from marl_core.errors import InputError
from marl_core.perception.observation import Observation
from marl_core.scenario_file import load_scenario
from pipeline_harness import run_graph
from trainer.examples import example_rows
from trainer.iaac.continuous import Continuous
from trainer.method import Method
from trainer.networks.separate import COLUMNS, MOVES
from trainer.run import Run, train

SCENARIOS = Path(__file__).parents[3] / "scenarios"
PAPER = load_scenario(SCENARIOS / "rescue_paper.yaml")


def small(name="rescue_paper", **keys):
    scenario = load_scenario(SCENARIOS / f"{name}.yaml")
    training = scenario.training.model_dump() | {"algo": "iaac", "worlds": 4} | keys
    training["iaac"] |= {"minibatch": 16, "steps_per_update": 150, "replay_steps": 700}
    return scenario.changed(training=training | {"episode_seconds": 1.0})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    train(small(), "rescue_paper", out, steps=800)
    return out


@pytest.fixture(scope="module")
def policy(folder):
    return Policy.load(folder / "rescue_paper.onnx")


def test_the_paper_scenario_trains_as_the_paper_does():
    assert Method.of(PAPER) == Method("iaac", "separate", "attention")
    assert PAPER.training.steps == 25_000 * PAPER.ticks * len(PAPER.robots)
    assert Method.of(Method("poca").applied_to(PAPER)) == Method("poca", "attention", "attention")


@pytest.mark.parametrize("method", [Method("poca", "separate"), Method("poca", critic="uniform")])
def test_iaacs_options_are_refused_for_poca(method, tmp_path):
    with pytest.raises(InputError, match="needs --algo iaac"):
        train(PAPER, "name", tmp_path / "out", method=method)
    assert not (tmp_path / "out").exists()


def test_too_many_separate_actors_are_refused():
    with pytest.raises(InputError, match="at most 32 robots, not 40"):
        Run.start(PAPER.with_robots(40), 0)


@pytest.mark.parametrize(
    "scenario",
    [
        small(),
        small("rescue", fault_probability=0.8),
        small("spread", robots=[1, 4], leave_probability=0.5),
    ],
    ids=["separate", "shared with faults", "shared with absent robots"],
)
def test_a_resumed_run_equals_an_unbroken_one(scenario, tmp_path, monkeypatch):
    monkeypatch.setattr(Continuous, "warm_up", 1)

    def learn(run, batches):
        for _ in range(batches):
            run.learn_batch(tmp_path)
        return run

    whole, broken = learn(Run.start(scenario, 3), 7), learn(Run.start(scenario, 3), 5)
    assert broken.learner.replay.capacity < 5
    broken.save(tmp_path)
    Run.load(tmp_path).save(tmp_path)  # stopped again before its buffer was rebuilt
    resumed = learn(Run.load(tmp_path), 2)
    assert (resumed.record.history, resumed.record.losses) == (
        whole.record.history,
        whole.record.losses,
    )
    for part in ("behaviour", "critic", "target_behaviour", "target_critic"):
        ours, theirs = (getattr(run.learner, part).state_dict() for run in (resumed, whole))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_a_resumed_run_keeps_its_method(folder):
    with pytest.raises(InputError, match="has critic attention, not uniform"):
        train(small(), "rescue_paper", folder, method=Method(critic="uniform"), resume=True)
    uniform = Run.start(Method(critic="uniform").applied_to(small()), 0)
    uniform.require_same(small(), Method(), None, folder)


def test_the_file_takes_the_likeliest_move_of_each_robots_own_actor(folder, policy):
    actor, rows = Run.load(folder).learner.actor, example_rows(PAPER, COLUMNS)
    features = actor.observe(*map(torch.from_numpy, rows)).unflatten(0, (-1, 4)).permute(1, 2, 0)
    logits = actor.logits((features - actor.mean) / (actor.variance + 1e-5).sqrt())
    expected = np.array(MOVES)[logits.argmax(dim=1).T.flatten()]
    assert len(np.unique(expected, axis=0)) > 1
    np.testing.assert_array_equal(run_graph(policy, rows), expected)


def test_rows_fill_slots_by_role_and_index():
    actor = Run.start(small(), 0).learner.actor
    own = torch.tensor([[0.5, 0.25, 1.0, 2.0, 0, 1]])  # food1
    lost, medicine, stranger = [1.0, 1, 0, 0, 4, 0], [0.0, 0, 3, 4, 1, 0], [9.0, 9, 9, 9, 0, 2]
    entities = torch.tensor([[lost, [float("nan")] * 6, stranger, medicine]])
    features = actor.observe(own, entities, torch.tensor([[True, False, True, True]]))
    places = [0, 0, 0.5, 0.25, -0.5, -0.25, 0, 0, 0, 0, 0.5, 0.75]
    assert features.tolist() == [[*places, 0, 0, 1, 2, 3, 4, 0, 0]]


def test_a_robot_that_has_no_actor_stands_still(policy):
    own, entities, mask = example_rows(PAPER, COLUMNS)
    own[:, COLUMNS.index("index")] = 5
    assert not run_graph(policy, Observation(own, entities, mask)).any()


def test_the_file_is_refused_for_another_team(policy):
    policy.require_scenario(PAPER, "food")
    policy.require_member("food", 1)
    with pytest.raises(InputError, match="built for exactly 2 food, not for index 2"):
        policy.require_member("food", 2)
    more_victims = PAPER.changed(settings=PAPER.settings.model_dump() | {"lost": 2})
    for other, text in ((PAPER.with_robots(8), "4 food"), (more_victims, "2 victim_lost")):
        with pytest.raises(InputError, match=f"built for exactly 2 food.*not for .*{text}"):
            policy.require_scenario(other, "food")
