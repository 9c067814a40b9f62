import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marl_core.config.link import Link
from marl_core.control.pipeline import AgentPipeline, PipelineConfig
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.perception.entity_table import ArrayTable
from marl_core.perception.observation import COLUMNS

BLANK = [0.0] * 7
STILL = [-1.0, -1.0, 0, 0, 0, 0, 0]


def moving(tick):
    return [2 + 0.05 * tick, 1.0, 0, 0.5, 0, 0, 0]


def hear(stream, guard=True, names=("me", "you"), episodes=(0,), **link):
    """Robot 1 sends `stream`, where None is silence. Returns its mask, row and fitness."""
    shape = len(episodes), len(names)
    table = np.zeros((*shape, len(COLUMNS)))
    table[..., COLUMNS.index("max_speed")] = 0.5
    config, entities = (
        PipelineConfig(0.1, Link(**link), guard),
        ArrayTable(table, ["agent"], shape[1]),
    )
    pipeline = AgentPipeline(config, entities, names, 1, Draws(3, np.array(episodes)))
    masks, rows, fit = [], [], []
    for tick, reading in enumerate(stream):
        readings, sent = np.tile(STILL, (*shape, 1)), np.ones(shape, bool)
        readings[:, 1], sent[:, 1] = reading or BLANK, reading is not None
        pipeline.receive(tick * 0.1, readings, sent)
        seen = pipeline.observe(["x", "age"])
        masks.append(seen.mask[:, 0, 0])
        rows.append(seen.entities[:, 0, 0])
        fit.append(pipeline.perception.odometry_valid[:, 1])
    return np.array(masks).squeeze(), np.array(rows).squeeze(), np.array(fit).squeeze()


def off(flags):
    return np.flatnonzero(~flags).tolist()


def spoilt(reading, first=10, last=80):
    return [reading if first <= tick < last else moving(tick) for tick in range(100)]


@pytest.mark.parametrize(
    ("reading", "first_masked"),
    [
        (BLANK, 10),
        ([np.nan, *moving(0)[1:]], 10),
        ([*moving(10)[:3], 9.0, 0, 0, 0], 10),
        (None, 14),
        (moving(9), 14),
    ],
    ids=["zeros", "nan", "too fast", "silent", "frozen"],
)
def test_bad_data_masks_a_neighbour_and_stops_its_sender_until_it_recovers(reading, first_masked):
    mask, _, fit = hear(spoilt(reading))
    assert off(mask) == off(fit) == list(range(first_masked, 80))


def test_a_jump_is_masked_until_the_new_place_has_held_for_a_second():
    stream = [moving(tick + 1000 * (tick >= 10)) for tick in range(30)]
    assert off(hear(stream)[0]) == list(range(10, 20))


def test_one_outlier_costs_one_tick():
    assert off(hear(spoilt(moving(1000), 10, 11))[0]) == [10]


def test_rest_at_the_origin_is_no_fault():
    arriving = [[0.05 * (10 - tick), 0, 0, -0.5, 0, 0, 0] for tick in range(10)]
    for stream in ([BLANK] * 50, arriving + [BLANK] * 50):
        mask, _, fit = hear(stream)
        assert mask.all() and fit.all()


def test_zeros_close_to_the_origin_are_still_caught():
    assert off(hear([[0.1, 0, 0, 0, 0, 0, 0]] * 5 + [BLANK] * 30)[0]) == list(range(5, 35))


def test_a_robot_parked_on_the_origin_recovers_from_an_off_reading():
    assert hear([BLANK] * 5 + [[0.05, 0, 0, 0, 0, 0, 0]] + [BLANK] * 5)[2].all()


def test_zeros_are_caught_once_a_robot_has_driven_off_the_origin():
    leaving = [[0.05 * tick, 0, 0, 0.5, 0, 0, 0] for tick in range(1, 11)]
    assert off(hear([BLANK, *leaving, BLANK, BLANK])[0]) == [11, 12]


def test_zeros_are_caught_above_the_origin_and_after_a_gap():
    assert off(hear([[0, 0, 1.0, 0, 0, 0, 0], BLANK, BLANK])[0]) == [1, 2]
    assert off(hear([moving(0), *[None] * 50, BLANK, BLANK])[0]) == list(range(5, 53))


def test_unguarded_a_policy_gets_the_zeros_and_the_old_rows_but_never_nan():
    mask, rows, fit = hear(spoilt(BLANK), guard=False)
    assert mask.all() and fit.all() and not rows[10:80].any()
    mask, rows, fit = hear(spoilt(None), guard=False)
    assert mask.all() and rows[79].tolist() == pytest.approx([2.45, 7.0])
    assert off(fit) == list(range(14, 80))
    assert off(hear(spoilt([np.inf] * 7), guard=False)[0]) == list(range(10, 80))


@given(seed=st.integers(0, 1000), robots=st.integers(2, 8))
def test_the_guard_never_objects_to_healthy_robots(spread, seed, robots):
    scenario = spread.with_robots(robots).changed(arena=1.2)
    episodes = BatchedEnv(scenario, FastPhysics(scenario), Draws(seed, np.arange(4)))
    for tick in range(20):
        assert episodes.receive_odometry().odometry_valid.all()
        episodes.step(episodes.draws.uniform("go", 2 * robots, -1, 1, tick // 8).reshape(4, -1, 2))


def test_a_delay_shows_old_readings_with_their_age_and_is_not_staleness():
    mask, rows, fit = hear([moving(tick) for tick in range(20)], delay=0.7)
    assert off(mask) == list(range(7)) and fit.all()
    np.testing.assert_allclose(rows[7:], [[moving(tick)[0], 0.7] for tick in range(13)], atol=1e-6)


def test_range_hides_a_neighbour():
    mask, _, _ = hear([moving(tick) for tick in range(20)], range=4.0)
    assert off(mask) == list(range(10, 20))


def lost(**link):
    stream = [moving(tick) for tick in range(200)]
    mask, rows, _ = hear(stream, guard=False, episodes=range(60), **link)
    sent = np.array(stream)[:, :1] - 0.5 * rows[..., 1]
    np.testing.assert_allclose(rows[..., 0][mask], sent[mask], atol=1e-5)  # the last to arrive
    return ~mask | (rows[..., 1] > 0)


@pytest.mark.parametrize(("burst", "again"), [(0.0, 0.3), (1.0, 0.93)])
def test_loss_has_its_rate_and_its_bursts(burst, again):
    losses = lost(loss=0.3, burst=burst)
    assert losses.mean() == pytest.approx(0.3, abs=0.03)
    assert losses[1:][losses[:-1]].mean() == pytest.approx(again, abs=0.03)


def test_total_loss_hears_nobody():
    assert lost(loss=1.0).all()


def test_losses_depend_on_the_pair_and_episode_but_not_on_who_else_is_there():
    stream = [moving(tick) for tick in range(60)]
    alone = hear(stream, episodes=[5], loss=0.5)[1]
    among = hear(stream, names=("me", "you", "third"), episodes=range(8), loss=0.5)[1]
    np.testing.assert_array_equal(alone, among[:, 5])
    assert (alone != among[:, 4]).any()
    assert (alone != hear(stream, names=("other", "you"), episodes=[5], loss=0.5)[1]).any()
