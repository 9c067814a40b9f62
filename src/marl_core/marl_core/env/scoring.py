"""Scoring a controller on numbered episodes."""

import numpy as np

from marl_core.draws import Draws
from marl_core.dynamics.physics import Physics
from marl_core.env.batched_env import BatchedEnv, Controller
from marl_core.env.episode_metrics import Scores
from marl_core.scenario import Scenario

# Batches do not depend on the number of cores, so neither do the scores.
ROBOTS_PER_BATCH = {"fast": 400, "pybullet": 32}
MAX_PYBULLET_WORLDS = 8  # each takes 35 MB


def get_batch_size(scenario: Scenario, backend: str) -> int:
    """Return the number of episodes that `backend` runs at once."""
    size = max(ROBOTS_PER_BATCH[backend] // len(scenario.robots), 1)
    return min(size, MAX_PYBULLET_WORLDS) if backend == "pybullet" else size


def split_episodes(episodes: range, batch_size: int) -> list[range]:
    return [episodes[start : start + batch_size] for start in range(0, len(episodes), batch_size)]


def score_episodes(
    scenario: Scenario,
    physics: Physics,
    controller: Controller,
    episodes: range,
    *,
    batch_size: int | None = None,
    seed: int = 0,
    stream: str = "evaluation",
) -> Scores:
    """Return each metric of each of `episodes`. By default they run as one batch."""
    batches = [
        BatchedEnv(scenario, physics, Draws(seed, np.array(batch), stream)).run(controller)
        for batch in split_episodes(episodes, batch_size or len(episodes))
    ]
    return {name: np.concatenate([scores[name] for scores in batches]) for name in batches[0]}
