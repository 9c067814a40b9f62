"""Who is near whom, and the rows that a policy gets."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marl_core.config.link import Link
from marl_core.control.pipeline import AgentPipeline, PipelineConfig
from marl_core.draws import Draws
from marl_core.dynamics.neighbours import MIN_TREE_POINTS, find_neighbours
from marl_core.perception.entity_table import StateTable
from marl_core.perception.observation import COLUMNS
from marl_core.perception.sensors import get_true_readings


@given(
    seed=st.integers(0, 999),
    count=st.sampled_from([1, 2, 9, MIN_TREE_POINTS - 1, MIN_TREE_POINTS, 2 * MIN_TREE_POINTS]),
    share=st.sampled_from([0.0, 0.5, 1.0]),
    reach=st.floats(0.01, 6),
)
def test_the_tree_and_all_pairs_find_exactly_those_in_reach(seed, count, share, reach):
    random = np.random.default_rng(seed)
    points = random.uniform(-2, 2, (3, count)) + 1j * random.uniform(-2, 2, (3, count))
    present = random.random((3, count)) < share
    viewers = (count + 1) // 2
    others, used = find_neighbours(points, present, viewers, reach)

    found = np.zeros((3, viewers, count), dtype=int)
    world, viewer, _ = np.nonzero(used)
    np.add.at(found, (world, viewer, np.broadcast_to(others, used.shape)[used]), 1)
    near = np.abs(points[:, :, None] - points[:, None]) <= reach
    expected = near & present[:, :, None] & present[:, None] & ~np.eye(count, dtype=bool)
    np.testing.assert_array_equal(found, expected[:, :viewers])


@pytest.fixture
def state(spread, arranged):
    """uav0 and rover0, 1 m apart, and landmarks 2 m and 4 m from uav0."""
    return arranged(spread.with_robots(2), [(0, 0), (1, 0)], [(0, 2), (4, 0)]).state


def observe_first(state, link_range, columns):
    config, draws = PipelineConfig(0.1, Link(range=link_range)), Draws(0, np.arange(1))
    pipeline = AgentPipeline(config, StateTable(state), ["uav0", "rover0"], 2, draws)
    pipeline.receive(0.0, get_true_readings(state.robots), state.robots.present)
    return pipeline.observe(columns).select((0, 0))


def seen_by_first(state, reach=None, columns=("x", "y")):
    rows = observe_first(state, reach, columns)
    return rows.entities[rows.mask].tolist()


def test_each_column_means_what_the_format_says(state):
    state.robots.velocity[0, 0], state.robots.vz[0, 0] = (0.25, -0.5), 0.125
    state.robots.yaw[0] = 2.5 * math.pi, 0
    rows = observe_first(state, None, COLUMNS)
    common = dict.fromkeys(COLUMNS, 0) | {"radius": 0.15, "arena": math.sqrt(2)}
    moving = {"vx": 0.25, "vy": -0.5, "vz": 0.125, "yaw": math.pi / 2}
    expected = [
        {"z": 1, "max_speed": 1, "body": 3, **moving},
        {"x": 1, "max_speed": 0.5, "body": 2, "index": 1},
        {"y": 2, "role": 1},
        {"x": 4, "role": 1, "index": 1},
    ]
    assert rows.self_state.dtype == rows.entities.dtype == np.float32
    for row, values in zip([rows.self_state, *rows.entities], expected, strict=True):
        assert dict(zip(COLUMNS, row, strict=True)) == pytest.approx(common | values)


def test_columns_come_in_the_order_asked_for(state):
    assert seen_by_first(state, columns=["role", "y", "x"]) == [[0, 0, 1], [1, 2, 0], [1, 0, 4]]


@pytest.mark.parametrize(("reach", "count"), [(0.5, 0), (1.5, 1), (2.0, 2), (None, 3)])
def test_the_range_limits_robots_and_objects(state, reach, count):
    assert seen_by_first(state, reach) == [[1, 0], [0, 2], [4, 0]][:count]


def test_a_robot_that_has_left_is_not_seen(state):
    state.robots.present[0, 1] = False
    assert seen_by_first(state) == [[0, 2], [4, 0]]


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_row_that_is_not_finite_is_masked(state, value):
    state.robots.velocity[0, 1, 0] = value
    assert seen_by_first(state, columns=["x", "vx"]) == [[0, 0], [4, 0]]
