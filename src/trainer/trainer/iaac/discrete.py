"""How the paper's separate actors explore and learn."""

import torch
from torch import Tensor

from marl_core.scenario import Scenario
from trainer.iaac.behaviour import (
    MAX_GRADIENT_NORM,
    ActionSample,
    ActorAdapter,
    Seen,
    StateBatch,
    team_sum,
)
from trainer.iaac.critic import Context, TeammateCritic
from trainer.networks.separate import COLUMNS, MOVES, SeparateActors
from trainer.networks.stacked import standardise

LOGIT_PENALTY = 1e-3


class Discrete(ActorAdapter):
    """Each robot draws one of five moves from its own softmax."""

    columns = COLUMNS
    separate = True
    actions = len(MOVES)
    actor: SeparateActors

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self.actor = SeparateActors(scenario)
        self.features = self.actor.features

    def perceive(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> Seen:
        features = self.actor.observe(
            *(rows.flatten(0, 1) for rows in (self_state, entities, mask))
        )
        return {"features": features.unflatten(0, mask.shape[:2])}

    def explore(self, seen: Seen, generator: torch.Generator) -> Tensor:
        actor, features = self.actor, seen["features"].permute(1, 2, 0).contiguous()
        logits = actor.logits(standardise(features, actor.mean, actor.variance))
        return _draw(logits.softmax(dim=1), generator).T.to(torch.uint8)

    def command(self, action: Tensor) -> Tensor:
        return self.actor.moves[action.long()]

    def recall(self, action: Tensor, choice: ActionSample) -> Tensor:
        return one_hot(action.T)

    def choose(self, moment: StateBatch, generator: torch.Generator) -> ActionSample:
        logits = self.actor.logits(moment.features)
        log_policy = logits.log_softmax(dim=1)
        action = one_hot(_draw(log_policy.detach().exp(), generator))
        return ActionSample(action, (log_policy * action).sum(dim=1), logits)

    def loss(
        self,
        moment: StateBatch,
        choice: ActionSample,
        critic: TeammateCritic,
        context: Context,
        temperature: float,
    ) -> Tensor:
        """log π (T log π - A), with the bracket held fixed, where A = Q(a) - sum of π Q."""
        self.actor.track(*moment.statistics)
        with torch.no_grad():
            values = critic.each_value(context)
            advantage = ((choice.action - choice.output.softmax(dim=1)) * values).sum(dim=1)
            cost = temperature * choice.log_probability - advantage
        penalty = LOGIT_PENALTY * choice.output.square().mean(dim=1)
        return team_sum(choice.log_probability * cost + penalty, moment.present)

    def clip_gradients(self) -> None:
        gradients = [value.grad for value in self.parameters() if value.grad is not None]
        squares = torch.stack([each.square().sum(dim=(1, 2), keepdim=True) for each in gradients])
        factor = (MAX_GRADIENT_NORM / (squares.sum(dim=0).sqrt() + 1e-6)).clamp_max(1.0)
        for gradient in gradients:
            gradient.mul_(factor)


def one_hot(moves: Tensor) -> Tensor:
    """From [robot, batch], [robot, move, batch]."""
    return (
        moves.contiguous()[:, None] == torch.arange(len(MOVES), device=moves.device)[:, None]
    ).float()


def _draw(policy: Tensor, generator: torch.Generator) -> Tensor:
    """From probabilities [robot, move, batch], moves [robot, batch]."""
    unit = torch.rand(len(policy), 1, policy.shape[2], generator=generator).to(policy.device)
    return (policy[:, :-1].cumsum(dim=1) <= unit).sum(dim=1)
