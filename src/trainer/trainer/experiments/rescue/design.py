"""The runs of the experiment, and the figures that the paper prints for them."""

from dataclasses import dataclass, field
from typing import Any

from marl_core.scenario import Scenario
from trainer.method import Method

CRITICS = ("attention", "uniform")
TASKS = ("1 (injured)", "2 (lost)")
BROKEN = ("information0", "medicine0")  # for each task, the robot that it does not need

# By critic. In Tables 2 and 4, each task's (share of food0, chi-squared).
PUBLISHED_SHARES = {
    "attention": ((0.526, 0.32), (0.441, 1.77)),
    "uniform": ((0.903, 80.64), (0.085, 81.39)),
}
PUBLISHED_FAULTY_SHARES = {
    "attention": ((0.536, 0.505), (0.495, 0.009)),
    "uniform": ((0.909, 74.6), (0.068, 76.9)),
}
PUBLISHED_AWKWARD = {  # Table 3: [task][food robot]
    "attention": ((0.15, 0.10), (0.15, 0.15)),
    "uniform": ((0.45, 0.35), (0.45, 0.50)),
}
PUBLISHED_DISTANCE_GAP = -0.09  # Figure 9: attention less uniform, after all the training


@dataclass(frozen=True)
class Design:
    """The sizes of the experiment, in episodes. The defaults are the paper's, but for the seeds."""

    seeds: int = 3
    episodes: int = 25_000
    early: int = 5_000  # Figure 9's first test comes after this many
    counted: int = 80  # tests for Tables 2 and 4
    tests: tuple[int, ...] = (25, 50, 75, 100, 125, 150)  # for Figure 9; Table 3 takes the last
    training: dict[str, Any] = field(default_factory=dict)  # in place of the scenario's keys

    def scenario(self, paper: Scenario, critic: str, step_cost: bool) -> Scenario:
        """What one run trains on."""
        training = paper.training.model_dump() | {"steps": steps_in(paper, self.episodes)}
        settings = paper.settings.model_dump() | ({} if step_cost else {"step_cost": 0.0})
        iaac = training["iaac"] | self.training.get("iaac", {})
        training |= self.training | {"iaac": iaac}
        changed = paper.changed(training=training, settings=settings)
        return Method("iaac", "separate", critic).applied_to(changed)


QUICK = Design(
    seeds=2,
    episodes=120,
    early=40,
    counted=20,
    tests=(10, 20),
    training={"worlds": 40, "iaac": {"minibatch": 64}},
)


def steps_in(scenario: Scenario, episodes: int) -> int:
    return episodes * scenario.ticks * len(scenario.robots)
