"""A scenario's `training` section. docs/training.md describes each key."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from marl_core.config.faults import KINDS, validate_fault_kind
from marl_core.plugins import require_known
from marl_core.schema import CountRange, FactorRange, Plugin, Section, Share

BUILTIN_ARCHITECTURES = {"poca": ("attention", "cnn", "mlp"), "iaac": ("attention", "separate")}


def validate_architecture(arch: str, error_label: str = "network", algo: str | None = None) -> str:
    """Accept a built-in name, an entry point or a file path. Nothing is imported."""
    builtin = (
        BUILTIN_ARCHITECTURES[algo]
        if algo
        else sorted(set().union(*BUILTIN_ARCHITECTURES.values()))
    )
    require_known("network", arch, builtin, error_label)
    return arch


class IaacTraining(Section):
    """The keys that only IAAC reads. docs/iaac.md says which defaults are from its paper."""

    arch: Annotated[
        Plugin, AfterValidator(lambda arch: validate_architecture(arch, algo="iaac"))
    ] = "attention"
    critic: Literal["attention", "uniform"] = "attention"
    discount: Share | None = None  # None for `training.discount`
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    temperature: float = Field(default=0.01, ge=0, le=10)
    target_rate: float = Field(default=0.01, gt=0, le=1)
    weight_decay: float = Field(default=0.0, ge=0, le=1)
    minibatch: int = Field(default=1024, ge=16, le=65536)
    steps_per_update: int = Field(default=1200, ge=1)
    replay_steps: int = Field(default=1_000_000, ge=1)
    precision: Literal["auto", "float32"] = "auto"


class SelfPlayTraining(Section):
    """The keys that only self-play reads. The first five defaults are ML-Agents'."""

    turn_steps: int = Field(default=100_000, ge=1)
    snapshot_steps: int = Field(default=20_000, ge=1)
    snapshots: int = Field(default=10, ge=1, le=1000)
    swap_steps: int = Field(default=2_000, ge=1)
    latest_probability: Share = 0.5
    scripted_probability: Share = 0.0
    milestones: int = Field(default=4, ge=0, le=20)
    crossplay_episodes: int = Field(default=32, ge=2, le=4096)


class ScheduleStage(Section):
    """From training step `step` on, these keys override the scenario's."""

    step: int = Field(ge=0)
    settings: dict[str, Any] = Field(default={})
    link: dict[str, Any] = Field(default={})
    arena: float | None = None


class Training(Section):
    """The configuration of `marl train`. No key affects evaluation."""

    algo: Literal["poca", "iaac"] = "poca"
    arch: Annotated[
        Plugin, AfterValidator(lambda arch: validate_architecture(arch, algo="poca"))
    ] = "attention"
    attention: Literal["structured", "general", "thesis"] = "structured"
    iaac: IaacTraining = Field(default_factory=IaacTraining)
    self_play: SelfPlayTraining = Field(default_factory=SelfPlayTraining)
    schedule: list[ScheduleStage] = Field(default=[], max_length=1000)
    steps: int = Field(default=6_000_000, ge=1)
    worlds: int = Field(default=128, ge=1, le=16384)
    episode_seconds: float | None = Field(default=None, gt=0, le=600)
    robots: CountRange | None = None
    arena_factor: FactorRange = (1.0, 1.0)
    speed_factor: FactorRange = (1.0, 1.0)
    dynamics_factor: FactorRange = (0.85, 1.15)
    leave_probability: Share = 0.0
    fault_probability: Share = 0.0
    fault_kinds: list[Annotated[str, AfterValidator(validate_fault_kind)]] = Field(
        default=list(KINDS), min_length=1
    )
    clearance: float = Field(default=0.0, ge=0, le=1)
    own_reward_weight: float = Field(default=1.0, ge=0)
    neighbour_velocity: bool = True
    discount: Share = 0.95
    trace_decay: Share = 0.7
    learning_rate: float = Field(default=3e-3, gt=0, le=1)
    epochs: int = Field(default=1, ge=1, le=100)
    minibatch: int = Field(default=2048, ge=16)
    buffer_steps: int | None = Field(default=None, ge=1)  # None for a whole batch of episodes
    imitation_steps: int = Field(default=0, ge=0)
    entropy_weight: float = Field(default=0.005, ge=0, le=1)
    first_noise: float = Field(default=0.3, gt=0, le=2)
    last_noise: float = Field(default=0.1, gt=0, le=2)

    @property
    def selected_arch(self) -> str:
        """The `arch` value of the selected algorithm."""
        return self.arch if self.algo == "poca" else self.iaac.arch

    @model_validator(mode="after")
    def _validate_schedule(self) -> Self:
        if any(previous.step >= stage.step for previous, stage in pairwise(self.schedule)):
            raise ValueError("schedule: each step must come after the previous step")
        return self
