"""What drives the side that is not learning."""

from typing import NamedTuple, Self

import numpy as np
import torch

from marl_core.arrays import Floats
from marl_core.control.policy_file import Policy
from marl_core.control.policy_options import SCRIPTED, parse_policy_option
from marl_core.env.batched_env import BatchedEnv, Controller
from marl_core.env.controllers import create_policy_controller, create_scripted_controller
from marl_core.errors import InputError
from marl_core.scenario import Scenario
from trainer.domain_randomization import TrainingEnv
from trainer.networks.gaussian import GaussianActor


class Opponent(NamedTuple):
    """A side that does not learn: a policy file's content, or None for the scripted team."""

    side: str
    content: bytes | None

    @classmethod
    def parse(cls, text: str, scenario: Scenario) -> Self:
        """Read `FILE`, `ROLE=FILE` or `ROLE=scripted`."""
        sides = list(scenario.sides)
        if len(sides) < 2:
            raise InputError(f"--opponent: the {scenario.task_name} task has no opposing side")
        side, source = parse_policy_option(text, "role", sides)
        policy = None if source == SCRIPTED else Policy.load(source)
        if not side:
            if policy:
                policy.require_task(scenario.task_name, scenario.control_rate_hz, scenario.task_id)
            served = [each for each in sides if not policy or each in policy.info.acts_for]
            if len(served) != 1:
                raise InputError(f"--opponent {text}: name its role, as in {sides[1]}={text}")
            (side,) = served
        if policy:
            for stage in (scenario, *scenario.stages().values()):
                policy.require_scenario(stage, side)
        return cls(side, policy.content if policy else None)

    def controller(self, scenario: Scenario) -> Controller:
        if self.content is None:
            return create_scripted_controller(scenario)
        return create_policy_controller(
            Policy(self.content, "of the opponent"), scenario.sides[self.side]
        )


def actor_controller(actor: GaussianActor, side: str) -> Controller:
    """Drives a side of training episodes with an actor on the CPU, as its policy file would."""

    @torch.no_grad()
    def control(episodes: BatchedEnv) -> Floats:
        assert isinstance(episodes, TrainingEnv)
        here = episodes.state.robots.present & episodes.sides[side]
        seen = actor.look(episodes.observe(actor.training_columns)[0].select(here))
        action = np.zeros((*here.shape, 2))
        action[here] = actor.command(actor.mean(actor.encode(*seen)[0]), *seen).numpy()
        return action

    return control
