"""The runs of the three experiments."""

from dataclasses import dataclass, field
from typing import Any

from marl_core.scenario import Scenario
from trainer.method import Method

ARCHS = ("attention", "cnn", "mlp")
SWITCHED = ("attention", "cnn")  # those that the thesis also trains with obstacles on and off
PHASES = 4  # off, on, off, on
# Each team's count, in teams that training never draws. The arena stays as it is.
UNSEEN = {"spread": ((1,), (6,), (8,), (12,)), "tag": ((1, 2), (4, 6), (6, 8))}


@dataclass(frozen=True)
class Design:
    """The sizes of an experiment."""

    seeds: int = 3
    steps: int = 2_000_000
    seconds: float | None = None  # of an episode, in place of the scenario's
    final_episodes: int = 16  # in PyBullet
    fast_episodes: int = 64  # at each switch of the obstacles
    unseen_episodes: int = 16  # for each team that training never drew
    training: dict[str, Any] = field(default_factory=dict)  # in place of the scenario's keys

    def scenario(self, paper: Scenario, arch: str = "attention", **keys: Any) -> Scenario:
        training = paper.training.model_dump() | {"steps": self.steps} | self.training | keys
        seconds = self.seconds or paper.episode_seconds
        return Method("poca", arch).applied_to(
            paper.changed(training=training, episode_seconds=seconds)
        )

    def evasion(self, paper: Scenario, arch: str, switching: bool = False) -> Scenario:
        """Evaders against a frozen pursuer, which needs no cross-play to show its progress."""
        counts = [0, list(paper.settings.model_dump()["obstacles"])]
        schedule = [
            {"step": step, "settings": {"obstacles": counts[phase % 2]}}
            for phase, step in enumerate(self.switches)
        ]
        return self.scenario(
            paper, arch, self_play={"milestones": 0}, schedule=schedule * switching
        )

    @property
    def switches(self) -> list[int]:
        """The first step of each phase."""
        return [phase * self.steps // PHASES for phase in range(PHASES)]


QUICK = Design(
    seeds=1,
    steps=4_000,
    seconds=3.0,
    final_episodes=2,
    fast_episodes=4,
    unseen_episodes=2,
    training={
        "worlds": 6,
        "self_play": {"turn_steps": 500, "milestones": 1, "crossplay_episodes": 2},
    },
)
