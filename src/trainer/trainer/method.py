"""Choosing how a run learns: its algorithm, actor and critic."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol, Self

from torch import nn

from marl_core.config.training import BUILTIN_ARCHITECTURES, validate_architecture
from marl_core.env.controllers import has_scripted_team
from marl_core.errors import InputError, unknown
from marl_core.scenario import Scenario
from trainer.domain_randomization import TrainingEnv, apply_training_overrides
from trainer.examples import first_tick
from trainer.iaac.learner import Iaac
from trainer.networks.registry import get_architecture_type
from trainer.opponents import Opponent
from trainer.poca.encoded import EncodedPoca
from trainer.poca.summarised import SummarisedPoca
from trainer.self_play import SelfPlay

# The schema's defaults suit actors that start out skilled. These are for those that do not.
FROM_SCRATCH = {
    "learning_rate": 6e-3,
    "trace_decay": 0.9,
    "minibatch": 1024,
    "buffer_steps": 8192,
    "first_noise": 0.6,
    "last_noise": 0.15,
}


class Learner(Protocol):
    """An algorithm, as the run loop drives it. `progress` goes from 0 to 1."""

    @property
    def actors(self) -> dict[str, nn.Module]:
        """By the side that each one drives."""

    def networks(self) -> dict[str, nn.Module]:
        """Everything that has weights."""

    def collect(self, episodes: TrainingEnv, progress: float, /) -> Any:
        """Play all or part of a batch, for `scores` and `present` [tick + 1, world, robot]."""

    def update(self, collected: Any, progress: float, /) -> dict[str, float]:
        """Learn from what `collect` gave. Returns the losses."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Method:
    """The options of `marl train`. One that is None is left to the scenario."""

    algo: str | None = None
    arch: str | None = None
    critic: str | None = None

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        training = scenario.training
        if training.algo == "poca":
            return cls("poca", training.arch, "attention")
        return cls("iaac", training.iaac.arch, training.iaac.critic)

    def by_name(self) -> dict[str, str | None]:
        """The options, with a network's file named as it would be in any folder."""
        return asdict(self) | {"arch": self.arch and Path(self.arch).name}

    def applied_to(self, scenario: Scenario) -> Scenario:
        """The scenario with these choices in its `training` section, and their defaults."""
        training = scenario.training.model_dump()
        training["algo"] = self.algo or training["algo"]
        if self.arch is not None:
            validate_architecture(self.arch, "--arch")
        if training["algo"] == "iaac":
            if (
                self.arch in BUILTIN_ARCHITECTURES["poca"]
                and self.arch not in BUILTIN_ARCHITECTURES["iaac"]
            ):
                raise InputError(f"--arch {self.arch} needs --algo poca")
            given = {"arch": self.arch, "critic": self.critic}
            training["iaac"] |= {key: value for key, value in given.items() if value}
        else:
            for option, value in (("arch", self.arch), ("critic", self.critic)):
                if value in ("separate", "uniform"):
                    raise InputError(f"--{option} {value} needs --algo iaac")
            training["arch"] = self.arch or training["arch"]
        applied = scenario.changed(training=training)
        if get_architecture_type(applied) in ("general", "custom"):
            unset = FROM_SCRATCH.keys() - scenario.training.model_fields_set
            return scenario.changed(training=training | {key: FROM_SCRATCH[key] for key in unset})
        return applied


def get_training_scenario(scenario: Scenario) -> Scenario:
    """What a learner practises on."""
    if Method.of(scenario).arch == "separate":  # they serve one team, so they train on that team
        scenario = scenario.changed(training=scenario.training.model_dump() | {"robots": None})
    return apply_training_overrides(scenario)


def make_learner(
    scenario: Scenario, seed: int, opponent: Opponent | None = None, device: str = "cpu"
) -> Learner:
    """A competitive task learns by self-play, unless one side is a frozen `opponent`."""
    practice, sides = get_training_scenario(scenario), scenario.sides
    for side, slots in sides.items():
        if not slots.any():
            raise InputError(f"teams: training needs a robot of the role {side}")
    _require_trainable(practice)
    if scenario.training.algo == "iaac":
        if len(sides) > 1:
            raise InputError(f"--algo iaac is for cooperative tasks, not for {scenario.task_name}")
        if scenario.training.schedule:
            raise InputError("training.schedule needs --algo poca: IAAC replays old episodes")
        return Iaac(practice, seed, device)
    playing = [side for side in sides if not opponent or side != opponent.side]
    if len(playing) > 1:
        return SelfPlay(practice, seed, device, opponent)
    if get_architecture_type(scenario) == "structured" and not opponent:
        return SummarisedPoca(practice, seed, device)
    learner = EncodedPoca(practice, playing[0], seed, device)
    learner.opponent = opponent and opponent.controller(practice)
    return learner


def _require_trainable(scenario: Scenario) -> None:
    """What a user's own task may lack, said before a folder is made."""
    training, contested = scenario.training, scenario.task_type.contested
    for key, value in (
        ("imitation_steps", training.algo == "poca" and training.imitation_steps),
        ("self_play.scripted_probability", contested and training.self_play.scripted_probability),
    ):
        if value and not has_scripted_team(scenario):
            raise InputError(f"training.{key}: task {scenario.task_name} has no `scripted` method")
    if contested not in (None, *(metrics := first_tick(scenario).compute_scores())):
        raise InputError(f"task {scenario.task_name}: {unknown('`contested`', contested, metrics)}")
