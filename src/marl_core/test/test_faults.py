from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_core.config.faults import KINDS, Fault, parse_fault
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv, create_fault_schedule
from marl_core.env.controllers import create_team_controller
from marl_core.errors import InputError
from marl_core.perception.sensors import get_true_readings

EAST = np.array([1.0, 0.0])


def create_env(scenario, *faults, worlds=(0,), guard=False):
    scenario = scenario.with_faults([parse_fault(fault) for fault in faults], guard)
    return BatchedEnv(scenario, FastPhysics(scenario), Draws(1, np.array(worlds)))


def drive_east(env, ticks):
    """Drive uav0 east. Returns what it reported and the truth, each [tick, world, READING]."""
    reported, truth = [], []
    for _ in range(ticks):
        reported.append(env.receive_odometry(False).perception.readings[:, 0].copy())
        truth.append(get_true_readings(env.state.robots)[:, 0])
        env.step(np.where(np.arange(4)[:, None] == 0, EAST, 0) * np.ones((len(truth[0]), 1, 1)))
    return np.array(reported), np.array(truth)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("uav0:zero", Fault(robot="uav0", kind="zero", start=1.0)),
        ("uav0:freeze@2-8.5", Fault(robot="uav0", kind="freeze", start=2.0, end=8.5)),
        ("uav0:noise=0.2@0", Fault(robot="uav0", kind="noise", start=0.0, size=0.2)),
    ],
)
def test_parse_fault(text, expected):
    assert parse_fault(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("uav0", "ROBOT:KIND"),
        ("uav0:zeros", "Did you mean 'zero'.*bias, broken"),
        ("uav9:zero", "rover0, rover1, uav0, uav1"),
        ("uav0:zero@8-2", "not after"),
        ("uav0:zero@25", "episode is over"),
        ("uav0:zero@2.01-2.09", "uav0:zero@2.01-2.09 covers no control tick.* 0.1 s apart"),
        ("uav0:zero@19.95", "covers no control tick.* to 19.9 s"),
        ("uav0:zero@19.95-30", "covers no control tick"),
        ("uav0:zero=2", "takes no size"),
        ("uav0:motor=2", "at most 1"),
    ],
)
def test_invalid_fault_is_rejected_with_its_cause(spread, text, cause):
    with pytest.raises(InputError, match=cause):
        create_env(spread, text)


@given(start=st.integers(0, 110), duration=st.integers(1, 20), rate=st.sampled_from([3, 10, 25]))
def test_fault_is_accepted_exactly_if_it_is_active_at_some_tick(spread, start, duration, rate):
    scenario = spread.changed(episode_seconds=1.04, control_rate_hz=rate)
    fault = Fault(robot="uav0", kind="zero", start=start / 100, end=(start + duration) / 100)
    schedule = create_fault_schedule(scenario, 1)
    schedule.add(fault)
    is_active = any(map(schedule.get_active, range(scenario.ticks)))
    with nullcontext() if is_active else pytest.raises(InputError):
        scenario.with_faults([fault])


def test_zero_lasts_from_its_start_until_its_end(spread):
    reported, truth = drive_east(create_env(spread, "uav0:zero@0.3-0.7"), 10)
    assert not reported[3:7].any()
    np.testing.assert_array_equal(reported[np.r_[:3, 7:10]], truth[np.r_[:3, 7:10]])
    assert truth[6, 0, 3] > 0.5  # it keeps moving


def test_broken_reports_zeros_and_stops(spread):
    reported, truth = drive_east(create_env(spread, "uav0:broken"), 40)
    assert not reported[10:].any()
    assert truth[10, 0, 3] > 0.9 and abs(truth[-1, 0, 3]) < 0.01


def test_freeze_repeats_its_first_reading(spread):
    reported, truth = drive_east(create_env(spread, "uav0:freeze@0.5-1"), 11)
    assert (reported[5:10] == truth[5]).all() and (reported[10] == truth[10]).all()


def test_silence_sends_nothing_and_so_stops_the_robot(spread):
    env = create_env(spread, "uav0:silence")
    reported, truth = drive_east(env, 16)
    assert (reported[10:] == truth[9]).all()
    assert env.receive_odometry().odometry_valid.tolist() == [[False, True, True, True]]


def test_bias_is_one_offset_of_its_size(spread):
    reported, truth = drive_east(create_env(spread, "uav0:bias=0.4@0", worlds=range(50)), 5)
    offset = (reported - truth)[..., :2]
    np.testing.assert_allclose(np.linalg.norm(offset, axis=2), 0.4)
    np.testing.assert_allclose(offset, offset[:1].repeat(5, axis=0), atol=1e-12)
    assert np.linalg.norm(offset[0].mean(axis=0)) < 0.15


def test_noise_has_its_size_and_does_not_depend_on_the_batch(spread):
    reported, truth = drive_east(create_env(spread, "uav0:noise=0.2@0", worlds=range(100)), 20)
    np.testing.assert_allclose((reported - truth)[..., [0, 1, 3, 4]].std((0, 1)), 0.2, rtol=0.06)
    unbatched, _ = drive_east(create_env(spread, "uav0:noise=0.2@0", worlds=[7]), 20)
    np.testing.assert_allclose(unbatched[:, 0], reported[:, 7])


def test_motor_loses_its_fraction_of_the_speed(spread):
    _, truth = drive_east(create_env(spread, "uav0:motor=0.6@0"), 30)
    assert truth[-1, 0, 3] == pytest.approx(0.4, abs=0.01)


def test_removed_robot_returns(spread):
    env = create_env(spread, "uav0:remove@0.5-2", guard=True)
    history = []
    for _ in range(25):
        observation = env.receive_odometry().observe(["body", "index"])
        received = (observation.entities[0, 1][observation.mask[0, 1]] == [3, 0]).all(axis=1).any()
        history.append((env.state.robots.present[0, 0], received))
        env.step(np.zeros((1, 4, 2)))
    present, received = np.array(history).T
    assert np.flatnonzero(~present).tolist() == list(range(5, 20))
    assert np.flatnonzero(~received).tolist() == list(range(9, 20))  # once it is stale


@settings(max_examples=15)
@given(
    kinds=st.lists(st.tuples(st.sampled_from(KINDS), st.integers(0, 3), st.integers(0, 9))),
    guard=st.booleans(),
    loss=st.sampled_from([0.0, 0.5, 1.0]),
)
def test_no_mix_of_faults_gives_a_command_that_is_not_finite(
    repository, spread, kinds, guard, loss
):
    scenario = spread.changed(episode_seconds=1.6, link={"loss": loss})
    faults = [f"{spread.robots[robot].name}:{kind}@{tick / 10}" for kind, robot, tick in kinds]
    env = create_env(scenario, *faults, guard=guard)
    policy = str(repository / "models/spread.onnx")
    scores = env.run(create_team_controller(scenario, {"uav": policy, "rover": policy}))
    assert np.isfinite(get_true_readings(env.state.robots)).all()
    assert all(np.isfinite(score).all() for score in scores.values())
