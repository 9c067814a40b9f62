"""The attention policy: choose a goal, steer for it, give way to neighbours."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from marl_core.dynamics.geometry import passes_over
from marl_core.scenario import Scenario
from trainer.branches import if_any
from trainer.networks.encoder import COLUMNS, Encoder, Seen, Vector
from trainer.networks.large_fleet_assignment import assign_locally, needs_local_assignment
from trainer.networks.layers import FeatureMlp
from trainer.networks.matching import Matching
from trainer.networks.pool import by_input_row
from trainer.networks.role_assignment import RoleAssignment
from trainer.networks.trust import ZeroFaultClassifier

SUMMARY = 16


class Decision(NamedTuple):
    """The action, and what the critic is told about how it came about."""

    action: Tensor  # [batch, 2]
    summary: Tensor  # [batch, SUMMARY]: the robot's situation, the same in any frame
    bearing: Tensor  # [batch, 2]: unit vector to its goal
    weights: Tensor  # [row, batch]: attention
    sources: Tensor  # [row, batch]: the input row that each weight belongs to


class AttentionActor(nn.Module):
    """One network for any body and team size.

    Its MLPs see only lengths and angles, and give the coefficients of vectors that it observes.
    So turning or shifting the world turns the action with it, and no sample goes to learning that.
    """

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        task = scenario.task_type
        self.encoder = Encoder(len(task.robot_roles), scenario.training.neighbour_velocity)
        self.in_pairs = any(len(roles) > 1 for roles in task.needs.values())
        self.reach = None if self.in_pairs else scenario.link.range
        self.columns = [*COLUMNS, "arena"] if self.reach else COLUMNS
        self.matching = (
            RoleAssignment(scenario.roles, task.needs, width=12)
            if self.in_pairs
            else Matching(width=12, reach=scenario.link.range)
        )
        self.steering = FeatureMlp(10, 32, 32, 4)
        self.yielding = FeatureMlp(14, 32, 5)
        self.trust = ZeroFaultClassifier() if scenario.training.fault_probability else None

    def forward(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The policy file's outputs: `action`, and `attention` in the order of `entities`."""
        decision = self.decide(self_state, entities, mask)
        return decision.action, by_input_row(decision.weights.T, decision.sources.T, mask)

    def decide(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> Decision:
        robots, goals = self._encoded(self_state, entities, mask)
        trusted = self.trust(robots) if self.trust else robots
        weights, course = self._choose(trusted, goals, self_state)
        goal = Vector(*((weights * axis).sum(dim=0) for axis in goals.position))
        if self.in_pairs:  # a spare robot waits in the middle, where the next goal is nearest
            spare = 1 - weights.sum(dim=0)
            goal = Vector(goal.x - spare * self_state[:, 0], goal.y - spare * self_state[:, 1])
        wanted, situation = self._steer(robots, goal, weights.square().sum(dim=0))
        if course:  # past the steering, whose swerve would make it circle
            wanted = Vector(wanted.x + course.x, wanted.y + course.y)
        action, pressure, crowding = self._give_way(robots, wanted, goal.length())
        return Decision(
            action=torch.stack(action, dim=1),
            summary=torch.stack([*situation, *crowding], dim=1),
            bearing=torch.stack(goal.scaled(1 / goal.length()), dim=1),
            weights=torch.cat([weights, pressure]),
            sources=torch.cat([goals.source, robots.source]),
        )

    def trust_loss(self, self_state: Tensor, zeroed: Tensor) -> Tensor:
        """How wrongly it tells which of these rows [batch, column] a fault has `zeroed`."""
        if not self.trust:
            return self_state.new_zeros(())
        nothing = self_state[:, None][:, :0]
        return self.trust.loss(self._encoded(self_state, nothing, nothing[..., 0] > 0)[0], zeroed)

    def _encoded(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> tuple[Seen, Seen]:
        taken = len(COLUMNS)
        return self.encoder.forward(self_state[:, :taken], entities[..., :taken], mask)

    def _choose(self, robots: Seen, goals: Seen, own: Tensor) -> tuple[Tensor, Vector | None]:
        """The weights over the goals, and the course of each unmatched robot."""
        if not (reach := self.reach):
            return self.matching(robots, goals), None
        crowded = needs_local_assignment(robots, goals, own[:, -1], reach)
        weights = if_any(~crowded, lambda: self.matching(robots, goals), goals.live)

        def compute_local_assignment() -> Tensor:
            nearest, course = assign_locally(
                robots, goals, Vector(own[:, 0], own[:, 1]), own[:, -1], reach
            )
            course = course.scaled(crowded * (1 - nearest.sum(dim=0)))
            return torch.cat([torch.where(crowded, nearest, weights), torch.stack(course)])

        both = if_any(crowded, compute_local_assignment, nn.functional.pad(weights, (0, 0, 0, 2)))
        return both[:-2], Vector(both[-2], both[-1])

    def _steer(self, robots: Seen, goal: Vector, certainty: Tensor) -> tuple[Vector, list[Tensor]]:
        """The action that the robot would take if it were alone. It is zero at rest on the goal."""
        speed = robots.speed[0]
        velocity = robots.velocity.at(0).scaled(1 / speed)
        distance = goal.length()
        bearing = goal.scaled(1 / (distance + 0.02))
        along, across = bearing.dot(robots.heading.at(0)), bearing.cross(robots.heading.at(0))
        features = [
            (distance / 2).clamp_max(3.0),
            (3 * distance).tanh(),
            bearing.dot(velocity),
            bearing.cross(velocity),
            along.abs(),
            along * across,
            speed,
            robots.rover[0],
            robots.puck[0],
            certainty,
        ]
        pull, swerve, damping, reach = self.steering(features).unbind()
        toward = goal.scaled(1 / (distance + 0.5 * speed * reach.exp()))
        pull = 2 * pull.exp()
        wanted = Vector(
            pull * (toward.x - swerve * toward.y) - damping * velocity.x,
            pull * (toward.y + swerve * toward.x) - damping * velocity.y,
        )
        return _within_limits(wanted, robots.puck[0]), [*features, distance.square() / speed / 8]

    def _give_way(
        self, robots: Seen, wanted: Vector, to_go: Tensor
    ) -> tuple[Vector, Tensor, list[Tensor]]:
        """Attend to each neighbour by how far the closing speed exceeds a learned limit."""
        speed, heading, velocity = robots.speed[0], robots.heading.at(0), robots.velocity.at(0)
        distance = robots.position.length()
        toward = robots.position.scaled(1 / distance)
        gap = (distance - robots.radius - robots.radius[0]).clamp_max(2.0)
        in_the_way = robots.live * ~passes_over(robots.z) * (robots.source > 0)
        near = (-3 * gap.relu()).exp()
        closing, passing = toward.dot(wanted), toward.cross(wanted)
        rolling = wanted.dot(heading) * toward.dot(heading)
        own, theirs = toward.dot(velocity), toward.dot(robots.velocity)
        features = (
            *(gap, (5 * gap).tanh(), closing, passing, rolling, toward.dot(heading).abs()),
            *(own, toward.cross(velocity), theirs, toward.cross(robots.velocity)),
            *(speed, robots.rover[0], robots.rover, (2 * to_go).tanh()),
        )
        slope, braking, offset, sidestep, caution = self.yielding(features).unbind()
        room = gap - 0.2 * braking.exp() * (own - theirs).relu()
        limit = 3 * room * slope.exp() / speed + offset * near
        pressure = nn.functional.softplus(closing - limit, beta=20) * in_the_way
        x = wanted.x - (pressure * (toward.x - sidestep * toward.y)).sum(dim=0)
        y = wanted.y - (pressure * (toward.y + sidestep * toward.x)).sum(dim=0)
        near = near * in_the_way
        slowing = (-(near * nn.functional.softplus(4 * caution - 2)).sum(dim=0)).exp()
        action = _within_limits(Vector(x, y), robots.puck[0]).scaled(slowing)
        touching = (-20 * gap.relu()).exp() * in_the_way
        crowding = [pressure, near, touching, near * (own - theirs), near * closing]
        return action, pressure, [feature.sum(dim=0) for feature in crowding]


def _within_limits(action: Vector, puck: Tensor) -> Vector:
    """Limit an action as the drive adapter will: each axis for a puck, the length for the rest."""
    action = action.scaled(1 / (action.length() * (1 - puck)).clamp_min(1.0))
    return Vector(action.x.clamp(-1.0, 1.0), action.y.clamp(-1.0, 1.0))
