"""Building the networks that a scenario's `training` section selects."""

from typing import Literal

from marl_core.config.training import BUILTIN_ARCHITECTURES
from marl_core.scenario import Scenario
from marl_core.tasks import TASKS
from trainer.networks.chase import ChaseActor
from trainer.networks.critic import SharedCritic
from trainer.networks.custom import CustomActor
from trainer.networks.direct import DetachedCritic, DirectActor
from trainer.networks.gaussian import GaussianActor, TeamCritic
from trainer.networks.general import GeneralActor
from trainer.networks.thesis import ThesisActor, ThesisCritic

type ArchitectureType = Literal["structured", "general", "thesis", "separate", "custom"]


def get_architecture_type(scenario: Scenario) -> ArchitectureType:
    """Return the selected type. Only built-in tasks have a structured actor."""
    training = scenario.training
    if training.selected_arch not in BUILTIN_ARCHITECTURES[training.algo]:
        return "custom"
    if training.selected_arch == "separate":
        return "separate"
    if training.algo == "poca" and (training.arch != "attention" or training.attention == "thesis"):
        return "thesis"
    return "structured" if scenario.task in TASKS and training.attention != "general" else "general"


def build_direct_actor(scenario: Scenario, side: str) -> DirectActor:
    """Build an actor of type "general" or "custom", which every algorithm can train."""
    if get_architecture_type(scenario) == "custom":
        return CustomActor(scenario, side, scenario.training.selected_arch)
    return GeneralActor(scenario, side)


def build_networks(scenario: Scenario, side: str) -> tuple[GaussianActor, TeamCritic]:
    if get_architecture_type(scenario) == "thesis":
        return ThesisActor(scenario), ThesisCritic(scenario)
    if get_architecture_type(scenario) == "structured":
        chase_actor = ChaseActor(scenario, side)
        return chase_actor, SharedCritic(chase_actor.width)
    actor = build_direct_actor(scenario, side)
    return actor, DetachedCritic(actor)
