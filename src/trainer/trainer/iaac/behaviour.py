"""What IAAC needs of a kind of actor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from trainer.iaac.critic import Context, TeammateCritic

MAX_GRADIENT_NORM = 0.5  # of one actor

type Seen = dict[str, Tensor]  # [batch, robot, ...]; always `present` and the critic's `features`


class StateBatch(NamedTuple):
    """A minibatch of what teams saw."""

    seen: Seen
    present: Tensor  # [robot, batch]
    features: Tensor  # [robot, feature, batch]: standardised, in the precision of the products
    statistics: tuple[Tensor, Tensor]  # the mean and variance that did it


class ActionSample(NamedTuple):
    """Actions drawn for a minibatch."""

    action: Tensor  # [robot, action, batch], as the critic takes it
    log_probability: Tensor  # [robot, batch]
    output: Tensor  # [robot, ..., batch]: the actor's logits, or its mean and bearing
    summary: Tensor | None = None  # [robot, feature, batch]: more features, for the critic alone


class ActorAdapter(nn.Module, ABC):
    """An actor, with how it explores and how it is improved."""

    columns: Sequence[str]
    separate: ClassVar[bool]  # each robot has its own networks, and discrete actions
    actions: int  # the width of an action, as the critic takes it
    warm_up: ClassVar[int] = 0  # updates of the critic alone, before the actor's first
    pace: ClassVar[float] = 1.0  # the actor's learning rate, as a share of the critic's
    actor: nn.Module
    features: int  # that the critic takes, with the summary

    @abstractmethod
    def perceive(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> Seen:
        """What the replay buffer keeps of one tick's rows, [world, robot, ...]."""

    @abstractmethod
    def explore(self, seen: Seen, generator: torch.Generator) -> Tensor:
        """Draw actions, [world, robot, ...], in the form that the buffer keeps."""

    @abstractmethod
    def command(self, action: Tensor) -> Tensor:
        """Kept actions as planar commands, [world, robot, 2]."""

    @abstractmethod
    def recall(self, action: Tensor, choice: ActionSample) -> Tensor:
        """Kept actions as the critic takes them. `choice` is today's, for the same moments."""

    @abstractmethod
    def choose(self, moment: StateBatch, generator: torch.Generator) -> ActionSample:
        """Draw actions for a minibatch."""

    @abstractmethod
    def loss(
        self,
        moment: StateBatch,
        choice: ActionSample,
        critic: TeammateCritic,
        context: Context,
        temperature: float,
    ) -> Tensor:
        """The actors' loss, given the critic's `context` for the teammates' `choice`."""

    @abstractmethod
    def clip_gradients(self) -> None:
        """Limit each actor's gradient to MAX_GRADIENT_NORM."""


def team_sum(values: Tensor, counted: Tensor) -> Tensor:
    """The sum over robots of each one's mean over its `counted` samples. Both [robot, batch]."""
    return ((values * counted).sum(dim=1) / counted.sum(dim=1).clamp_min(1)).sum()
