"""What a robot sees in a chase, in a frame of its own, so that no sample goes to symmetries."""

from typing import NamedTuple

import torch
from torch import Tensor

from marl_core.dynamics.geometry import passes_over
from trainer.networks.encoder import Encoder, Seen, Vector, nearest

OWN_FEATURES, ROW_FEATURES = 20, 11
# A row's features are followed by these, which the networks do not see.
LIVE, SOURCE, GAP, SOLID = range(ROW_FEATURES, ROW_FEATURES + 4)
TOWARD, VELOCITY = slice(0, 2), slice(2, 4)  # the first of a row's features
OWN_VELOCITY, SPEED, IS_ROVER = slice(0, 2), 2, 3  # and of the robot's own


class Frame(NamedTuple):
    """Two unit vectors at right angles, which may be a mirror image."""

    ahead: Vector
    side: Vector

    def of(self, vector: Vector) -> Vector:
        return Vector(self.ahead.dot(vector), self.side.dot(vector))


def chase_view(
    encoder: Encoder, self_state: Tensor, entities: Tensor, mask: Tensor, flees: bool
) -> list[Tensor]:
    """The robot's own features, its frame, and rows: opponents, teammates, pillars, boundary.

    The inputs have the encoder's columns, and then `arena`. The results are batch first.
    """
    rows, distance, live, is_own = encoder.relative(self_state[:, :-1], entities[..., :-1], mask)
    role, others = rows[..., -1], live & ~is_own
    is_robot, alike = role < encoder.robot_roles, role == role[:, :1]
    own = nearest(rows[:, :1], distance[:, :1], live[:, :1])
    kinds = (is_robot & ~alike, alike, ~is_robot)
    opponents, mates, pillars = (nearest(rows, distance, others & kind) for kind in kinds)
    frame = _frame(own, opponents, flees)
    velocity = frame.of(own.velocity.at(0))
    place, arena = Vector(self_state[:, 0], self_state[:, 1]), self_state[:, -1]
    outward, room = _boundary(place, arena, frame)

    def described(seen: Seen, solid: Tensor) -> Tensor:
        distance = seen.position.length()
        toward, pace = frame.of(seen.position).scaled(1 / distance), frame.of(seen.velocity)
        relative = Vector(pace.x - velocity.x, pace.y - velocity.y)
        gap = distance - seen.radius - own.radius
        near = (-1.5 * gap.relu()).exp()
        features = [*toward, *pace, toward.dot(relative), toward.cross(relative)]
        features += [*toward.scaled(2 * near), 2 * near - 1, (gap / 1.5).clamp_max(4.0) - 1]
        features += [(4 * gap).tanh(), seen.live, seen.source.float(), gap, solid * seen.live]
        return torch.stack(features)

    seen = [
        described(opponents, torch.zeros_like(opponents.z)),
        described(mates, (~passes_over(mates.z)).float()),
        described(pillars, torch.ones_like(pillars.z)),
    ]
    pressing = outward.scaled((-1.5 * room.clamp_min(-0.5)).exp())
    features = [*velocity, own.speed[0], own.rover[0], *frame.of(place).scaled(1.5 / arena)]
    features += [*(2 * axis.sum(dim=0) for axis in pressing)]
    for edge in (0, 1):
        features += [*outward.at(edge), (room[edge] / 1.5).clamp(-1.0, 3.0) - 1]
    features += [seen[0][n, 0] * opponents.live[0] for n in (0, 1, 2, 3, 8, 9)]
    views = [torch.stack(features), torch.stack([*frame.ahead, *frame.side]), *seen]
    return [view.movedim(-1, 0) for view in (*views, torch.stack([*outward, room]))]


def _frame(own: Seen, opponents: Seen, flees: bool) -> Frame:
    """A rover looks the way that it rolls, and has the nearest opponent on its left.

    Any other body looks along the line of the chase, and has that opponent moving to its left.
    """
    offset, heading, rover = opponents.position.at(0), own.heading.at(0), own.rover[0]
    rolling = heading.scaled(_sign(heading.dot(own.velocity.at(0)) + 0.01))
    line = offset.scaled((1 - rover) * (-1 if flees else 1) / offset.length())
    ahead = Vector(rolling.x + line.x, rolling.y + line.y)
    left = _sign(torch.where(rover > 0, ahead.cross(offset), ahead.cross(opponents.velocity.at(0))))
    return Frame(ahead, Vector(-ahead.y, ahead.x).scaled(left))


def _boundary(place: Vector, arena: Tensor, frame: Frame) -> tuple[Vector, Tensor]:
    """The outward normals of the two nearest edges, nearest first, and the room to each."""
    x_first = (place.x.abs() > place.y.abs()).float()
    along_x = torch.stack([x_first, 1 - x_first])
    outward = Vector(along_x * _sign(place.x), (1 - along_x) * _sign(place.y))
    return frame.of(outward), arena - outward.dot(place)


def _sign(values: Tensor) -> Tensor:
    return torch.where(values < 0, -1.0, 1.0)
