"""How an actor that all robots share explores and learns under IAAC."""

import math
from abc import abstractmethod

import torch
from torch import Tensor, nn

from marl_core.config.body_types import ROVER
from marl_core.initial_state import count_roles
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
from trainer.networks.actor import SUMMARY, AttentionActor
from trainer.networks.encoder import UNSEEN, Vector

NEAREST = 3  # rows of each role that the critic is shown
ROWS = ("self_state", "entities", "mask")
OWN_FEATURES, ROW_FEATURES = 8, 8
DEPARTURE = 0.25  # a typical one, which the critic sees as 1
EFFECT = 0.02  # what such a departure might be worth, in standardised rewards


class Gaussian(ActorAdapter):
    """One actor for all robots: a Gaussian around its action, with a learned deviation below 1."""

    separate = False

    def __init__(
        self, scenario: Scenario, actor: nn.Module, summary: int, bearings: int = 1
    ) -> None:
        super().__init__()
        self.actor, self._summary = actor, summary
        self._decided, self.actions = 2 + 2 * bearings, 3 + 4 * bearings
        first = min(scenario.training.first_noise, 0.99)
        self.noise = nn.Parameter(torch.tensor(first).logit())
        counts = count_roles(scenario).values()
        self._rows = sum(counts) - 1
        self._shown = [min(count, NEAREST, self._rows) for count in counts]
        self.features = OWN_FEATURES + len(counts) + ROW_FEATURES * sum(self._shown) + summary

    @abstractmethod
    def decide(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> Tensor:
        """The mean action, bearings along which to judge others, and the summary: [batch, ...]."""

    @abstractmethod
    def own_loss(self, seen: Seen, choice: ActionSample) -> Tensor:
        """What the actor learns from besides the critic."""

    def perceive(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> Seen:
        missing = self._rows - mask.shape[2]  # a large fleet's number of rows varies
        entities = nn.functional.pad(entities, (0, 0, 0, missing))
        mask = nn.functional.pad(mask, (0, missing))
        rows = self_state, torch.where(mask[..., None], entities, 0.0), mask
        return dict(zip(ROWS, rows, strict=True), features=self._describe(*rows))

    def _describe(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> Tensor:
        """For the critic: the robot itself, and then the nearest rows of each role in order."""
        own = dict(zip(self.columns, self_state.unbind(dim=2), strict=True))
        other = dict(zip(self.columns, entities.unbind(dim=3), strict=True))
        rover = (own["body"] == ROVER).float()
        alone = [own[name] for name in ("x", "y", "vx", "vy", "max_speed")]
        alone += [rover, rover * own["yaw"].cos(), rover * own["yaw"].sin()]
        alone += [(own["role"] == role).float() for role in range(len(self._shown))]
        x, y = (other[axis] - own[axis][..., None] for axis in "xy")
        distance = torch.hypot(x, y)
        bearing = x / (distance + 0.1), y / (distance + 0.1)
        rows = torch.stack([x, y, *bearing, distance, other["vx"], other["vy"], mask.float()], 3)
        parts = [torch.stack(alone, dim=2)]
        for role, count in enumerate(self._shown):
            key = torch.where(mask & (other["role"] == role), distance, UNSEEN)
            key, source = key.topk(count, largest=False)
            nearest = rows.take_along_dim(source[..., None], dim=2)
            parts.append((nearest * (key < UNSEEN)[..., None]).flatten(2))
        return torch.cat(parts, dim=2)

    def explore(self, seen: Seen, generator: torch.Generator) -> Tensor:
        mean = self._decide(seen)[:, :2].permute(2, 0, 1)
        return mean + self.noise.sigmoid() * torch.randn(mean.shape, generator=generator)

    def command(self, action: Tensor) -> Tensor:
        return action  # the drive adapter clips it

    def recall(self, action: Tensor, choice: ActionSample) -> Tensor:
        return _departure(action.permute(1, 2, 0), choice.output)

    def choose(self, moment: StateBatch, generator: torch.Generator) -> ActionSample:
        decided, summary = self._decide(moment.seen).split([self._decided, self._summary], dim=1)
        mean, sigma = decided[:, :2], self.noise.sigmoid()
        noise = torch.randn(mean.shape, generator=generator).to(mean.device)
        log_density = -noise.square() / 2 - sigma.log() - math.log(2 * math.pi) / 2
        action = _departure(mean + sigma * noise, decided)
        return ActionSample(action, log_density.sum(dim=1), decided, summary.detach())

    def _decide(self, seen: Seen) -> Tensor:
        """Each robot's mean action, bearing to its goal and summary, [robot, feature, batch]."""
        present = seen["present"]
        decided = torch.zeros(*present.shape, self._decided + self._summary, device=present.device)
        if present.any():
            decided[present] = self.decide(*(seen[name][present] for name in ROWS))
        return decided.permute(1, 2, 0).contiguous()

    def loss(
        self,
        moment: StateBatch,
        choice: ActionSample,
        critic: TeammateCritic,
        context: Context,
        temperature: float,
    ) -> Tensor:
        """T log π - Q, differentiated through the robot's own action."""
        cost = temperature * choice.log_probability - critic.value_of(context, choice.action)
        counted = moment.present & ~moment.seen["zeroed"].T
        return team_sum(cost, counted) / len(cost) + self.own_loss(moment.seen, choice)

    def clip_gradients(self) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), MAX_GRADIENT_NORM)


class Continuous(Gaussian):
    """The structured attention actor."""

    warm_up, pace = 300, 0.2  # it starts out driving to its goal, which a raw critic would undo
    actor: AttentionActor

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario, AttentionActor(scenario), SUMMARY)
        self.columns = self.actor.columns

    def decide(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> Tensor:
        decision = self.actor.decide(self_state, entities, mask)
        return torch.cat([decision.action, decision.bearing, decision.summary], dim=1)

    def own_loss(self, seen: Seen, choice: ActionSample) -> Tensor:
        here = seen["present"]
        return self.actor.trust_loss(seen["self_state"][here], seen["zeroed"][here])


def _departure(action: Tensor, decided: Tensor) -> Tensor:
    """Terms that make Q a quadratic in the departure of `action` from the actor's mean.

    A robot drives hardest when it is worst off. A critic that is shown the action itself blames
    the driving, and teaches the actor to stand still. The departure tells nothing of the state.
    """
    mean, *bearings = decided.detach().split(2, dim=1)
    departure = Vector(*((action - mean) / DEPARTURE).unbind(dim=1))
    parts = [*departure]
    for line in (Vector(*bearing.unbind(dim=1)) for bearing in bearings):
        along, across = line.dot(departure), line.cross(departure)
        parts += [along, across, along.square() - 1, across.square() - 1]
    terms = torch.stack(parts, dim=1)
    return torch.cat([torch.ones_like(terms[:, :1]), EFFECT * terms], dim=1)
