"""What the general actor and users' own networks share: both learn from nothing."""

from abc import ABC

import torch
from torch import Tensor, nn

from trainer.networks.critic import SharedCritic
from trainer.networks.gaussian import GaussianActor
from trainer.networks.general_view import GeneralView


class DirectActor(GaussianActor, ABC):
    """Its Gaussian is over the command itself.

    Its encoding starts with `width` features, and `study` ends with the digest of its `view`.
    """

    max_gradient_norm = 1.0
    longest_mean = 1.6
    learns_deviation = False

    def __init__(self, view: GeneralView, width: int, mean: nn.Module) -> None:
        super().__init__(width, mean)
        self.view = view
        self.log_sigma.requires_grad_(False)

    def command(self, action: Tensor, *seen: Tensor) -> Tensor:
        return action.clamp(-1.0, 1.0)


class DetachedCritic(SharedCritic):
    """It reads the actor's features beside a digest of the rows, and leaves the actor alone.

    The value's gradient is far steadier than the policy's, and would drown it from a fresh start.
    """

    clipped = False

    def __init__(self, actor: DirectActor) -> None:
        super().__init__(actor.width + actor.view.digest_features)
        self._width = actor.width

    def read(self, seen: list[Tensor], hidden: Tensor) -> Tensor:
        return torch.cat([hidden.detach()[:, : self._width], seen[-1]], dim=1)
