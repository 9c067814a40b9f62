"""The replay buffer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from marl_core.env.episode_metrics import Scores
from marl_core.errors import InputError
from trainer.iaac.behaviour import Seen

MAX_BYTES = 3 * 2**30


@dataclass
class Experience:
    """A batch of whole episodes, [tick, world, robot, ...]. `seen` has one more tick."""

    seen: Seen
    action: Tensor
    reward: Tensor
    scores: Scores

    @property
    def present(self) -> Tensor:
        return self.seen["present"]


class Transitions(NamedTuple):
    """A minibatch of whole teams, [batch, robot, ...]."""

    now: Seen
    action: Tensor
    reward: Tensor  # standardised over the whole buffer
    then: Seen


class Replay:
    """A ring of the last `capacity` batches of episodes.

    Its saved state is only the actions: episodes are a function of their number and their actions,
    so `refill` gets the rest back, and a checkpoint stays small.
    """

    def __init__(self, capacity: int, pooled: bool) -> None:
        """Rewards are standardised for each robot, or `pooled` over them all."""
        self.capacity = capacity
        self.added = 0
        self._pooled = pooled
        self._ring: dict[str, Tensor] = {}  # [place, tick, world, robot, ...]
        self._saved: Tensor | None = None  # actions that `refill` has yet to play

    def add(self, experience: Experience) -> None:
        self._put(self.added % self.capacity, experience)
        self.added += 1

    def _put(self, place: int, experience: Experience) -> None:
        present, reward = experience.present[:-1], experience.reward.double()
        sums = torch.stack([(present * reward**power).sum(dim=(0, 1)) for power in range(3)])
        parts = experience.seen | {
            "action": experience.action,
            "reward": experience.reward,
            "sums": sums,
        }
        if not self._ring:
            size = self.capacity * sum(part.nbytes for part in parts.values())
            if size > MAX_BYTES:
                raise InputError(
                    f"the replay buffer would take {size / 2**30:.1f} GB, and the limit is "
                    f"{MAX_BYTES >> 30}. Lower training.iaac.replay_steps or training.worlds"
                )
            self._ring = {k: v.new_empty(self.capacity, *v.shape) for k, v in parts.items()}
            self._seen = list(experience.seen)
        for name, part in parts.items():
            self._ring[name][place] = part

    def sample(self, count: int, generator: torch.Generator, device: str = "cpu") -> Transitions:
        """Uniformly, with replacement."""
        filled = min(self.added, self.capacity)
        _, ticks, worlds = self._ring["reward"].shape[:3]
        step = torch.randint(filled * ticks * worlds, (count,), generator=generator)
        state = step + step // (ticks * worlds) * worlds

        def pick(name: str, index: Tensor) -> Tensor:
            return self._ring[name].flatten(0, 2).index_select(0, index).to(device)

        sums = self._ring["sums"][:filled].sum(dim=(0, 2) if self._pooled else 0)
        mean, square = (sums[1:] / sums[0].clamp_min(1)).to(device)
        deviation = (square - mean.square()).clamp_min(1e-12).sqrt()
        return Transitions(
            now={name: pick(name, state) for name in self._seen},
            action=pick("action", step),
            reward=((pick("reward", step) - mean) / deviation).float(),
            then={name: pick(name, state + worlds) for name in self._seen},
        )

    def state_dict(self) -> dict[str, Any]:
        actions = self._ring["action"][: self.added].clone() if self._ring else self._saved
        return {"added": self.added, "actions": actions}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """`refill` must follow before anything is added or sampled."""
        self.added, self._saved, self._ring = state["added"], state["actions"], {}

    def refill(self, play: Callable[[int, Tensor], Experience]) -> None:
        """After a load, rebuild each batch with `play(its number, its actions)`."""
        if self._saved is not None:
            for batch in range(self.added - len(self._saved), self.added):
                self._put(batch % self.capacity, play(batch, self._saved[batch % self.capacity]))
            self._saved = None
