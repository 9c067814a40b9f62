"""Self-play: the sides take turns to learn, each against the others' present and past."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from marl_core.arrays import Floats
from marl_core.env.batched_env import BatchedEnv, Controller
from marl_core.env.controllers import combine_sides
from marl_core.scenario import Scenario
from trainer.domain_randomization import TrainingEnv
from trainer.opponents import Opponent, actor_controller
from trainer.poca.encoded import EncodedPoca, RolloutSegment

type Weights = dict[str, Tensor]


def snapshot(network: nn.Module) -> Weights:
    return {name: value.to("cpu", copy=True) for name, value in network.state_dict().items()}


class SelfPlay:
    """One MA-POCA learner for each side that is not `frozen`, and each one's pool of snapshots."""

    def __init__(
        self, scenario: Scenario, seed: int, device: str = "cpu", frozen: Opponent | None = None
    ) -> None:
        self.settings, sides = scenario.training.self_play, scenario.sides
        self._frozen = {frozen.side: frozen.controller(scenario)} if frozen else {}
        self.learners = {
            side: EncodedPoca(scenario, side, (len(sides) * seed + number) % 2**63, device)
            for number, side in enumerate(sides)
            if side not in self._frozen
        }
        self.pools: dict[str, list[Weights]] = {side: [] for side in self.learners}
        self._ghosts = {
            side: copy.deepcopy(each.actor).cpu() for side, each in self.learners.items()
        }

    @property
    def actors(self) -> dict[str, nn.Module]:
        return {side: learner.actor for side, learner in self.learners.items()}

    def collect(self, episodes: TrainingEnv, progress: float) -> RolloutSegment:
        """Turns change between batches of episodes. The side that has had fewer goes next."""
        if not episodes.tick:
            for side, pool in self.pools.items():
                pool += [] if pool else [snapshot(self.learners[side].actor)]
            order = sorted(
                self.learners,
                key=lambda side: self.learners[side].steps // self.settings.turn_steps,
            )
            self._learner = self.learners[order[0]]
            others = {side: self._opponent(side) for side in order[1:]}
            if (
                torch.rand((), generator=self._learner.generator)
                < self.settings.scripted_probability
            ):
                others = dict.fromkeys(others, self._learner.scripted)
            self._learner.opponent = combine_sides(others | self._frozen)
        return self._learner.collect(episodes, progress)

    def _opponent(self, side: str) -> Controller:
        """Every `swap_steps` of its own, it becomes the side's latest actor or a snapshot."""
        ghost, pool, left = self._ghosts[side], self.pools[side], 0
        act = actor_controller(ghost, side)

        def control(episodes: BatchedEnv) -> Floats:
            nonlocal left
            if left <= 0:
                left = self.settings.swap_steps
                latest, which = torch.rand(2, generator=self._learner.generator).tolist()
                if latest < self.settings.latest_probability:
                    ghost.load_state_dict(self.learners[side].actor.state_dict())
                else:
                    ghost.load_state_dict(pool[int(which * len(pool))])
            left -= int(episodes.state.robots.present[:, episodes.sides[side]].sum())
            return act(episodes)

        return control

    def update(self, segment: RolloutSegment, progress: float) -> dict[str, float]:
        side, every = self._learner.side, self.settings.snapshot_steps
        before = self._learner.steps
        losses = self._learner.update(segment, progress)
        if self._learner.steps // every > before // every:
            self.pools[side].append(snapshot(self._learner.actor))
            del self.pools[side][: -self.settings.snapshots]
        return {f"{name}_{side}": value for name, value in losses.items()}

    def networks(self) -> dict[str, nn.Module]:
        return {k: v for learner in self.learners.values() for k, v in learner.networks().items()}

    def state_dict(self) -> dict[str, Any]:
        learners = {side: learner.state_dict() for side, learner in self.learners.items()}
        return {"learners": learners, "pools": self.pools}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for side, learner in self.learners.items():
            learner.load_state_dict(state["learners"][side])
        self.pools = state["pools"]
