"""What a user's own network is written with. docs/own-task.md is the tutorial."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from marl_core.scenario import Scenario


class Network(nn.Module, ABC):
    """A robot's policy. Training adds the exploration noise and the critic.

    It is exported as it stands, so it must keep to the format of a policy file: any number of
    rows, in any order, and no memory.
    """

    columns: Sequence[str] = ("x", "y", "vx", "vy", "role")  # of docs/policy-files.md

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()

    @abstractmethod
    def forward(
        self, self_state: Tensor, entities: Tensor, mask: Tensor
    ) -> Tensor | tuple[Tensor, Tensor]:
        """The action [batch, 2], and optionally the attention on each row, [batch, row].

        `self_state` is [batch, column], `entities` [batch, row, column] and `mask` [batch, row].
        There is always a row. Those whose `mask` is false hold zeros, and must have no effect.
        Each axis of the action is clipped to [-1, 1] afterwards.
        """
