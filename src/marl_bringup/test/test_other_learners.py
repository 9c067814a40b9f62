"""The batched API and the PettingZoo environments."""

import copy
import multiprocessing
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from marl_bringup.batch import Batch
from marl_bringup.evaluation import evaluate
from marl_bringup.job import Job
from marl_bringup.pettingzoo_env import parallel_env
from marl_bringup.shipped import MODELS, SCENARIOS
from marl_core.control.policy_file import Policy
from marl_core.errors import InputError
from marl_core.perception.observation import Observation
from pipeline_harness import run_graph

ROOT = Path(__file__).parents[3]
EVERY = sorted([*SCENARIOS.glob("*.yaml"), *ROOT.glob("examples/*/*.yaml")])
TROUBLE = {
    "faults": [
        {"robot": "uav0", "kind": "zero", "start": 0.3},
        {"robot": "rover0", "kind": "remove", "start": 0.0, "end": 0.5},
    ],
    "link": {"range": 2.0, "loss": 0.3, "delay": 0.1},
}
CASES = [pytest.param(path, {}, id=path.stem) for path in EVERY] + [
    pytest.param("spread", TROUBLE, id="faults"),
    pytest.param("spread", {"robots": 60}, id="large"),
    pytest.param("spread", {"flat": True}, id="flat"),
    pytest.param("tag", {"backend": "pybullet"}, id="pybullet"),
]


@pytest.mark.parametrize(("scenario", "options"), CASES)
def test_pettingzoos_own_tests_pass_and_observations_fit_their_spaces(scenario, options):
    def make():
        return parallel_env(scenario, episode_seconds=2, render_mode=None, **options)

    parallel_api_test(make(), num_cycles=50)
    parallel_seed_test(make, num_cycles=50)
    env = make()
    seen, _ = env.reset(seed=np.int64(3))
    while env.agents:
        assert all(env.observation_space(a).contains(seen[a]) for a in env.agents)
        assert env.state_space.contains(env.state())
        seen, *_ = env.step({a: env.action_space(a).sample() for a in env.agents})


@pytest.mark.parametrize("keys", [{}, TROUBLE], ids=["plain", "faults"])
def test_a_policy_scores_through_pettingzoo_as_in_marl_eval(keys, scenario_file):
    path, policy = scenario_file(**keys), Policy.load(MODELS / "spread.onnx")
    env = parallel_env(path, evaluation=True, columns=policy.info.columns)
    (seen, _), total = env.reset(seed=5), 0.0
    while env.agents:
        inputs = {a: Observation(**{k: v[None] for k, v in seen[a].items()}) for a in env.agents}
        seen, rewards, ended, cut, infos = env.step(
            {a: run_graph(policy, r)[0] for a, r in inputs.items()}
        )
        total += sum(rewards.values()) / 2
    assert all(cut.values()) and not any(ended.values())
    wanted = evaluate(Job.create(str(path), seed=5), "fast").metrics
    assert infos["uav0"]["scores"] == pytest.approx({k: v["mean"] for k, v in wanted.items()}, 1e-4)
    assert total == pytest.approx(wanted["return"]["mean"], 1e-4)


def test_a_crashed_uav_terminates_and_the_others_go_on():
    env = parallel_env("spread", backend="pybullet", episode_seconds=2)
    env.reset(seed=0)
    env._batch._physics.groups[0][0].max_thrust[0] = 0.0
    while "uav0" in env.agents:
        _, _, ended, cut, _ = env.step({})
    assert [name for name in ended if ended[name]] == ["uav0"] and not any(cut.values())
    assert env.agents == ["uav1", "rover0", "rover1"]


def test_unseeded_environments_differ():
    first, second = (parallel_env("spread", flat=True).reset()[0]["uav0"] for _ in range(2))
    assert (first != second).any()


def test_a_world_is_the_same_alone_and_in_a_batch_and_steps_keep_their_arrays():
    actions = np.random.default_rng(0).uniform(-1, 1, (20, 4, 8, 2))
    together, alone = Batch("tag", 4, seed=2), Batch("tag", 1, seed=2)
    steps = [together.reset(), *map(together.step, actions)]
    for world in range(4):
        for step, its in zip(
            steps, [alone.reset(), *map(alone.step, actions[:, world, None])], strict=True
        ):
            for whole, part in zip([*step.rows, step.reward], [*its.rows, its.reward], strict=True):
                np.testing.assert_allclose(whole[world], part[0], atol=1e-6)


def test_the_truth_is_what_hearing_gives_when_nothing_is_wrong():
    late = {"faults": [{"robot": "uav0", "kind": "zero", "start": 19.0}]}
    true, heard = Batch("spread", 16), Batch("spread", 16, **late)
    true.reset(), heard.reset()
    for action in np.random.default_rng(1).uniform(-1, 1, (30, 16, 4, 2)):
        for one, other in zip(true.step(action).rows, heard.step(action).rows, strict=True):
            np.testing.assert_allclose(one, other, atol=1e-6)


