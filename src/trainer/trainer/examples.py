"""Rows on which to trace a network and to try it."""

from collections.abc import Sequence

import numpy as np

from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.perception.observation import Observation
from marl_core.scenario import Scenario

CHECKED_ROWS = (0, 1, 2, 7, 64)
EXAMPLE_ROBOTS = 64


def first_tick(scenario: Scenario) -> BatchedEnv:
    """Some episodes after a tick of random driving."""
    slots = len(scenario.robots)
    draws = Draws(0, np.arange(max(EXAMPLE_ROBOTS // slots, 2)), "export")
    episodes = BatchedEnv(scenario, FastPhysics(scenario), draws)
    episodes.step(draws.uniform("action", 2 * slots, -1, 1).reshape(-1, slots, 2))
    return episodes


def example_rows(scenario: Scenario, columns: Sequence[str]) -> Observation:
    """What robots see after that tick, [robot, ...]."""
    env = first_tick(scenario.changed(safety=False, faults=[], link={"range": scenario.link.range}))
    return env.observe(columns)[0].select(env.state.robots.present).select(np.s_[:EXAMPLE_ROBOTS])


def with_rows(example: Observation, count: int, columns: Sequence[str]) -> Observation:
    """Each robot of `example` among `count` rows drawn from all of them, some masked."""
    random = np.random.default_rng(count)
    pool = np.concatenate([example.self_state, example.entities[example.mask]])
    shape = (len(example.mask), count)
    entities = pool[random.integers(len(pool), size=shape)]
    planar = [number for number, name in enumerate(columns) if name in ("x", "y")]
    entities[..., planar] += random.normal(0, 0.5, (*shape, len(planar)))  # no two in one place
    return Observation(example.self_state, entities, random.random(shape) < 0.8)
