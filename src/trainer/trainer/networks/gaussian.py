"""What `EncodedPoca` needs of an actor and a critic."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from marl_core.perception.observation import Observation


class GaussianActor(nn.Module, ABC):
    """Rows become a view, an encoding, a Gaussian's mean, and a command. All are batch first."""

    columns: Sequence[str]
    capacity: dict[str, int] | None = None  # the most of each role that it has room for
    max_gradient_norm: float | None = None
    longest_mean: float | None = None  # far past the action's limit, noise would explore nothing
    heavy = False  # an update is worth sharing between two threads
    learns_deviation = True  # or else it follows the scenario's schedule

    def __init__(self, width: int, mean: nn.Module | None = None) -> None:
        super().__init__()
        self.width = width
        self.log_sigma = nn.Parameter(torch.zeros(2))
        self.mean: Any = mean or nn.Linear(width, 2)

    @abstractmethod
    def observe(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> list[Tensor]:
        """The view. It has no weights, so training works it out once. Zeros must pad it."""

    @abstractmethod
    def encode(self, *seen: Tensor) -> tuple[Tensor, Tensor | None]:
        """The encoding [batch, width], and the attention on each row of the view if it has any."""

    @abstractmethod
    def command(self, action: Tensor, *seen: Tensor) -> Tensor:
        """A policy file's `action`, from the Gaussian's."""

    def attention(self, weights: Tensor, mask: Tensor, *seen: Tensor) -> Tensor:
        """A policy file's `attention`, from what `encode` gave."""
        return weights

    def trimmed(self, seen: list[Tensor]) -> list[Tensor]:
        """A view that gives the same encodings, less any rows that are padding in every sample."""
        return seen

    def length_loss(self, mean: Tensor) -> Tensor:
        """By how much means [batch, 2] exceed `longest_mean`."""
        return (mean.norm(dim=1) - (self.longest_mean or math.inf)).relu().square().mean()

    @property
    def training_columns(self) -> Sequence[str]:
        """Those that `look` takes."""
        return self.columns

    def study(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> list[Tensor]:
        """The view, and then whatever only the critic reads."""
        return self.observe(self_state, entities, mask)

    def look(self, rows: Observation) -> list[Tensor]:
        """`study`, on arrays that may hold no robot."""
        if len(rows.mask):
            return self.study(*map(torch.from_numpy, rows))
        blank = (torch.from_numpy(array).new_zeros(1, *array.shape[1:]) for array in rows)
        return [tensor[:0] for tensor in self.study(*blank)]

    def forward(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        seen = self.observe(self_state, entities, mask)
        hidden, weights = self.encode(*seen)
        action = self.command(self.mean(hidden), *seen)
        return (action,) if weights is None else (action, self.attention(weights, mask, *seen))


class TeamCritic(nn.Module, ABC):
    """A team's value and its robots' baselines, in a `unit` of reward that training adapts."""

    shares_encoder: bool
    clipped = True  # its estimates move no further in an update than the policy's ratio
    typical = 1.0  # the size of a return, in units
    unit: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("unit", torch.ones(()))

    @abstractmethod
    def forward(
        self,
        seen: list[Tensor],
        hidden: Tensor | None,
        action: Tensor,
        noise: Tensor,
        present: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """V [moment] and b [sample]. Samples are the true entries of `present` [moment, robot].

        `hidden` is the actor's encoding, and `noise` each action's standardised departure.
        """

    @abstractmethod
    def heads(self) -> list[nn.Linear]:
        """The layers that its outputs are linear in."""

    @torch.no_grad()
    def change_unit(self, unit: Tensor) -> None:
        """Go on giving the same values, in another unit."""
        for head in self.heads():
            for parameter in head.parameters():
                parameter.mul_(self.unit / unit)
        self.unit.copy_(unit)


def by_team(samples: Tensor, present: Tensor) -> Tensor:
    """From [sample, feature], [moment, robot, feature] with zeros for the absent."""
    return samples.new_zeros(*present.shape, samples.shape[1]).index_put((present,), samples)
