"""The cases of the experiment, and the teams that meet them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from marl_core.config.faults import KINDS, Fault
from marl_core.control.policy_options import SCRIPTED
from marl_core.scenario import Scenario

WITH_FAULTS, WITHOUT_FAULTS = "with-faults", "without-faults"
KIND, COUNT, LOSS, DELAY = "fault", "zeroed robots", "loss", "delay, s"


class Team(NamedTuple):
    """A policy, by the name of its training or SCRIPTED, and whether the guard is on."""

    policy: str
    guard: bool

    @property
    def label(self) -> str:
        if self.policy == SCRIPTED:
            return "dispatcher"
        return f"trained {self.policy.replace('-', ' ')}, guard {'on' if self.guard else 'off'}"


TEAMS = (
    *(Team(policy, guard) for policy in (WITH_FAULTS, WITHOUT_FAULTS) for guard in (True, False)),
    Team(SCRIPTED, True),
)


class Case(NamedTuple):
    """One row of a sweep's table."""

    sweep: str
    value: str
    scenario: Scenario
    episodes: int

    def applies_to(self, team: Team) -> bool:
        """The dispatcher is central, so it has no link to lose."""
        return team.policy != SCRIPTED or self.scenario.link.perfect


@dataclass(frozen=True)
class Design:
    """The sizes of the experiment. A sweep with no values is left out."""

    episodes: int
    seconds: float | None = None  # of an episode, in place of the scenario's
    steps: int | None = None  # of a training, likewise
    kinds: tuple[str, ...] = KINDS
    scale: int = 3  # of the fleet in which several robots fail; it gets that many fewer episodes
    counts: tuple[int, ...] = (1, 2, 4, 6)
    losses: tuple[float, ...] = (0.1, 0.3, 0.6, 0.9)
    delays: tuple[float, ...] = (0.1, 0.2, 0.5, 1.0)

    def cases(self, rescue: Scenario) -> Iterator[Case]:
        """Each sweep starts with its healthy case. Faults last from 1 s to the end."""
        base = rescue.changed(episode_seconds=self.seconds or rescue.episode_seconds)
        yield Case(KIND, "none", base, self.episodes)
        for kind in self.kinds:
            fault = Fault(robot=base.robots[0].name, kind=kind)
            yield Case(KIND, kind, base.with_faults([fault]), self.episodes)

        fleet = base.with_robots(self.scale * len(base.robots))
        # Each role fails in proportion to its size, so that none is wiped out early.
        order = sorted(fleet.robots, key=lambda robot: (robot.index + 0.5) / robot.team.count[1])
        episodes = min(max(self.episodes // self.scale, 3), self.episodes)
        for count in self.counts and (0, *self.counts):
            faults = [Fault(robot=robot.name, kind="zero") for robot in order[:count]]
            yield Case(COUNT, str(count), fleet.with_faults(faults), episodes)

        for sweep, key, values in ((LOSS, "loss", self.losses), (DELAY, "delay", self.delays)):
            for value in values and (0.0, *values):
                link = base.link.model_dump() | {key: value}
                yield Case(sweep, f"{value:g}", base.changed(link=link), self.episodes)


DESIGNS = {  # each takes up to about ten minutes of one core, after the training
    "fast": Design(episodes=100),
    "pybullet": Design(episodes=5),
    "ros": Design(3, seconds=15.0, scale=2, counts=(2,), losses=(0.3,), delays=(0.2,)),
}
_TRIAL = Design(2, seconds=3.0, steps=1, kinds=("zero",), counts=(), losses=(), delays=())
QUICK = {
    "fast": replace(_TRIAL, seconds=10.0, scale=2, counts=(2,), losses=(0.3,), delays=(0.2,)),
    "pybullet": replace(_TRIAL, seconds=10.0),
    "ros": _TRIAL,
}
