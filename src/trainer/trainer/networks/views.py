"""The three ways in which Dailey's thesis shows rows to a network: a set, a grid and a vector."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from marl_core.config.body_types import ROVER, UAV
from marl_core.initial_state import count_max_roles
from marl_core.scenario import Scenario
from trainer.networks.layers import along_features
from trainer.networks.rsa import ResidualSelfAttention, dense, embedding_deviation, swish_layers

COLUMNS = ["x", "y", "vx", "vy", "role", "index", "radius", "yaw", "body", "max_speed"]
ROLE, INDEX, RADIUS, YAW, BODY, SPEED = range(4, 10)
WIDTH = 32
CELLS, CELL = 20, 0.2  # along each side of the grid, and a cell's side in half-widths of the arena
EMPTY = 2.0**23  # a cell's key when nothing is in it


class View(nn.Module, ABC):
    """`observe` has no weights, and `forward` encodes what it gives as [batch, `outputs`].

    A robot sees its own position and velocity, and the others' offsets. Lengths are in
    half-widths of the arena that it first trained in. Its role, body and heading are for mixed
    teams: on one team of pucks they are constant.
    """

    outputs: int
    length: Tensor
    capacity: dict[str, int] | None = None

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self.roles = len(scenario.roles)
        self.own_features = 9 + self.roles
        self.row_features = 4 if scenario.training.neighbour_velocity else 2
        self.register_buffer("length", torch.tensor(scenario.half_width(len(scenario.robots))))

    def observe(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> list[Tensor]:
        """The robot's own features, and then the view of the others."""
        rover, yaw = (self_state[:, BODY] == ROVER).float(), self_state[:, YAW]
        body = [rover * yaw.cos(), rover * yaw.sin(), rover, (self_state[:, BODY] == UAV).float()]
        own = [self_state[:, :2] / self.length, self_state[:, 2:4], torch.stack(body, dim=1)]
        own += [1 / (1 + self_state[:, SPEED:]), self._one_hot(self_state)]
        # One more row, which is masked, so that no axis is ever empty.
        live = torch.cat([mask, torch.zeros_like(rover[:, None], dtype=torch.bool)], dim=1)
        rows = torch.cat([entities, self_state[:, None]], dim=1)
        rows = torch.where(live[..., None], rows, self_state[:, None])
        offset = (rows[..., :2] - self_state[:, None, :2]) / self.length
        return [torch.cat(own, dim=1), *self.show(torch.cat([offset, rows[..., 2:]], 2), live)]

    @abstractmethod
    def show(self, rows: Tensor, live: Tensor) -> list[Tensor]:
        """From COLUMNS with positions as offsets, [batch, row, column]."""

    def trimmed(self, seen: list[Tensor]) -> list[Tensor]:
        return seen

    def _one_hot(self, rows: Tensor) -> Tensor:
        return (rows[..., ROLE, None] == torch.arange(self.roles, device=rows.device)).float()


class SetView(View):
    """Each row is embedded beside the robot's own, and self-attention pools them."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.outputs = self.own_features + WIDTH
        deviation = embedding_deviation(WIDTH)
        self.own = swish_layers(self.own_features, WIDTH, deviation=deviation)
        self.beside = dense(WIDTH, WIDTH, deviation)  # one layer on [own, row], in two parts
        self.row = dense(self.row_features + self.roles, WIDTH, deviation)
        self.attention = ResidualSelfAttention(WIDTH)

    def show(self, rows: Tensor, live: Tensor) -> list[Tensor]:
        kept = torch.sym_max(rows.shape[1] - 1, 1)  # the extra row is of use only if it is alone
        rows, live = rows[:, :kept], live[:, :kept]
        return [torch.cat([rows[..., : self.row_features], self._one_hot(rows)], 2), live.float()]

    def trimmed(self, seen: list[Tensor]) -> list[Tensor]:
        own, rows, live = seen
        used = live.any(dim=0).nonzero()[:, 0]
        return [own, rows.index_select(1, used), live.index_select(1, used)] if len(used) else seen

    def forward(self, own: Tensor, rows: Tensor, live: Tensor) -> tuple[Tensor, Tensor]:
        beside = self.beside(self.own(own)).T.contiguous()[:, None]
        embedded = along_features(self.row, rows.permute(2, 1, 0).contiguous()) + beside
        pooled, weights = self.attention(nn.functional.silu(embedded), live.T.contiguous())
        return torch.cat([own, pooled], dim=1), weights


class GridView(View):
    """Each cell around the robot codes the role of the nearest row that overlaps it."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.outputs = self.own_features + WIDTH
        first, second = nn.Conv2d(self.roles, 16, 8, stride=4), nn.Conv2d(16, 32, 4, stride=2)
        layers = (first, second, nn.Sequential(nn.Flatten(), dense(32, WIDTH)))
        self.layers = nn.Sequential(*(x for layer in layers for x in (layer, nn.LeakyReLU())))

    def show(self, rows: Tensor, live: Tensor) -> list[Tensor]:
        """[batch, y, x, role], as booleans."""
        centres = (torch.arange(CELLS, device=rows.device) - (CELLS - 1) / 2) * CELL
        x, y = (((rows[..., n, None] - centres).abs() - CELL / 2).relu().square() for n in (0, 1))
        room = (rows[..., RADIUS, None] / self.length).square() - y
        distance = rows[..., :2].square().sum(dim=2).sqrt()
        key = (distance * 1000).clamp_max(1e5).floor() * self.roles + rows[..., ROLE]
        key = torch.where(live, key, EMPTY)[..., None, None]
        nearest = torch.where(x[:, :, None] < room[..., None], key, EMPTY).amin(dim=1)
        role = torch.where(nearest < EMPTY, nearest.fmod(self.roles), -1.0)
        return [torch.stack([role == number for number in range(self.roles)], dim=3)]

    def forward(self, own: Tensor, grid: Tensor) -> tuple[Tensor, None]:
        return torch.cat([own, self.layers(grid.float().permute(0, 3, 1, 2))], dim=1), None


class VectorView(View):
    """Each row has a fixed slot, by its role and index. An empty slot reads zero.

    Slots go index by index, so a larger team's vector starts with a smaller one's.
    """

    slots: Tensor

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.capacity = count_max_roles(scenario)
        indexes = torch.arange(max(self.capacity.values()))
        slots = torch.cartesian_prod(indexes, torch.arange(self.roles)).float()
        self.register_buffer("slots", slots, persistent=False)
        self.outputs = self.own_features + len(slots) * self.row_features

    def show(self, rows: Tensor, live: Tensor) -> list[Tensor]:
        index, role = self.slots[:, :1], self.slots[:, 1:]
        placed = (rows[:, None, :, INDEX] == index) & (rows[:, None, :, ROLE] == role)
        return [
            in_slots((placed & live[:, None]).float(), rows[..., : self.row_features]).flatten(1)
        ]

    def forward(self, own: Tensor, vector: Tensor) -> tuple[Tensor, None]:
        return torch.cat([own, vector], dim=1), None


def in_slots(placed: Tensor, rows: Tensor) -> Tensor:
    """The mean of the `rows` [batch, row, feature] that are `placed` [batch, slot, row]."""
    return placed @ rows / placed.sum(dim=2, keepdim=True).clamp_min(1.0)


VIEWS: dict[str, type[View]] = {"attention": SetView, "cnn": GridView, "mlp": VectorView}
