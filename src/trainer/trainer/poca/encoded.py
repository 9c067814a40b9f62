"""MA-POCA as ML-Agents runs it, for any actor that encodes a fixed view of its rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from marl_core.env.batched_env import Controller
from marl_core.env.controllers import create_scripted_controller
from marl_core.perception.fault_schedule import get_fault_mask
from marl_core.scenario import Scenario
from trainer.devices import on_cpu, on_two_threads
from trainer.domain_randomization import TrainingEnv
from trainer.networks.gaussian import GaussianActor, TeamCritic
from trainer.networks.registry import build_networks
from trainer.poca.learner import CLIP, Poca, RolloutBase, at, clipped_loss, joined, standardised
from trainer.poca.returns import lambda_returns

LAST_CLIP = 0.1
IMITATION_RATE = 4e-3
SCALE_RATE = 0.1  # at which the critic's unit follows the size of the returns


@dataclass
class RolloutSegment(RolloutBase):
    """Samples are the robots that are present, in the order of `present`."""

    seen: list[Tensor]  # [sample, ...]: what the actor's `observe` gave
    action: Tensor  # [sample, 2], as drawn
    noise: Tensor  # [sample, 2]: its standardised departure from the mean
    drives: Tensor  # [sample]: neither broken nor stopped by its guard
    sample: Tensor  # [tick + 1, world, robot]: each one's place among the samples
    log_sigma: Tensor
    hidden: Tensor | None  # [sample, feature]: the actor's encodings, if the critic reads them
    shown: Tensor | None  # [sample, 2]: the scripted team's commands, while it is imitated


class EncodedPoca(Poca[GaussianActor, TeamCritic, RolloutSegment]):
    """Learns for one of the scenario's sides. `opponent` drives the rest."""

    weights: ClassVar = {"value": 0.5, "baseline": 0.25, "imitation": 10.0}
    betas = 0.9, 0.999

    def __init__(self, scenario: Scenario, side: str, seed: int, device: str = "cpu") -> None:
        super().__init__(lambda: build_networks(scenario, side), scenario.training, seed, device)
        self.max_gradient_norm = self.actor.max_gradient_norm
        self.halved = self.actor.heavy and device == "cpu"
        self.side = side
        self.opponent: Controller | None = None
        self._scenario = scenario
        self.steps = 0
        self.imitates = True

    @cached_property
    def scripted(self) -> Controller:
        return create_scripted_controller(self._scenario)

    @property
    def actors(self) -> dict[str, nn.Module]:
        return {self.side: self.actor}

    def networks(self) -> dict[str, nn.Module]:
        return {f"{name} of {self.side}": value for name, value in super().networks().items()}

    @torch.no_grad()
    def collect(self, episodes: TrainingEnv, progress: float) -> RolloutSegment:
        """Explore until about `buffer_steps` are in hand, or `episodes` are over."""
        if not self.actor.learns_deviation:
            self.actor.log_sigma.fill_(math.log(self.noise(progress)))
        actor, robots, scenario = on_cpu(self.actor), episodes.state.robots, episodes.scenario
        own, number = episodes.sides[self.side], list(episodes.sides).index(self.side)
        left = scenario.ticks - episodes.tick
        buffers = left * (robots.present & own).sum() / (self.settings.buffer_steps or math.inf)
        last = episodes.tick + math.ceil(left / max(round(buffers), 1))
        ticks, present, rewards, shown, encodings = [], [], [], [], []
        while True:
            rows, fit = episodes.observe(actor.training_columns)
            here = robots.present & own
            seen = actor.look(rows.select(here))
            noise = torch.randn(int(here.sum()), 2, generator=self.generator)
            hidden = actor.encode(*seen)[0]
            drawn = actor.mean(hidden) + actor.log_sigma.exp() * noise
            encodings += [hidden] * self.critic.shares_encoder
            drives = fit & ~get_fault_mask(episodes.active_faults, "broken")
            ticks.append([drawn, noise, torch.from_numpy(drives[here]), *seen])
            present.append(here[:, own])
            if self.imitating:
                shown.append(self.scripted(episodes)[here])
            if episodes.tick == last:
                break
            action = self.opponent(episodes) if self.opponent else np.zeros_like(robots.position)
            action[here] = actor.command(drawn, *seen).numpy()
            outcome = episodes.step(action).outcome
            own_rewards = self.settings.own_reward_weight * outcome.own[:, own].sum(axis=1)
            rewards.append(outcome.team[:, number] + own_rewards)

        drawn, noise, driving, *views = (joined(list(part)) for part in zip(*ticks, strict=True))
        states = torch.from_numpy(np.stack(present))
        return RolloutSegment(
            present=states,
            reward=torch.tensor(np.stack(rewards), dtype=torch.float32),
            scores=episodes.compute_scores(),
            seen=views,
            action=drawn,
            noise=noise,
            drives=driving,
            sample=states.flatten().cumsum(0).view(states.shape) - 1,
            log_sigma=actor.log_sigma.detach().clone(),
            hidden=torch.cat(encodings) if encodings else None,
            shown=torch.tensor(np.concatenate(shown), dtype=torch.float32) if shown else None,
        )

    @property
    def imitating(self) -> bool:
        return self.imitates and self.steps < self.settings.imitation_steps

    def learning_rate(self, progress: float) -> float:
        if self.imitating:
            return IMITATION_RATE * (1 - 0.8 * self.steps / self.settings.imitation_steps)
        return super().learning_rate(progress)

    def update(self, rollout: RolloutSegment, progress: float) -> dict[str, float]:
        losses = super().update(rollout, progress)
        self.steps += int(rollout.present[:-1].sum())
        return losses

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"steps": self.steps, "imitates": self.imitates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.steps, self.imitates = state["steps"], state.get("imitates", True)

    def _judge(
        self, segment: RolloutSegment, moments: Tensor, afresh: bool = True
    ) -> tuple[Tensor, Tensor | None, Tensor, Tensor]:
        """The samples at `moments`, their encodings, V [moment], and baselines [sample]."""
        present = at(segment.present, moments)
        samples = at(segment.sample, moments)[present]
        *seen, action, noise = (
            tensor.index_select(0, samples)
            for tensor in (*segment.seen, segment.action, segment.noise)
        )
        seen = self.actor.trimmed(seen)
        hidden: Tensor | None
        if afresh:
            hidden = self.actor.encode(*seen)[0]
        else:
            hidden = None if segment.hidden is None else segment.hidden.index_select(0, samples)
        value, baselines = self.critic(seen, hidden, action, noise, present)
        return samples, hidden, value, baselines

    @torch.no_grad()
    def targets(self, rollout: RolloutSegment) -> tuple[Tensor, ...]:
        """G, the standardised advantage and the baseline of each sample, and V [tick, world].

        All are in the critic's unit, which first moves toward the size of these returns.
        """
        present, critic = rollout.present, self.critic
        moments = torch.arange(present[..., 0].numel(), device=self.device)
        moments = moments[present.any(dim=2).flatten()]
        count = min(math.ceil(len(rollout.action) / self.settings.minibatch), len(moments))
        parts = moments.tensor_split(count)
        judge = torch.no_grad()(lambda part: self._judge(rollout, part, afresh=False)[2:])
        judged = on_two_threads(judge, parts) if self.halved else list(map(judge, parts))
        value, baseline = (torch.cat(each) * critic.unit for each in zip(*judged, strict=True))
        value = value.new_zeros(present.shape[:2]).masked_scatter(present.any(dim=2), value)
        discount, trace_decay = self.settings.discount, self.settings.trace_decay
        returns = lambda_returns(rollout.reward, value, present, discount, trace_decay)[
            present[:-1]
        ]
        advantage = standardised(returns - baseline[: len(returns)], torch.ones_like(returns) > 0)
        size = returns.square().mean().sqrt().clamp_min(1.0) / critic.typical
        critic.change_unit(critic.unit.lerp(size, SCALE_RATE if self.optimiser.state else 1.0))
        return returns / critic.unit, advantage, baseline / critic.unit, value / critic.unit

    def losses(
        self, rollout: RolloutSegment, targets: tuple[Tensor, ...], moments: Tensor, progress: float
    ) -> dict[str, Tensor]:
        samples, hidden, value, baseline = self._judge(rollout, moments)
        returns, advantage, old_baseline = (tensor[samples] for tensor in targets[:3])
        team = at(rollout.present, moments).nonzero()[:, 0]
        clip = CLIP + (LAST_CLIP - CLIP) * progress

        def error(now: Tensor, before: Tensor) -> Tensor:
            if not self.critic.clipped:
                return (returns - now).square().mean()
            held = before + (now - before).clamp(-clip, clip)
            return torch.maximum((returns - now).square(), (returns - held).square()).mean()

        fitting = {
            "value": error(value[team], at(targets[3], moments)[team]),
            "baseline": error(baseline, old_baseline),
        }
        mean = self.actor.mean(hidden)
        if self.actor.longest_mean:
            fitting["length"] = self.actor.length_loss(mean)
        if rollout.shown is not None:
            command = self.actor.command(mean, *(view[samples] for view in rollout.seen))
            miss = nn.functional.smooth_l1_loss(command, rollout.shown[samples], beta=0.2)
            return fitting | {"imitation": miss}
        log_sigma = self.actor.log_sigma
        noise = (rollout.action[samples] - mean) / log_sigma.exp()
        log_ratio = (rollout.noise[samples].square() - noise.square()) / 2
        log_ratio = log_ratio + rollout.log_sigma - log_sigma
        gain = (advantage * rollout.drives[samples])[:, None]
        fitting["policy"] = clipped_loss(log_ratio, gain, clip)
        if self.actor.learns_deviation:
            fitting["entropy"] = -self.settings.entropy_weight * (1 - progress) * log_sigma.mean()
        return fitting
