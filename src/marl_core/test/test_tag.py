"""The Tag task, its scripted teams, and training schedules."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.controllers import create_team_controller
from marl_core.errors import InputError
from marl_core.initial_state import sample_initial_state
from marl_core.scenario_file import load_scenario
from marl_core.state import gaps_to_pillars
from marl_core.tasks.tag import boundary_penalty

ZERO_ACTIONS = np.zeros((1, 4, 2))


@pytest.fixture(scope="module")
def tag(repository):
    return load_scenario(repository / "scenarios/tag.yaml")


@pytest.fixture
def create_env(tag, arranged):
    """Two evaders, two pursuers and a pillar far from them."""

    def create(positions, **settings):
        teams = [team.model_dump() | {"count": 2} for team in tag.teams]
        return arranged(
            tag.changed(teams=teams, settings={"obstacles": 1} | settings), positions, [(-2, -2)]
        )

    return create


def test_boundary_penalty_matches_thesis():
    actual = boundary_penalty(np.array([0, 0.9, 0.95, 1, 1.5, 3, 1e6]))
    assert actual == pytest.approx([0, 0, 0.5, 1, math.e, 10, 10])


@pytest.mark.parametrize(("catch", "total"), [("tick", 6), ("onset", 2)])
def test_catches_count_pairs_within_planar_capture_radius(create_env, catch, total):
    env = create_env([(0, 0), (2, 2), (0.29, 0), (-0.29, 0)], catch=catch)
    assert env.step(ZERO_ACTIONS).outcome.team.tolist() == [[-2, 2]]
    for _ in range(2):
        env.step(ZERO_ACTIONS)
    scores = {name: value[0] for name, value in env.compute_scores().items()}
    assert (scores["catches"], scores["return_pursuer"], scores["return_evader"]) == (
        total,
        total,
        -total,
    )
    assert scores["collisions"] == 0  # the UAVs are above the rover
    assert (
        not create_env([(0, 0), (2, 2), (0.31, 0), (0, -0.31)])
        .step(ZERO_ACTIONS)
        .outcome.team.any()
    )


def test_boundary_penalizes_only_evaders_and_out_of_bounds_counts_both_roles(create_env):
    env = create_env([(2.85, 1), (0, 0), (0, 4.5), (1, -1)])
    assert env.step(ZERO_ACTIONS).outcome.own[0] == pytest.approx([-0.5, 0, 0, 0])
    names = ("out_of_bounds", "out_of_bounds_evader", "out_of_bounds_pursuer")
    assert [env.compute_scores()[name][0] for name in names] == [0.25, 0, 0.5]


@pytest.mark.parametrize("name", ["tag", "tag_paper"])
@given(seed=st.integers(0, 2**63 - 1))
def test_every_count_is_sampled_and_no_robot_starts_in_a_pillar(repository, name, seed):
    state = sample_initial_state(
        load_scenario(repository / f"scenarios/{name}.yaml"), Draws(seed, np.arange(64))
    )
    assert gaps_to_pillars(state.robots, state.objects).min() > 0
    groups = *np.split(state.robots.present, [3], axis=1), state.objects.present
    assert [set(group.sum(axis=1)) for group in groups] == [{1, 2, 3}, {3, 4, 5}, {2, 3, 4}]


def test_pillars_that_do_not_fit_are_rejected(tag):
    with pytest.raises(InputError, match="pillars and robots do not fit"):
        tag.changed(settings={"obstacles": 40})


@pytest.mark.parametrize("name", ["tag", "tag_paper"])
def test_each_scripted_side_beats_a_random_one(repository, name):
    scenario = load_scenario(repository / f"scenarios/{name}.yaml").changed(episode_seconds=10)

    def compute_mean_scores(evader, pursuer):
        controller = create_team_controller(scenario, {"evader": evader, "pursuer": pursuer})
        scores = BatchedEnv(scenario, FastPhysics(scenario), Draws(0, np.arange(16))).run(
            controller
        )
        return {name: values.mean() for name, values in scores.items()}

    scripted_scores = compute_mean_scores("scripted", "scripted")
    assert compute_mean_scores("scripted", "random")["catches"] < scripted_scores["catches"] / 2
    assert compute_mean_scores("random", "scripted")["catches"] > scripted_scores["catches"] * 1.5
    assert scripted_scores["out_of_bounds_evader"] < 0.05


@pytest.mark.parametrize("change", [{"robots": 1}, {"robots": 30}, {"obstacles": 0}])
def test_the_scripted_teams_handle_extreme_robot_and_pillar_counts(tag, change):
    scenario = (
        tag.with_robots(change["robots"]) if "robots" in change else tag.changed(settings=change)
    )
    env = BatchedEnv(
        scenario.changed(episode_seconds=1), FastPhysics(scenario), Draws(0, np.arange(2))
    )
    scores = env.run(
        create_team_controller(scenario, {"evader": "scripted", "pursuer": "scripted"})
    )
    assert np.isfinite(list(scores.values())).all() and np.isfinite(env.state.robots.position).all()


def test_spread_paper_penalizes_a_robot_once_for_multiple_contacts(repository, arranged):
    scenario = load_scenario(repository / "scenarios/spread_paper.yaml", robots=3)
    positions = [(0, 0), (0.1, 0), (0, 0.1)]
    assert arranged(scenario, positions, positions).step(
        ZERO_ACTIONS[:, :3]
    ).outcome.own.tolist() == [[-1, -1, -1]]


def test_each_stage_of_a_schedule_extends_the_previous_stage(tag):
    schedule = [{"step": 5, "settings": {"obstacles": 0}}, {"step": 9, "link": {"loss": 0.5}}]
    stages = tag.changed(training={"schedule": schedule}).stages()
    actual = {step: (s.settings.obstacles, s.link.loss) for step, s in stages.items()}
    assert actual == {0: ((2, 4), 0), 5: ((0, 0), 0), 9: ((0, 0), 0.5)}


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        (
            [{"step": 5, "settings": {"obstacle": 0}}],
            r"training\.schedule\.0: .*Did you mean 'obstacles'",
        ),
        ([{"step": 5}, {"step": 9, "arena": 0.5}], r"training\.schedule\.1: .*do not fit"),
        ([{"step": 5}, {"step": 5}], "each step must come after"),
    ],
)
def test_a_bad_stage_is_rejected_when_the_scenario_is_read(tag, schedule, cause):
    with pytest.raises(InputError, match=cause):
        tag.changed(training={"schedule": schedule})
