"""The observation encoder. It is exported with the actor, so robots and training share it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from marl_core.config.body_types import PUCK, ROVER

COLUMNS = ["x", "y", "z", "vx", "vy", "yaw", "radius", "max_speed", "body", "age", "role"]
NEAREST = 16  # robots, and goals, that the actor considers
UNSEEN = 1e30
FORESIGHT = 0.6  # s: the most by which an old row is moved on along its velocity


class Vector(NamedTuple):
    """Planar vectors, one tensor an axis."""

    x: Tensor
    y: Tensor

    def dot(self, other: "Vector") -> Tensor:
        return self.x * other.x + self.y * other.y

    def cross(self, other: "Vector") -> Tensor:
        """The part of `other` that points to the left of this vector, times this one's length."""
        return self.x * other.y - self.y * other.x

    def length(self) -> Tensor:
        """Never quite zero, so that it can be divided by and differentiated."""
        return self.dot(self).clamp_min(1e-8).sqrt()  # the ONNX optimiser drops `+ 1e-8`

    def scaled(self, factor: Tensor) -> "Vector":
        return Vector(self.x * factor, self.y * factor)

    def at(self, rows: int | slice | tuple[slice | None, ...]) -> "Vector":
        return Vector(self.x[rows], self.y[rows])


class Seen(NamedTuple):
    """Rows of one kind, nearest first, as [row, batch]. Positions are relative to the robot."""

    live: Tensor  # 1 for a real row, 0 for padding
    source: Tensor  # its place in the input, where 0 is `self_state` and entities count from 1
    position: Vector
    z: Tensor
    velocity: Vector
    heading: Vector  # zero for a body that can move in any direction
    radius: Tensor
    speed: Tensor
    rover: Tensor
    puck: Tensor
    role: Tensor  # integers
    from_origin: Tensor  # m


class Encoder(nn.Module):
    """Splits raw rows into robots, with the robot itself as row 0, and goals."""

    def __init__(self, robot_roles: int, neighbour_velocity: bool) -> None:
        super().__init__()
        self.robot_roles = robot_roles
        self.neighbour_velocity = neighbour_velocity

    def forward(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> tuple[Seen, Seen]:
        rows, distance, live, is_own = self.relative(self_state, entities, mask)
        is_robot = is_own | (rows[..., -1] < self.robot_roles)
        return nearest(rows, distance, live & is_robot), nearest(rows, distance, live & ~is_robot)

    def relative(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        """All rows as `nearest` takes them, their order by distance, which are live, and own."""
        own = self_state[:, None]
        others = torch.where(mask[..., None], entities, own)
        if not self.neighbour_velocity:
            others = others * others.new_tensor([name not in ("vx", "vy") for name in COLUMNS])
        rows = torch.cat([own, others], dim=1)
        from_origin = Vector(rows[..., :1], rows[..., 1:2]).length()
        place = rows[..., :2] + rows[..., 3:5] * rows[..., -2:-1].clamp(0.0, FORESIGHT)
        offsets = place - place[:, :1], rows[..., 2:3] - own[..., 2:3]
        rows = torch.cat([*offsets, rows[..., 3:-2], from_origin, rows[..., -1:]], dim=2)
        yes = torch.ones_like(own[..., 0], dtype=torch.bool)
        live = torch.cat([yes, mask], dim=1)
        is_own = torch.cat([yes, torch.zeros_like(mask)], dim=1)
        distance = torch.where(is_own, -1.0, rows[..., 0].square() + rows[..., 1].square())
        return rows, distance, live, is_own


def nearest(rows: Tensor, distance: Tensor, chosen: Tensor) -> Seen:
    """Up to NEAREST of the `chosen` rows, and always at least one row."""
    count = chosen.sum(dim=1).max().clamp(1, NEAREST).item()
    torch._check(count >= 1)
    torch._check(count <= rows.shape[1])
    key, source = torch.where(chosen, distance, UNSEEN).topk(count, largest=False)  # type: ignore[arg-type]
    picked = rows.gather(1, source[..., None].expand(-1, -1, rows.shape[2]))
    columns = picked.permute(2, 1, 0).contiguous().unbind()
    x, y, z, vx, vy, yaw, radius, speed, body, from_origin, role = columns
    rover = (body == ROVER).float()
    return Seen(
        live=(key < UNSEEN).T.contiguous().float(),
        source=source.T,
        position=Vector(x, y),
        z=z,
        velocity=Vector(vx, vy),
        heading=Vector(yaw.cos(), yaw.sin()).scaled(rover),
        radius=radius,
        speed=speed.clamp_min(0.01),
        rover=rover,
        puck=(body == PUCK).float(),
        role=role.long(),
        from_origin=from_origin,
    )
