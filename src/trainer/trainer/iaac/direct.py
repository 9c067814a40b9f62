"""How the general attention actor, or a user's own network, learns under IAAC."""

import torch
from torch import Tensor

from marl_core.perception.observation import COLUMN, COLUMNS
from marl_core.scenario import ALL, Scenario
from trainer.iaac.behaviour import ActionSample, Seen
from trainer.iaac.continuous import Gaussian
from trainer.networks.direct import DirectActor
from trainer.networks.registry import build_direct_actor


class Direct(Gaussian):
    """It has no one goal, so the critic judges departures along each role's nearest row."""

    columns = COLUMNS
    warm_up, pace = 200, 0.3
    actor: DirectActor

    def __init__(self, scenario: Scenario) -> None:
        actor = build_direct_actor(scenario, ALL)
        super().__init__(scenario, actor, actor.view.digest_features, len(actor.view.shown))
        self._taken = [COLUMN[name] for name in actor.training_columns]

    def decide(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> Tensor:
        actor = self.actor
        seen = actor.study(self_state[:, self._taken], entities[..., self._taken], mask)
        mean = actor.mean(actor.encode(*seen)[0])
        return torch.cat([mean, actor.view.bearings(seen[-1]), seen[-1]], dim=1)

    def own_loss(self, seen: Seen, choice: ActionSample) -> Tensor:
        return self.actor.length_loss(choice.output[:, :2].movedim(1, 2).flatten(0, 1))