@pytest.mark.parametrize(
    ("scenario", "keys"),
    [
        ("spread", {"link": {"range": 1.0}}),
        ("spread", {"link": {"range": 2.0}, "robots": 60}),
        ("spread", TROUBLE),
        ("spread", {"faults": [{"robot": "uav0", "kind": "silence", "start": 0.0}]}),
        ("tag", {}),
    ],
)
def test_masked_rows_and_absent_robots_are_zeros(scenario, keys):
    batch = Batch(scenario, 4, **keys)
    steps = [batch.reset(), *(batch.step(np.ones((4, len(batch.names), 2))) for _ in range(8))]
    assert not steps[-1].rows.mask.all()
    for rows, _, present, _ in steps:
        assert not rows.entities[~rows.mask].any()
        assert not rows.self_state[~present].any() and not rows.mask[~present].any()
        assert np.isfinite(rows.self_state).all() and np.isfinite(rows.entities).all()


def test_unused_slots_are_agents_with_zero_observations_and_rewards():
    env = parallel_env("tag", flat=True, episode_seconds=0.3)
    team_sizes = set()
    for seed in range(4):
        observations, _ = env.reset(seed)
        present = env._batch.episodes.state.robots.present[0]
        team_sizes.add(present.sum())
        while env.agents:
            assert env.agents == env.possible_agents
            assert [observations[name].any() for name in env.agents] == present.tolist()
            observations, rewards, terminations, _, _ = env.step({})
            assert not np.array(list(rewards.values()))[~present].any()
            assert not any(terminations.values())
    assert len(team_sizes) > 1


@pytest.mark.parametrize("backend", ["fast", "pybullet"])
@pytest.mark.parametrize("create_copy", [copy.copy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copy_continues_the_episode_and_is_then_independent(backend, create_copy):
    def step(env):
        return env.step(dict.fromkeys(env.agents, (1.0, 0.5)))[0]["uav0"].tolist()

    original = parallel_env("spread", flat=True, seed=0, backend=backend, link={"loss": 0.3})
    original.reset()
    step(original)
    envs = [original, create_copy(original), create_copy(original)]
    expected = [step(original) for _ in range(3)]
    for env in envs[1:]:
        assert [step(env) for _ in range(3)] == expected
    assert len({env.reset()[0]["uav0"].tobytes() for env in envs}) == 3
    assert len({env.reset(seed=1)[0]["uav0"].tobytes() for env in envs}) == 1
    del env, envs[1:]  # their PyBullet clients are disconnected
    assert step(original) != expected[0]


def test_forked_batches_run_different_episodes():
    batch, context = Batch("spread", seed=0), multiprocessing.get_context("fork")
    queue = context.Queue()
    for _ in range(2):
        context.Process(target=lambda: queue.put(batch.reset().rows.self_state.tobytes())).start()
    assert queue.get(timeout=120) != queue.get(timeout=120)


def test_copy_beyond_the_history_limit_requires_reset(monkeypatch):
    monkeypatch.setattr("marl_bringup.batch.MAX_HISTORY_BYTES", 1)
    batch, action = Batch("spread"), np.zeros((1, 4, 2))
    batch.reset(), batch.step(action), batch.step(action)
    with pytest.raises(InputError, match="call reset"):
        copy.deepcopy(batch).step(action)


def test_custom_task_unpickles_in_a_new_process():
    batch = Batch(ROOT / "examples/formation/formation.yaml")
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).scenario.task_name)"
    output = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(batch))
    assert output == b"formation\n"


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda b: Batch("spread", 0), "worlds must be"),
        (lambda b: Batch("spread", 2.5), "worlds must be"),
        (lambda b: parallel_env("spread", render_mode="human"), "no render mode"),
        (lambda b: Batch("spread", columns=["x", "vz", "vw"]), "unknown column 'vw'"),
        (lambda b: Batch("spread", columns=["x", "x"]), "name one twice"),
        (lambda b: Batch("spread", backend="ros"), "unknown backend"),
        (lambda b: Batch("spread", episode_second=1), "mean 'episode_seconds'"),
        (lambda b: Batch("spread").step(np.zeros((1, 4, 2))), "call reset"),
        (lambda b: b.step(np.zeros((4, 2))), r"not \(1, 4, 2\)"),
        (lambda b: b.step(np.full((1, 4, 2), np.nan)), "not finite"),
        (lambda b: [b.step(np.zeros((1, 4, 2))) for _ in range(2)], "are over"),
    ],
)
def test_misuse_is_named(misuse, message):
    batch = Batch("spread", episode_seconds=0.1)
    batch.reset()
    with pytest.raises(InputError, match=message):
        misuse(batch)


def test_the_manuals_examples_run(capsys):
    for code in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/other-learners.md").read_text(), re.S
    ):
        exec(code, {})
    scores, shapes = capsys.readouterr().out.splitlines()
    assert "'rescues'" in scores and shapes.startswith("(1024, 8) (1024, 8, 15, 11)")
