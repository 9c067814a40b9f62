"""Many worlds of a scenario at once, for other learners. See docs/other-learners.md."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from marl_bringup.shipped import find_scenario
from marl_core.arrays import Bools, Floats
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.dynamics.physics import Physics
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.episode_metrics import Scores
from marl_core.errors import InputError, unknown
from marl_core.perception.observation import Observation, validate_columns
from marl_core.scenario import parse_scenario
from marl_core.scenario_file import load_scenario

DEFAULT_COLUMNS = ("x", "y", "z", "vx", "vy", "yaw", "radius", "max_speed", "body", "age", "role")
MAX_BATCH_ROBOTS = 2**22  # in all worlds together
MAX_HISTORY_BYTES = 2**26  # of the running episodes' actions, which a copy replays


class Step(NamedTuple):
    """Arrays are [world, robot, ...]."""

    rows: Observation
    reward: Floats
    present: Bools
    over: bool  # the time limit has come, in every world at once


class Batch:
    """`keys` override the scenario file's. Raises InputError.

    A copy, made by `copy`, `pickle` or a fork, takes a random seed for its later episodes.
    """

    def __init__(
        self,
        scenario: str | Path,
        worlds: int = 1,
        *,
        robots: int | None = None,
        seed: int = 0,
        columns: Sequence[str] = DEFAULT_COLUMNS,
        backend: str = "fast",
        evaluation: bool = False,
        **keys: Any,
    ) -> None:
        self.scenario = load_scenario(find_scenario(str(scenario)), robots).changed(**keys)
        self.names = [robot.name for robot in self.scenario.robots]
        max_worlds = MAX_BATCH_ROBOTS // len(self.names)
        if worlds not in range(1, max_worlds + 1):
            raise InputError(f"worlds must be 1 to {max_worlds:,}, not {worlds}")
        if len(set(validate_columns(columns))) < len(columns):
            raise InputError(f"columns must not name one twice: {list(columns)}")
        self.worlds, self.columns = int(worlds), tuple(columns)
        self._backend = backend
        self._physics = self._create_physics()
        self._stream = "evaluation" if evaluation else "training"
        self._seed, self._episode_count = seed, 0
        self._episodes: BatchedEnv | None = None
        self._actions: list[Floats] | None = None  # None if there is no episode to replay
        self._process_id: int | None = os.getpid()  # of the process that owns `_seed`

    def __getstate__(self) -> dict[str, Any]:
        """Omit the physics, whose PyBullet clients cannot be copied, and the task's classes."""
        state = vars(self) | {"scenario": self.scenario.model_dump()}
        return state | {"_physics": None, "_episodes": None, "_process_id": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Rebuild the physics, and replay the running episodes, which are deterministic."""
        vars(self).update(state, scenario=parse_scenario(state["scenario"], "scenario"))
        self._physics = self._create_physics()
        if (actions := self._actions) is not None:
            self._start_episodes()
            for action in actions:
                self.step(action)

    def _create_physics(self) -> Physics:
        if self._backend == "pybullet":
            from sim_bridge.world import BulletPhysics

            return BulletPhysics(self.scenario)
        if self._backend != "fast":
            raise unknown("backend", self._backend, ["fast", "pybullet"])
        return FastPhysics(self.scenario)

    @property
    def episodes(self) -> BatchedEnv:
        """The running episodes. Their `state` is the ground truth, for a central critic."""
        if not self._episodes:
            raise InputError("call reset() first")
        return self._episodes

    def reset(self, seed: int | None = None) -> Step:
        """Start the next episodes, or with a `seed` that seed's first."""
        if seed is None and self._process_id != os.getpid():
            seed = secrets.randbits(63)
        if seed is not None:
            self._seed, self._episode_count, self._process_id = seed, 0, os.getpid()
        self._episode_count += self.worlds
        return self._start_episodes()

    def _start_episodes(self) -> Step:
        numbers = np.arange(self._episode_count - self.worlds, self._episode_count)
        draws = Draws(int(self._seed) % 2**64, numbers, self._stream)
        self._episodes, self._actions = BatchedEnv(self.scenario, self._physics, draws), []
        return self._build_step(np.zeros((self.worlds, len(self.names))))

    def step(self, action: Floats) -> Step:
        """`action` is [world, robot, 2]: a velocity in the shared frame, each axis in [-1, 1]."""
        episodes, action = self.episodes, np.array(action, dtype=float)
        if episodes.truncated:
            raise InputError("the episodes are over: call reset()")
        if action.shape != (shape := (self.worlds, len(self.names), 2)):
            raise InputError(f"action has the shape {action.shape}, not {shape}")
        if not np.isfinite(action).all():
            raise InputError("action is not finite")
        if self._actions is not None and episodes.tick * action.nbytes < MAX_HISTORY_BYTES:
            self._actions.append(action)
        else:
            self._actions = None
        return self._build_step(episodes.compute_rewards(episodes.step(action).outcome))

    def scores(self) -> Scores:
        """The metrics of `marl eval` so far, each [world]."""
        return self.episodes.compute_scores()

    def _build_step(self, reward: Floats) -> Step:
        episodes = self.episodes
        rows, _ = episodes.observe(self.columns)
        present = episodes.state.robots.present.copy()
        if not present.all():
            rows.self_state[~present] = 0.0
            rows = rows._replace(mask=rows.mask & present[..., None])
        if not rows.mask.all():  # masked rows may contain the true state
            rows.entities[~rows.mask] = 0.0
        return Step(rows, reward, present, episodes.truncated)
