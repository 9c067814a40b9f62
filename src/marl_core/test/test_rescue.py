import numpy as np
import pytest

from marl_core.config.faults import parse_fault
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.controllers import create_team_controller
from marl_core.errors import InputError
from marl_core.scenario_file import load_scenario

pytestmark = pytest.mark.slow

STAY = np.zeros((1, 4, 2))
VICTIMS = [(2, 0), (-2, 0)]  # injured, lost


@pytest.fixture(scope="module")
def rescue(repository):
    return load_scenario(repository / "scenarios/rescue.yaml")


@pytest.fixture(scope="module")
def policy(repository):
    return str(repository / "models/rescue.onnx")


def score(scenario, source, *faults, guard=True, worlds=12):
    scenario = scenario.with_faults([parse_fault(fault) for fault in faults], guard)
    episodes = BatchedEnv(scenario, FastPhysics(scenario), Draws(9, np.arange(worlds)))
    controller = create_team_controller(scenario, {team.name: source for team in scenario.teams})
    return {name: values.mean() for name, values in episodes.run(controller).items()}


@pytest.mark.parametrize(
    ("robots", "injured", "lost"),
    [
        ([(2, 0.2), (0, 2), (2.2, 0), (0, -2)], 1, 0),
        ([(0, 2), (-2, 0.2), (0, -2), (-2.2, 0)], 0, 1),
        ([(2, 0.2), (-2, 0.2), (-2.2, 0), (2.2, 0)], 0, 0),  # the wrong specialists
        ([(2, 0.2), (2, -0.2), (0, 2), (0, -2)], 0, 0),  # food alone
        ([(2, 0.31), (0, 2), (2, 0), (0, -2)], 0, 0),  # just out of reach
    ],
)
def test_a_rescue_takes_the_right_two_helpers_at_once(rescue, arranged, robots, injured, lost):
    episodes = arranged(rescue, robots, VICTIMS)
    episodes.step(STAY)
    scores = episodes.compute_scores()
    assert (scores["rescues_injured"], scores["rescues_lost"]) == (injured, lost)
    moved = np.linalg.norm(episodes.state.objects.position[0] - VICTIMS, axis=1)
    assert (moved > 0.6).tolist() == [bool(injured), bool(lost)]


def test_the_papers_rewards(rescue, arranged):
    episodes = arranged(rescue.changed(settings={}), [(2, 0.2), (0, 2.85), (2, 0), (1, 0)], VICTIMS)
    own = episodes.step(STAY).outcome.own[0]
    np.testing.assert_allclose(own, [5 - 0.2, -np.hypot(2, 2.85) - 5, 5, -3])
    assert episodes.compute_scores()["collisions"] == 1  # food1 at the wall


def test_a_rescue_by_the_farther_food_robot_is_awkward(rescue, arranged):
    for feeder, awkward in ((0, 0), (1, 1)):
        episodes = arranged(rescue, [(1, 1), (-1, 1), (2, 0), (0, -2)], VICTIMS)
        episodes.state.robots.position[0, feeder] = (2, 0)
        episodes.step(STAY)
        assert (
            episodes.compute_scores()["awkward"]
            == episodes.compute_scores()["awkward_rematched"]
            == awkward
        )
        assert episodes.task.tally[0, 0].tolist() == [1 - feeder, feeder, 0, 0]


def test_ratios_are_undefined_without_a_rescue(rescue, arranged):
    env = arranged(rescue, [(1, 1), (-1, 1), (0, 2), (0, -2)], VICTIMS)
    env.step(STAY)
    undefined = {name for name, (value,) in env.compute_scores().items() if np.isnan(value)}
    assert undefined == {"distance_per_rescue", "awkward", "awkward_rematched"}


def test_walls_hold_every_body_in(rescue):
    episodes = BatchedEnv(rescue, FastPhysics(rescue), Draws(0, np.arange(20)))
    assert not episodes.state.at_wall().any()
    for _ in range(200):
        episodes.step(np.broadcast_to([1.0, 0.2], (20, 4, 2)))
    assert np.abs(episodes.state.robots.position).max() < 2.87
    assert (
        episodes.state.at_wall().mean() > 0.7
        and not episodes.compute_scores()["out_of_bounds"].any()
    )


def test_resizing_keeps_the_roles_the_victims_and_the_density_in_proportion(rescue):
    larger = rescue.with_robots(12)
    assert [team.count[1] for team in larger.teams] == [6, 3, 3]
    assert (larger.settings.injured, larger.settings.lost) == (3, 3)
    assert larger.arena**2 == pytest.approx(3 * rescue.arena**2)


def test_a_rescue_needs_a_victim(rescue):
    with pytest.raises(InputError, match="must be a victim"):
        rescue.changed(settings={"injured": 0, "lost": 0})


def test_the_dispatcher_works_around_robots_that_are_out(rescue):
    assert score(rescue, "scripted")["rescues"] > 23
    assert score(rescue, "scripted", "food0:broken")["rescues"] > 12
    without_medicine = score(rescue, "scripted", "medicine0:remove@0")
    assert without_medicine["rescues_injured"] == 0 and without_medicine["rescues_lost"] > 13


@pytest.mark.parametrize("scripted", [True, False])
def test_partners_do_not_wait_at_different_victims(rescue, policy, scripted):
    teams = [team.model_dump() | {"count": 1, "speed": 0.5} for team in rescue.teams]
    crowded = rescue.changed(teams=teams, settings={"injured": 4, "lost": 0})
    episodes = BatchedEnv(crowded, FastPhysics(crowded), Draws(0, np.arange(20)))
    sources = {team.name: "scripted" if scripted else policy for team in crowded.teams}
    assert episodes.run(create_team_controller(crowded, sources))["rescues"].min() >= 10


def test_the_shipped_policy_copes_with_faults(rescue, policy):
    healthy, short_handed = score(rescue, "scripted"), score(rescue, "scripted", "food0:remove")
    assert score(rescue, policy)["rescues"] >= 0.9 * healthy["rescues"]
    assert score(rescue, policy, "food0:zero")["rescues"] >= 0.9 * short_handed["rescues"]
    unguarded = score(rescue, policy, "food0:broken", guard=False)
    assert unguarded["rescues"] >= 0.9 * short_handed["rescues"]
