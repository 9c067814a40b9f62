"""MA-POCA for the goal-seeking actor, whose critic reads the actor's own summary of its lot."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from marl_core.scenario import ALL, Scenario
from trainer.devices import on_cpu
from trainer.domain_randomization import TrainingEnv
from trainer.networks.actor import AttentionActor
from trainer.networks.critic import AttentionCritic
from trainer.poca.learner import CLIP, Poca, at, clipped_loss, standardised
from trainer.poca.returns import lambda_returns
from trainer.poca.rollout import CRITIC_FEATURES, Rollout, collect

REWARD_SCALE = 0.25  # brings a robot's share of the value near 1


class SummarisedPoca(Poca[AttentionActor, AttentionCritic, Rollout]):
    """For a cooperative task."""

    weights: ClassVar = {"baseline": 0.5}

    def __init__(self, scenario: Scenario, seed: int, device: str = "cpu") -> None:
        def build() -> tuple[AttentionActor, AttentionCritic]:
            return AttentionActor(scenario), AttentionCritic(CRITIC_FEATURES)

        super().__init__(build, scenario.training, seed, device)

    @property
    def actors(self) -> dict[str, nn.Module]:
        return {ALL: self.actor}

    def collect(self, episodes: TrainingEnv, progress: float) -> Rollout:
        return collect(episodes, on_cpu(self.actor), self.noise(progress), self.generator)

    @torch.no_grad()
    def targets(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """Returns G, and standardised advantages G - b, both [tick, world, robot]."""
        values, baselines = [], []
        for features, noise, present in zip(
            rollout.features, rollout.local_noise, rollout.present, strict=True
        ):
            value, encoding = self.critic(features, present)
            values.append(value)
            baselines.append(self.critic.baselines(value, encoding, noise, present))
        returns = lambda_returns(
            rollout.reward * REWARD_SCALE,
            torch.stack(values),
            rollout.present,
            self.settings.discount,
            self.settings.trace_decay,
        )
        return returns, standardised(returns - torch.stack(baselines[:-1]), rollout.present[:-1])

    def losses(
        self, rollout: Rollout, targets: tuple[Tensor, ...], moments: Tensor, progress: float
    ) -> dict[str, Tensor]:
        returns, advantage = targets
        present, target = at(rollout.present, moments), at(returns, moments)
        value, encoding = self.critic(at(rollout.features, moments), present)
        noise = at(rollout.local_noise, moments)
        baselines = self.critic.baselines(value.detach(), encoding, noise, present)
        own = (at(tensor, moments)[present] for tensor in (rollout.self_state, rollout.zeroed))
        return {
            "policy": self._policy_loss(rollout, advantage, moments),
            "value": (value[:, None] - target)[present].square().mean(),
            "baseline": (baselines - target)[present].square().mean(),
            "trust": self.actor.trust_loss(*own),
        }

    def _policy_loss(self, rollout: Rollout, advantage: Tensor, moments: Tensor) -> Tensor:
        drives = at(rollout.drives & ~rollout.zeroed, moments)
        if not drives.any():
            return advantage.new_zeros(())
        slots = drives.shape[1]
        samples = (moments[:, None] * slots + torch.arange(slots, device=self.device))[drives]
        *rows, action, noise, gain = (
            tensor.flatten(0, 2).index_select(0, samples)
            for tensor in (
                *(rollout.self_state, rollout.entities, rollout.mask),
                *(rollout.action, rollout.noise, advantage[..., None]),
            )
        )
        noise_now = (action - self.actor.decide(*rows).action) / rollout.sigma
        return clipped_loss((noise.square() - noise_now.square()) / 2, gain, CLIP)
