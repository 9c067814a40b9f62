"""Tag's scripted baselines: pursuers that lead their target, and evaders in a potential field."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from marl_core.arrays import Bools, Floats, Planar, as_planar, as_vectors
from marl_core.config.body_types import PUCK
from marl_core.dynamics.bodies import clip_action
from marl_core.state import State
from marl_core.tasks.scripted.repulsion import (
    CollisionPairs,
    apply_repulsion,
    find_pillar_pairs,
    find_robot_pairs,
)

# Written by benchmarks/tune_tag.py.
PARAMETERS_FILE = Path(__file__).with_name("tag_parameters.json")
REPULSION_GAINS = ("approach", "margin", "braking", "sidestep")  # as in `steering.Gains`

type Parameters = Mapping[str, Floats | float]  # each broadcasts to [world, robot]


@cache
def load_tuned_parameters() -> dict[str, dict[str, Parameters]]:
    """Return the parameters by scenario and role."""
    return dict(json.loads(PARAMETERS_FILE.read_text()))


def compute_tag_actions(
    state: State, evader: Bools, parameters: Mapping[str, Parameters] | None
) -> Floats:
    """Return actions for both roles. `parameters`, by role, override the tuned values."""
    robots = state.robots
    scenario_name = "tag_paper" if (robots.body == PUCK).all() else "tag"
    parameters = parameters or load_tuned_parameters()[scenario_name]
    evasion, pursuit = parameters["evader"], parameters["pursuer"]
    action = np.zeros(robots.present.shape, dtype=complex)
    if evader.any() and not evader.all():
        action[:, evader] = _compute_evasion(state, evader, evasion)
        action[:, ~evader] = _compute_pursuit(state, evader, pursuit)
    pair_groups = find_robot_pairs(robots, same_role=True), find_pillar_pairs(robots, state.objects)
    pairs = CollisionPairs._make(map(np.concatenate, zip(*pair_groups, strict=True)))
    gains = {name: np.where(evader, evasion[name], pursuit[name]) for name in REPULSION_GAINS}
    velocity = clip_action(action, robots.body) * robots.speed
    velocity = apply_repulsion(robots, velocity, pairs, gains)
    return as_vectors(clip_action(velocity / robots.speed, robots.body))


def _compute_pursuit(state: State, evader: Bools, parameters: Parameters) -> Planar:
    """Steer each pursuer to its predicted intercept point, clipped to the arena.

    Its target is the evader with the minimum intercept time. Its lead time and lateral offset
    grow with its arrival delay relative to that evader's first pursuer.
    """
    robots = state.robots
    position, velocity = as_planar(robots.position), as_planar(robots.velocity)
    speed, pursuer_position = robots.speed[:, ~evader], position[:, ~evader]
    predicted_position = pursuer_position + parameters["lookahead"] * velocity[:, ~evader]
    offset = position[:, None, evader] - predicted_position[..., None]
    receding_speed = (velocity[:, None, evader] / _normalize(offset)).real
    intercept_time = (
        np.abs(offset) + _expand_parameter(parameters["leaving"]) * receding_speed
    ) / speed[..., None]
    intercept_time = np.where(
        robots.present[:, ~evader, None] & robots.present[:, None, evader], intercept_time, 1e6
    )
    target = intercept_time.argmin(axis=2)

    def select_target(values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, target, axis=1)

    arrival_delay = np.minimum(
        intercept_time.min(axis=2) - select_target(intercept_time.min(axis=1)), 2.0
    )
    target_position, target_velocity = (
        select_target(position[:, evader]),
        select_target(velocity[:, evader]),
    )
    lead_time = (
        parameters["least_lead"]
        + parameters["lead"] * np.abs(target_position - pursuer_position) / speed
    )
    aim_point = target_position + target_velocity * (
        np.minimum(lead_time, parameters["most_lead"]) + parameters["cutting"] * arrival_delay
    )
    aim_point += (
        parameters["flanking"]
        * arrival_delay
        * 1j
        * _normalize(target_velocity)
        * np.sign(((pursuer_position - target_position) / _normalize(target_velocity)).imag)
    )
    limit = (state.arena[:, None] * parameters["inside"])[..., None]
    aim_point = as_planar(np.clip(as_vectors(aim_point), -limit, limit))
    desired_velocity = (
        parameters["proportional"] * (aim_point - predicted_position)
        + parameters["matching"] * target_velocity
    )
    return desired_velocity / speed * robots.present[:, evader].any(axis=1, keepdims=True)


def _compute_evasion(state: State, evader: Bools, parameters: Parameters) -> Planar:
    """Descend a potential field in which pursuers, pillars and the boundary repel.

    Each term has a tangential component (`swirl`) along the evader's current velocity, which
    removes the local minima in corners.
    """
    robots, pillars = state.robots, state.objects
    position, velocity = as_planar(robots.position), as_planar(robots.velocity)
    evader_velocity = velocity[:, evader]
    predicted_position = position[:, evader] + parameters["lookahead"] * evader_velocity

    def sum_repulsion(direction: Planar, strength: Floats, swirl: Floats | float) -> Planar:
        swirl_sign = np.tanh(5 * (evader_velocity[..., None] / direction).imag)
        return (strength * direction * (1 + 1j * _expand_parameter(swirl) * swirl_sign)).sum(axis=2)

    pursuer_position = position[:, ~evader] + parameters["foresight"] * velocity[:, ~evader]
    offset = predicted_position[..., None] - pursuer_position[:, None]
    strength = (np.abs(offset) + _expand_parameter(parameters["softening"])) ** -_expand_parameter(
        parameters["power"]
    )
    field = sum_repulsion(
        _normalize(offset), strength * robots.present[:, None, ~evader], parameters["swirl"]
    )

    offset = predicted_position[..., None] - as_planar(pillars.position)[:, None]
    strength = np.exp(
        (pillars.radius - np.abs(offset)) / _expand_parameter(parameters["pillar_range"])
    )
    strength = _expand_parameter(parameters["pillar"]) * strength * pillars.present[:, None]
    field += sum_repulsion(_normalize(offset), strength, parameters["pillar_swirl"])

    inward = np.array([1, -1, 1j, -1j])
    boundary_distance = state.arena[:, None, None] + (predicted_position[..., None] / inward).real
    strength = np.exp(
        np.minimum(-boundary_distance / _expand_parameter(parameters["boundary_range"]), 10)
    )
    field += sum_repulsion(
        inward, _expand_parameter(parameters["boundary"]) * strength, parameters["boundary_swirl"]
    )

    field += (
        parameters["inertia"] * evader_velocity
        - parameters["centre"] * predicted_position / state.arena[:, None]
    )
    return parameters["urgency"] * field


def _normalize(vectors: Planar) -> Planar:
    """Return unit vectors, and 1 for a zero vector."""
    length = np.abs(vectors)
    return np.divide(vectors, length, out=np.ones_like(vectors), where=length > 0)


def _expand_parameter(value: Floats | float) -> Floats:
    """Append an axis, so that `value` broadcasts to [world, robot, other]."""
    return np.asarray(value)[..., None]
