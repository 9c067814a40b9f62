"""The safety filter, and the emergency stop's latch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marl_core.arrays import as_planar, as_vectors
from marl_core.control.projection import project_velocity
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.fleet.control import EmergencyStopState
from marl_core.scenario_file import load_scenario


def ram(episodes):
    """At the nearest robot of the same body."""
    robots = episodes.state.robots
    offset = as_planar(robots.position)[:, None] - as_planar(robots.position)[..., None]
    distance = np.where((robots.body == robots.body[:, None]) & (offset != 0), abs(offset), 1e9)
    return as_vectors(1e3 * np.take_along_axis(offset, distance.argmin(2)[..., None], 2)[..., 0])


def flee(episodes):
    return 1e3 * episodes.state.robots.position


def play(scenario, controller, **keys):
    scenario = scenario.changed(episode_seconds=8, **keys)
    return BatchedEnv(scenario, FastPhysics(scenario), Draws(0, np.arange(16))).run(controller)


@pytest.mark.parametrize("name", ["spread", "rescue", "tag"])
@pytest.mark.parametrize("controller", [ram, flee])
def test_nothing_is_hit_and_nobody_leaves(repository, name, controller):
    scenario = load_scenario(repository / f"scenarios/{name}.yaml", robots=8)
    bare, safe = (play(scenario, controller, safety=on) for on in (False, True))
    assert bare["collisions"].sum() + bare["out_of_bounds"].sum() > 5
    assert not safe["collisions"].any() and not safe["out_of_bounds"].any()


@pytest.mark.parametrize("link", [{}, {"delay": 0.2}])
@pytest.mark.parametrize("kind", ["zero", "silence", "freeze"])
def test_a_robot_that_the_guard_masks_stays_an_obstacle(spread, kind, link):
    faults = [{"robot": robot, "kind": kind, "start": 1} for robot in ("uav0", "rover0")]
    scores = play(spread, ram, safety=True, faults=faults, link=link)
    assert not scores["collisions"].any()


def test_speed_acceleration_and_turn_rate_are_held_inside_a_geofence(spread):
    limits = {"max_speed": 0.4, "max_acceleration": 0.5, "max_turn_rate": 1}
    limits["geofence"] = [-9, -9, 2.5, 9]
    scenario = spread.with_robots(2).changed(safety=True, limits=limits, episode_seconds=30)
    physics, twists = FastPhysics(scenario), []
    step, physics.step = physics.step, lambda twist: twists.append(twist) or step(twist)
    episodes = BatchedEnv(scenario, physics, Draws(0, np.arange(8)))
    episodes.run(lambda _: np.tile([1.0, 0.0], (8, 2, 1)))
    speed = np.hypot(*np.moveaxis(np.array(twists)[..., :2], -1, 0))
    assert speed.max() == pytest.approx(0.4) and np.abs(twists)[..., 2].max() == 1
    assert np.diff(speed, axis=0, prepend=0).max() == pytest.approx(0.05)
    assert episodes.state.robots.position[..., 0] == pytest.approx(2.5 - 0.15 - 0.05, abs=0.01)


def test_a_robot_outside_the_fence_returns_within_its_acceleration(spread, arranged):
    scenario = spread.with_robots(1).changed(safety=True, limits={"max_acceleration": 0.2})
    episodes, speeds = arranged(scenario, [(1.5, 0)], [(0, 0)]), [0.0]
    while not episodes.truncated:
        episodes.step(np.zeros((1, 1, 2)))
        speeds.append(np.hypot(*episodes.state.robots.velocity[0, 0]))
    assert np.diff(speeds).max() < 0.025 and abs(episodes.state.robots.position[0, 0, 0]) < 1


@given(st.integers(0, 2**32), st.integers(1, 8))
def test_the_projection_is_the_nearest_allowed_point(seed, count):
    rng = np.random.default_rng(seed)
    toward = np.exp(2j * np.pi * rng.integers(12, size=count) / 12)  # some are parallel
    allowed = rng.uniform(-0.3, 1, count).clip(0)
    wanted, *others = rng.normal(size=4000) + 1j * rng.normal(size=4000)
    found = project_velocity(np.array([wanted]), toward[None], allowed[None])[0]
    points = np.array([found, 0, *others])
    fits = ((points[:, None] / toward).real <= allowed + 1e-6).all(axis=1)
    assert fits[0] and abs(found - wanted) <= np.abs(points[fits] - wanted).min() + 1e-6


IDS = st.lists(st.sampled_from("abcdef"), max_size=3).map(tuple)


@given(st.lists(st.builds(EmergencyStopState, stops=IDS, released=IDS), max_size=6), st.randoms())
def test_a_stop_holds_until_its_own_release_in_any_order(heard, random):
    stops, released = (
        {i for each in heard for i in getattr(each, k)} for k in EmergencyStopState.model_fields
    )
    latch = EmergencyStopState()
    for each in random.sample(heard * 2, 2 * len(heard)):
        latch = latch.merged(each)
    assert set(latch.stops) == stops - released
