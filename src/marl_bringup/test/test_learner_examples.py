"""TorchRL, Stable-Baselines3 and SuperSuit on the PettingZoo environment."""

import importlib
from pathlib import Path

import numpy as np
import pytest

from marl_bringup.evaluation import evaluate
from marl_bringup.job import Job
from marl_bringup.pettingzoo_env import parallel_env

EXAMPLES = Path(__file__).parents[3] / "examples/other_learners"

pytestmark = pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL is tested")


@pytest.mark.parametrize("backend", ["fast", "pybullet"])
def test_supersuit_copies_run_different_episodes(backend):
    import supersuit

    env = parallel_env("tag", flat=True, seed=0, backend=backend, episode_seconds=0.2)
    copies = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(env), 2)
    observations, _ = copies.reset()
    for _ in range(3):  # the second step starts the next episodes
        assert not np.array_equal(*np.split(observations, 2))
        observations, *_ = copies.step(np.zeros((copies.num_envs, 2)))


@pytest.mark.parametrize("use_mask", [False, True])
def test_torchrl_wrapper_runs_episodes_with_varying_teams(use_mask):
    from torchrl.envs import PettingZooWrapper

    fleet = parallel_env("tag", flat=True, episode_seconds=0.2)
    groups = {"robots": fleet.possible_agents}
    env = PettingZooWrapper(fleet, group_map=groups, use_mask=use_mask, seed=0)
    rollout = env.rollout(8, break_when_any_done=False)
    assert rollout["next", "truncated"].flatten().tolist() == [False, True] * 4
    assert len(rollout["robots", "observation"].any(dim=-1).sum(dim=-1).unique()) > 1


@pytest.mark.slow
@pytest.mark.parametrize(("module", "step_count"), [("train_sb3", 3000), ("train_torchrl", 1500)])
def test_example_exports_a_policy_that_has_learned(module, step_count, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    scenario, path = str(EXAMPLES / "reach.yaml"), tmp_path / "policy.onnx"
    importlib.import_module(module).train_policy(scenario, path, step_count, seed=0)

    def compute_distance(policy, robot_count):
        job = Job.create(scenario, robots=robot_count, policies=[str(policy)], episodes=200)
        return evaluate(job, "fast").metrics["landmark_distance"]["mean"]

    for robot_count, max_ratio in [(1, 0.75), (3, 0.9)]:
        baseline = compute_distance("random", robot_count)
        assert compute_distance(path, robot_count) < max_ratio * baseline
