"""Playing mpe2's own simple_spread: 3 agents, 25 steps, continuous actions, local_ratio 0.5.

Episode k has mpe2's seed k. Each agent's rows are made from its mpe2 observation alone, which does
not hold the others' velocities.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from mpe2 import simple_spread_v4

from marl_core.arrays import Floats
from marl_core.config.body_types import DEFAULT_RADIUS, OBJECT, PUCK
from marl_core.control.pipeline import AgentPipeline, PipelineConfig
from marl_core.control.policy_file import Policy
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.controllers import create_scripted_controller
from marl_core.env.statistics import Estimate, summarise_scores
from marl_core.perception.entity_table import ArrayTable
from marl_core.perception.observation import COLUMN, COLUMNS
from marl_core.scenario import Scenario

type Player = Callable[[Any, list[Floats]], Floats]  # mpe2's world and observations, to [agent, 2]

AGENTS = 3
ROLES = ("agent", "landmark")
SPEED = 2.0  # m/s: what mpe2's full force of 5 N reaches against its drag


def make_env() -> Any:
    """The task as the literature scores it."""
    return simple_spread_v4.parallel_env(
        N=AGENTS, max_cycles=25, continuous_actions=True, local_ratio=0.5
    )


def to_mpe2(action: Floats) -> Floats:
    """A planar action as mpe2's five forces: none, -x, +x, -y, +y."""
    x, y = action
    return np.clip([0, -x, x, -y, y], 0, 1).astype(np.float32)


def table_of(agent: int, observation: Floats) -> Floats:
    """One agent's rows, [row, column]: itself, the landmarks, then the other agents."""
    velocity, position, *offsets = observation.reshape(-1, 2)[: 2 * AGENTS + 1]
    is_agent = np.array([True] + [False] * AGENTS + [True] * (AGENTS - 1))
    table = np.zeros((len(is_agent), len(COLUMNS)))
    table[:, :2] = position + np.array([(0, 0), *offsets])
    table[0, [COLUMN["vx"], COLUMN["vy"]]] = velocity
    for name, values in {
        "radius": DEFAULT_RADIUS,
        "max_speed": SPEED * is_agent,
        "role": ~is_agent,
        "body": np.where(is_agent, PUCK, OBJECT),
        "index": [agent, *range(AGENTS), *(other for other in range(AGENTS) if other != agent)],
        "arena": 1.0,
    }.items():
        table[:, COLUMN[name]] = values
    return table


def decentralised(policy: Policy) -> Player:
    """Each agent runs `policy` on its own observation."""
    policy.require_task("spread", control_rate_hz=10)
    policy.require_roles(["agent"])

    def act(_world: Any, observations: list[Floats]) -> Floats:
        tables = np.array([table_of(agent, seen) for agent, seen in enumerate(observations)])
        entities, draws = ArrayTable(tables, ROLES, 1), Draws(0, np.arange(AGENTS))
        pipeline = AgentPipeline(PipelineConfig(period=0.1), entities, ["agent"], 1, draws)
        return pipeline.compute_action(policy)[:, 0]

    return act


def central(mpe_spread: Scenario) -> Player:
    """The scripted controller, which is told the true state of mpe2's world."""
    mirror = BatchedEnv(mpe_spread, FastPhysics(mpe_spread), Draws(0, np.arange(1)))
    state, control = mirror.state, create_scripted_controller(mpe_spread)

    def act(world: Any, _observations: list[Floats]) -> Floats:
        state.robots.position[0] = [agent.state.p_pos for agent in world.agents]
        state.robots.velocity[0] = [agent.state.p_vel for agent in world.agents]
        state.objects.position[0] = [landmark.state.p_pos for landmark in world.landmarks]
        return np.asarray(control(mirror)[0])

    return act


def returns(player: Player, episodes: int) -> Floats:
    """Each episode's return per agent."""
    env, totals = make_env(), np.zeros(episodes)
    for episode in range(episodes):
        observations, _ = env.reset(seed=episode)
        while env.agents:
            actions = player(env.unwrapped.world, [observations[agent] for agent in env.agents])
            forces = dict(zip(env.agents, map(to_mpe2, actions), strict=True))
            observations, rewards, *_ = env.step(forces)
            totals[episode] += sum(rewards.values()) / AGENTS
    return totals


def score(policy: Policy, episodes: int) -> Estimate:
    """The return per agent and episode."""
    return summarise_scores([{"return": returns(decentralised(policy), episodes)}])["return"]


def compare(policy: Policy, mpe_spread: Scenario, episodes: int) -> dict[str, Estimate]:
    """The returns of `ours` and `scripted` on the same seeds, and their paired `difference`."""
    ours, theirs = (returns(p, episodes) for p in (decentralised(policy), central(mpe_spread)))
    return summarise_scores([{"ours": ours, "scripted": theirs, "difference": ours - theirs}])
