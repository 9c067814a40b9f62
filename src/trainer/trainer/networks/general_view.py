"""What a robot sees in any task: itself, and the nearest rows of each role."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from marl_core.config.body_types import OBJECT, PUCK, ROVER
from marl_core.dynamics.geometry import passes_over
from marl_core.initial_state import count_max_roles
from marl_core.scenario import ALL, Scenario
from trainer.networks.encoder import FORESIGHT, UNSEEN, Vector

_LEADING = ("x", "y", "vx", "vy", "age", "role", "index")
COLUMNS = (*_LEADING, "z", "yaw", "radius", "max_speed", "body", "arena")
AGE, ROLE, INDEX = 4, 5, 6
# A row's features follow these, which the networks do not see.
LIVE, SOURCE, FAR, TOWARD, FEATURES = 0, 1, 2, slice(3, 5), slice(5, None)
OWN_VECTORS = 2  # the robot's own features follow its velocity and its heading: all x, then all y
NEAREST = 8  # rows of each role
SOFTENING = 0.2  # m within which a bearing shrinks to nothing
# Features that change when the world is turned or the robots are renumbered count for less, so
# that a network first learns what holds in any frame. It can still learn the rest.
FRAMED = 0.25
FRAMED_TOWARD = slice(-7, -5)
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class GeneralView:
    """It holds as many rows of each role as training does, up to NEAREST.

    A larger fleet then looks like one that the network knows. It has no weights.
    """

    columns = COLUMNS

    def __init__(self, scenario: Scenario, side: str) -> None:
        ours = {team.role for team in scenario.teams} if side == ALL else {side}
        counts = [n - (ours == {role}) for role, n in count_max_roles(scenario).items()]
        self.shown = {role: min(n, NEAREST) for role, n in enumerate(counts) if n > 0} or {0: 1}
        self._roles = len(scenario.task_type.robot_roles)
        self._neighbour_velocity = scenario.training.neighbour_velocity
        self.own_features, self.row_features = 16 + self._roles, 19 + 2 * len(self.shown)
        self.digest_features = self.own_features + 2 * self.row_features * len(self.shown)

    def of(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> list[Tensor]:
        """The robot's own features [batch, feature], and rows by role, [batch, feature, row]."""
        own = dict(zip(COLUMNS, self_state.T.contiguous().unbind(), strict=True))
        rows, source = _nearest(self_state, entities, mask, self.shown, self._neighbour_velocity)
        other, live = dict(zip(COLUMNS, rows.unbind(), strict=True)), (source > 0).float()
        speed, rover = own["max_speed"].clamp_min(0.01), (own["body"] == ROVER).float()
        velocity = Vector(own["vx"], own["vy"]).scaled(1 / speed)
        heading = Vector(own["yaw"].cos(), own["yaw"].sin()).scaled(rover)
        place, arena = Vector(own["x"], own["y"]), own["arena"].clamp_min(0.01)
        edge = [axis.sign() * (2 * (axis.abs() - arena)).clamp_max(1.0).exp() for axis in place]
        framed = [*velocity, *heading, *(axis.clamp(-2, 2) for axis in place.scaled(1 / arena))]
        alone = [velocity.x, heading.x, velocity.y, heading.y]
        alone += [velocity.length(), velocity.dot(heading), speed / 2, own["radius"], *edge]
        alone += [rover, (own["body"] == PUCK).float()]
        alone += [(own["role"] == role).float() for role in range(self._roles)]
        alone += [FRAMED * feature for feature in (*framed, *_numbered(own["index"]))]

        offset = Vector(other["x"], other["y"])
        distance = offset.length()
        toward, far = offset.scaled(1 / (distance + SOFTENING)), distance.log1p()
        pace = Vector(other["vx"], other["vy"]).scaled(1 / speed)
        gap = distance - other["radius"] - own["radius"]
        passes = passes_over(other["z"] - own["z"]) & (other["body"] != OBJECT)
        features = [live, source.float(), far, *toward]
        features += [2 * far - 1.5, 2 * (2 * distance).tanh() - 1, 2 * (-4 * gap.relu()).exp()]
        features += [other["radius"], passes.float(), (other["index"] == own["index"]).float()]
        for vector in (velocity, pace, heading):
            features += [toward.dot(vector), toward.cross(vector)]
        features += _rivalry(offset, distance, live, list(self.shown.values()))
        framed = [
            *toward,
            *pace,
            *_numbered(other["index"]),
            (other["index"] - own["index"]).sign(),
        ]
        features += [FRAMED * feature for feature in framed]
        return [torch.stack(alone).T, torch.stack(features).movedim(-1, 0)]

    def digest(self, own: Tensor, rows: Tensor) -> Tensor:
        """For the critic: the robot, and each role's first and mean row. [batch, feature]."""
        parts = [own.T[2 * OWN_VECTORS :]]
        for role in rows.movedim(0, -1).split(list(self.shown.values()), dim=1):
            real = role[FEATURES] * role[LIVE]
            parts += [real[:, 0], real.mean(dim=1)]
        return torch.cat(parts).T

    def bearings(self, digest: Tensor) -> Tensor:
        """Toward each role's first row, [batch, 2 * role], from the features that end a row."""
        rows = digest[:, self.own_features :].unflatten(1, (-1, 2, self.row_features))
        return rows[:, :, 0, FRAMED_TOWARD].flatten(1) / FRAMED


