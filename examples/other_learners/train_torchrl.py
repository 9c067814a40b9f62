"""Train one policy for all robots with TorchRL's PPO loss, and export it."""

import argparse
from pathlib import Path

import torch
from row_encoder import COLUMNS, RowEncoder, export_policy
from tensordict.nn import AddStateIndependentNormalScale, TensorDictModule, TensorDictSequential
from torch import nn
from torchrl.envs import PettingZooWrapper
from torchrl.modules import IndependentNormal, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from marl_bringup.pettingzoo_env import parallel_env

TICKS_PER_BATCH = 100
EPOCH_COUNT, MINIBATCH_COUNT = 4, 3
INPUT_KEYS = [("observation", name) for name in ("self_state", "entities", "mask")]


def create_network(encoder: RowEncoder, head: nn.Module, *outputs: str) -> TensorDictSequential:
    return TensorDictSequential(
        TensorDictModule(encoder, INPUT_KEYS, ["features"]),
        TensorDictModule(head, ["features"], list(outputs)),
        selected_out_keys=list(outputs),
    )


def train_policy(scenario: str, path: Path, step_count: int, seed: int) -> None:
    """`step_count` counts the steps of all robots."""
    torch.manual_seed(seed)
    fleet = parallel_env(scenario, columns=COLUMNS)
    env = PettingZooWrapper(fleet, group_map={"robots": fleet.possible_agents}, seed=seed)
    encoder, value_encoder = (RowEncoder(len(fleet.scenario.roles)) for _ in range(2))
    mean = nn.Linear(encoder.feature_count, 2)
    nn.init.zeros_(mean.weight)
    nn.init.zeros_(mean.bias)
    head = nn.Sequential(mean, AddStateIndependentNormalScale(2, init_value=-0.7))
    actor = ProbabilisticActor(
        create_network(encoder, head, "loc", "scale"),
        in_keys=["loc", "scale"],
        distribution_class=IndependentNormal,
        return_log_prob=True,
        default_interaction_type="random",
    )
    value_head = nn.Sequential(nn.Linear(encoder.feature_count, 64), nn.Tanh(), nn.Linear(64, 1))
    critic = create_network(value_encoder, value_head, "state_value")
    advantage = GAE(gamma=0.9, lmbda=0.8, value_network=critic, deactivate_vmap=True)
    loss = ClipPPOLoss(actor, critic, entropy_bonus=False, normalize_advantage=True)
    optimizer = torch.optim.Adam(loss.parameters(), lr=0.02)

    for _ in range(0, step_count, TICKS_PER_BATCH * len(fleet.possible_agents)):
        with torch.no_grad():
            rollout = env.rollout(
                TICKS_PER_BATCH,
                TensorDictModule(actor.forward, ["robots"], ["robots"]),
                break_when_any_done=False,
            )
            # Each robot is one trajectory: [robot, tick].
            trajectories = rollout["robots"].set("next", rollout["next", "robots"])
            samples = advantage(trajectories.permute(1, 0)).reshape(-1)
        for _ in range(EPOCH_COUNT):
            for indices in torch.randperm(len(samples)).chunk(MINIBATCH_COUNT):
                losses = loss(samples[indices])
                optimizer.zero_grad()
                (losses["loss_objective"] + losses["loss_critic"]).backward()
                optimizer.step()
    export_policy(encoder, mean, fleet.scenario, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", help="a built-in name, or a YAML file")
    parser.add_argument("output", type=Path, help="the policy file to write")
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    train_policy(options.scenario, options.output, options.steps, options.seed)
