"""Collecting one batch of whole episodes, with the goal-seeking actor."""

from dataclasses import dataclass

import torch
from torch import Tensor

from marl_core.perception.fault_schedule import get_fault_mask
from trainer.domain_randomization import TrainingEnv
from trainer.networks.actor import SUMMARY, AttentionActor
from trainer.poca.learner import RolloutBase, joined

CRITIC_FEATURES = SUMMARY + 3


@dataclass
class Rollout(RolloutBase):
    """Tensors of [tick + 1, world, robot, ...]."""

    drives: Tensor  # present, and neither broken nor stopped by its guard
    zeroed: Tensor  # its odometry is all zeros
    self_state: Tensor
    entities: Tensor
    mask: Tensor
    features: Tensor  # for the critic
    action: Tensor  # as sampled, before the drive adapter clips it
    noise: Tensor  # (action - mean) / sigma
    local_noise: Tensor  # the same, along and across the line to the goal
    sigma: float


@torch.no_grad()
def collect(
    episodes: TrainingEnv, actor: AttentionActor, sigma: float, generator: torch.Generator
) -> Rollout:
    """Run `episodes` to their end, with Gaussian noise of `sigma` on the actor's actions."""
    scenario, robots = episodes.scenario, episodes.state.robots
    worlds, slots = robots.present.shape
    ticks: list[dict[str, Tensor]] = []
    rewards = []
    standing = torch.zeros(worlds, slots)  # the last team reward, a robot's share of it
    while True:
        present = torch.tensor(robots.present)
        seen, fit = episodes.observe(actor.columns)
        rows = [torch.from_numpy(array) for array in seen]
        decided = torch.zeros(worlds, slots, 4 + SUMMARY)
        if present.any():
            decision = actor.decide(*(tensor[present] for tensor in rows))
            decided[present] = torch.cat([decision.action, decision.bearing, decision.summary], 1)
        mean, bearing, summary = decided.split([2, 2, SUMMARY], dim=2)
        count = present.sum(dim=1, keepdim=True).clamp_min(1).expand(-1, slots)
        first = torch.full_like(standing, episodes.tick == 0)
        team = torch.stack([standing / count, 1 / count, first], dim=2)
        noise = torch.randn(worlds, slots, 2, generator=generator)
        local = torch.view_as_complex(noise) * torch.complex(bearing[..., 0], -bearing[..., 1])
        action = mean + sigma * noise
        ticks.append(
            dict(
                zip(seen._fields, rows, strict=True),
                present=present,
                drives=present
                & torch.tensor(fit & ~get_fault_mask(episodes.active_faults, "broken")),
                zeroed=present
                & torch.tensor(get_fault_mask(episodes.active_faults, "zero", "broken")),
                features=torch.cat([summary, team], dim=2),
                action=action,
                noise=noise,
                local_noise=torch.view_as_real(local),
            )
        )
        if episodes.truncated:
            break
        outcome = episodes.step(action.numpy()).outcome
        own = scenario.training.own_reward_weight * outcome.own.sum(axis=1)
        rewards.append(torch.tensor(outcome.team[:, 0] + own, dtype=torch.float32))
        standing = torch.tensor(outcome.team, dtype=torch.float32).expand(-1, slots)

    stacked = {name: joined([tick[name][None] for tick in ticks]) for name in ticks[0]}
    return Rollout(
        **stacked, reward=torch.stack(rewards), sigma=sigma, scores=episodes.compute_scores()
    )
