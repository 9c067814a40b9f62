"""The update that all of MA-POCA's networks share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from marl_core.config.training import Training
from marl_core.env.episode_metrics import Scores
from trainer.devices import on_two_threads

CLIP = 0.2


@dataclass
class RolloutBase:
    """What one side did in some ticks. States have one more tick than actions and rewards."""

    present: Tensor  # [tick + 1, world, robot]
    reward: Tensor  # [tick, world]: the side's reward plus its robots' own
    scores: Scores


class Poca[Actor: nn.Module, Critic: nn.Module, Batch: RolloutBase](ABC):
    """One side's learner. Its schedules are functions of `progress`, from 0 to 1."""

    weights: ClassVar[dict[str, float]]  # of each loss that does not count as 1
    betas = 0.9, 0.99
    max_gradient_norm: float | None = 1.0
    # Whether two threads each take half of a minibatch. A sum of two gradients is the same in
    # either order, so the result depends neither on their timing nor on the number of cores.
    halved = False

    def __init__(
        self, build: Callable[[], tuple[Actor, Critic]], settings: Training, seed: int, device: str
    ) -> None:
        self.settings, self.device = settings, device
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.actor, self.critic = build()
        parameters = [*self.actor.to(device).parameters(), *self.critic.to(device).parameters()]
        self.optimiser = torch.optim.Adam(parameters, betas=self.betas, fused=True)
        self.generator = torch.Generator().manual_seed(seed)

    @abstractmethod
    def targets(self, rollout: Batch) -> tuple[Tensor, ...]:
        """What the losses aim at, worked out once before the first epoch."""

    @abstractmethod
    def losses(
        self, rollout: Batch, targets: tuple[Tensor, ...], moments: Tensor, progress: float
    ) -> dict[str, Tensor]:
        """For a minibatch of whole teams, at these `moments`."""

    def learning_rate(self, progress: float) -> float:
        return self.settings.learning_rate * (1 - progress)

    def noise(self, progress: float) -> float:
        """The deviation of exploration, where it is not learned. It shrinks geometrically."""
        first, last = self.settings.first_noise, self.settings.last_noise
        return float(first * (last / first) ** progress)

    def update(self, rollout: Batch, progress: float) -> dict[str, float]:
        """Learn from one rollout. Returns the mean of each loss."""
        self.optimiser.param_groups[0]["lr"] = self.learning_rate(progress)
        present = rollout.present[:-1].flatten(0, 1)
        occupied = present.any(dim=1).nonzero()[:, 0]
        if not len(occupied):
            return {}
        parts = min(math.ceil(present.sum() / self.settings.minibatch), len(occupied))
        rollout = replace(rollout, **{k: self._moved(v) for k, v in vars(rollout).items()})
        targets, history = self.targets(rollout), []
        sizes = present.sum(dim=1)

        def descend(part: tuple[Tensor, float]) -> dict[str, Tensor]:
            """Add the gradient of some moments, which hold a share of the minibatch's samples."""
            losses = self.losses(rollout, targets, part[0], progress)
            losses = {name: part[1] * loss for name, loss in losses.items()}
            torch.stack([self.weights.get(k, 1) * v for k, v in losses.items()]).sum().backward()
            return losses

        for _ in range(self.settings.epochs):
            order = occupied[torch.randperm(len(occupied), generator=self.generator)]
            for moments in order.to(self.device).tensor_split(parts):
                self.optimiser.zero_grad()
                if self.halved and len(moments) > 1:
                    first, second = on_two_threads(descend, halves(moments, sizes))
                    losses = {name: first[name] + second[name] for name in first}
                else:
                    losses = descend((moments, 1.0))
                for network in (self.actor, self.critic) if self.max_gradient_norm else ():
                    nn.utils.clip_grad_norm_(network.parameters(), self.max_gradient_norm or 0)
                self.optimiser.step()
                history.append(torch.stack(list(losses.values())).detach())
        return dict(zip(losses, torch.stack(history).mean(dim=0).tolist(), strict=True))

    def _moved(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._moved, value))
        return value.to(self.device) if isinstance(value, Tensor) else value

    def networks(self) -> dict[str, nn.Module]:
        return {"actor": self.actor, "critic": self.critic}

    def state_dict(self) -> dict[str, Any]:
        """Everything that the next update depends on."""
        parts = {name: network.state_dict() for name, network in self.networks().items()}
        return parts | {
            "optimiser": self.optimiser.state_dict(),
            "generator": self.generator.get_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, network in self.networks().items():
            network.load_state_dict(state[name])
        self.optimiser.load_state_dict(state["optimiser"])
        self.generator.set_state(state["generator"])


def halves(moments: Tensor, sizes: Tensor) -> list[tuple[Tensor, float]]:
    """Two parts of about equal work, each with its share of the samples. `sizes` is by moment.

    The small teams go together, so that their part needs less padding.
    """
    sizes, order = sizes[moments].sort(stable=True)
    work = sizes.square().cumsum(dim=0)
    cut = int((2 * work <= work[-1]).sum().clamp(1, len(moments) - 1))
    share = float(sizes[:cut].sum() / sizes.sum())
    return [(moments[order[:cut]], share), (moments[order[cut:]], 1 - share)]


def clipped_loss(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """PPO's, with a probability ratio for each axis of the action, [sample, 2]."""
    ratio = log_ratio.exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def standardised(advantage: Tensor, counted: Tensor) -> Tensor:
    spread, mean = torch.std_mean(advantage[counted], correction=0)
    return (advantage - mean) / (spread + 1e-8)


def at(tensor: Tensor, moments: Tensor) -> Tensor:
    """Pick from [tick, world, ...] by moment: tick * worlds + world."""
    return tensor.flatten(0, 1).index_select(0, moments)


def joined(tensors: list[Tensor]) -> Tensor:
    """Concatenate, padding the other axes with zeros: a large fleet's number of rows varies."""
    shape = map(max, zip(*(tensor.shape[1:] for tensor in tensors), strict=True))
    whole = tensors[0].new_zeros(sum(map(len, tensors)), *shape)
    for target, tensor in zip(whole.split(list(map(len, tensors))), tensors, strict=True):
        target[tuple(map(slice, tensor.shape))] = tensor
    return whole
