"""Train one policy for all robots with Stable-Baselines3's PPO, and export it."""

import argparse
from pathlib import Path

import supersuit
import torch
from gymnasium import spaces
from row_encoder import COLUMNS, RowEncoder, export_policy
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import set_random_seed

from marl_bringup.pettingzoo_env import parallel_env

COPY_COUNT = 4


class RowExtractor(BaseFeaturesExtractor):
    def __init__(self, observation_space: spaces.Dict, role_count: int) -> None:
        encoder = RowEncoder(role_count)
        super().__init__(observation_space, encoder.feature_count)
        self.encoder = encoder

    def forward(self, observation: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.encoder(**observation)


def train_policy(scenario: str, path: Path, step_count: int, seed: int) -> None:
    """`step_count` counts the steps of all robots."""
    set_random_seed(seed)
    env = parallel_env(scenario, columns=COLUMNS)
    robots = supersuit.pettingzoo_env_to_vec_env_v1(env)
    copies = supersuit.concat_vec_envs_v1(robots, COPY_COUNT, base_class="stable_baselines3")
    copies.venv.reset(seed=seed)  # PPO's own `seed` calls a method that SuperSuit lacks
    model = PPO(
        "MultiInputPolicy",
        copies,
        learning_rate=0.02,
        n_steps=25,
        batch_size=25 * COPY_COUNT,
        n_epochs=4,
        gamma=0.9,
        gae_lambda=0.8,
        policy_kwargs={
            "features_extractor_class": RowExtractor,
            "features_extractor_kwargs": {"role_count": len(env.scenario.roles)},
            "share_features_extractor": False,
            "net_arch": {"pi": [], "vf": [64]},
            "log_std_init": -0.7,
        },
        device="cpu",
    )
    policy = model.learn(step_count).policy
    export_policy(policy.pi_features_extractor.encoder, policy.action_net, env.scenario, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", help="a built-in name, or a YAML file")
    parser.add_argument("output", type=Path, help="the policy file to write")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    train_policy(options.scenario, options.output, options.steps, options.seed)