def _nearest(
    self_state: Tensor, entities: Tensor, mask: Tensor, shown: Mapping[int, int], moving: bool
) -> tuple[Tensor, Tensor]:
    """[column, row, batch] with positions as offsets, and each row's source, or 0 for padding.

    A row with the robot's own index counts as the nearest: a task may pair them by it.
    """
    own, spare = self_state[:, None], max(shown.values())
    rows = torch.cat([own.expand(-1, spare, -1), torch.where(mask[..., None], entities, own)], 1)
    live = torch.cat([mask.new_zeros(mask.shape[0], spare), mask], dim=1)
    velocity = rows[..., 2:4] * float(moving)
    here = own[..., :2] + own[..., 2:4] * own[..., AGE, None].clamp(0.0, FORESIGHT)
    offset = rows[..., :2] + velocity * rows[..., AGE, None].clamp(0.0, FORESIGHT) - here
    key = offset.square().sum(dim=2)
    key = torch.where(rows[..., INDEX] == own[..., INDEX], -1 / (1 + key), key)
    picked = [
        torch.where(live & (rows[..., ROLE] == role), key, UNSEEN).topk(count, largest=False)
        for role, count in shown.items()
    ]
    key, source = (torch.cat(parts, dim=1) for parts in zip(*picked, strict=True))
    source = source * (key < UNSEEN)
    rows = torch.cat([offset, velocity, rows[..., AGE:]], dim=2)
    rows = rows.gather(1, source[..., None].expand(-1, -1, len(COLUMNS)))
    return rows.permute(2, 1, 0).contiguous(), (source - spare + 1).clamp_min(0).T.contiguous()


def _rivalry(offset: Vector, distance: Tensor, live: Tensor, counts: list[int]) -> list[Tensor]:
    """For each role, how near its nearest other row is to each row, and whether we are nearer.

    These stand in for attention among the rows, and are worked out once, not in every update.
    """
    apart = Vector(*(axis[:, None] - axis for axis in offset)).length()  # [other, row, batch]
    itself = torch.eye(len(live), device=live.device)[..., None]
    apart = apart + 1e3 * (itself + 1 - live[:, None])
    nearest = [part.amin(dim=0) for part in apart.split(counts)]
    return [f for each in nearest for f in (2 * each.tanh() - 1, (2 * (each - distance)).tanh())]


def _numbered(index: Tensor) -> Vector:
    """A point on a circle, well apart from those of the other small numbers."""
    return Vector((GOLDEN_ANGLE * index).cos(), (GOLDEN_ANGLE * index).sin())
