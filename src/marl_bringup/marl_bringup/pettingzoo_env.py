"""Any scenario as a PettingZoo ParallelEnv. docs/other-learners.md is the reference."""

import copy
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl_bringup.batch import Batch, Step
from marl_core.arrays import Floats
from marl_core.errors import InputError, unknown
from marl_core.initial_state import count_roles
from marl_core.scenario import Scenario

type ByAgent = dict[str, Any]


class FleetEnv(ParallelEnv):
    """One world of a `Batch`, whose `options` it takes. `flat` joins an observation's parts."""

    metadata: ClassVar[dict[str, Any]] = {"name": "marl_fleet_v0", "render_modes": []}
    render_mode = None

    def __init__(
        self, scenario: str | Path, *, flat: bool = False, render_mode: None = None, **options: Any
    ) -> None:
        if render_mode is not None:
            raise InputError("there is no render mode: `marl sim --view` shows a trained policy")
        self._batch = Batch(scenario, 1, **{"seed": secrets.randbits(63), **options})
        self._flat = flat
        self._slots = {name: slot for slot, name in enumerate(self._batch.names)}
        self.possible_agents = list(self._slots)
        self.agents: list[str] = []
        rows, columns = sum(count_roles(self._batch.scenario).values()), len(self._batch.columns)
        self._others = rows - 1
        space: spaces.Space[Any] = spaces.Dict(
            self_state=_unbounded(columns),
            entities=_unbounded(self._others, columns),
            mask=spaces.Box(0, 1, (self._others,), np.bool_),
        )
        space = _unbounded(rows * columns + self._others) if flat else space
        self.observation_spaces = dict.fromkeys(self._slots, space)
        self.action_spaces = {name: spaces.Box(-1.0, 1.0, (2,)) for name in self._slots}
        self.state_space = _unbounded(rows, columns)

    def __copy__(self) -> Self:
        """A shallow copy would share the running episode."""
        return copy.deepcopy(self)

    @property
    def scenario(self) -> Scenario:
        return self._batch.scenario

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        """Every possible agent starts, as TorchRL and SuperSuit require.

        One that the episode's team sizes leave out gets zero observations and rewards.
        """
        step = self._batch.reset(seed)
        self.agents = list(self.possible_agents)
        self._unused = ~(step.present | self._batch.episodes.removed)[0]
        return self._build_observations(step), {name: {} for name in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ...]:
        """An agent with no action is told to stand still."""
        action = np.zeros((1, len(self._slots), 2))
        for name, value in actions.items():
            if name not in self._slots:
                raise unknown("agent", name, self._slots)
            if np.shape(value) != (2,):
                raise InputError(f"the action of {name} has the shape {np.shape(value)}, not (2,)")
            action[0, self._slots[name]] = value
        step, agents = self._batch.step(action), self.agents
        observations, alive = self._build_observations(step), self._filter_alive(agents, step)
        rewards, info = np.where(self._unused, 0.0, step.reward[0]).tolist(), {}
        if step.over or not alive:
            scores = self._batch.scores().items()
            info = {"scores": {name: None if np.isnan(v) else float(v) for name, (v,) in scores}}
        self.agents, left = [] if step.over else alive, set(agents) - set(alive)
        return (
            observations,
            {name: rewards[self._slots[name]] for name in agents},
            {name: name in left for name in agents},
            {name: step.over and name not in left for name in agents},
            {name: dict(info) for name in agents},
        )

    def state(self) -> Floats:
        """The true row of each robot and then each object, or zeros for one that is absent."""
        values, present = self._batch.episodes.pipeline.entities.read(self._batch.columns)
        return values[0] * present[0, :, None]

    def render(self) -> None:
        """With no render mode, it shows nothing."""

    def _filter_alive(self, agents: list[str], step: Step) -> list[str]:
        """Exclude crashed robots. One that a fault has removed may return."""
        active = (step.present | self._batch.episodes.removed)[0]
        alive = (active | self._unused & active.any()).tolist()
        return [name for name in agents if alive[self._slots[name]]]

    def _build_observations(self, step: Step) -> ByAgent:
        own, entities, mask = step.rows.select(0)
        if lacking := self._others - mask.shape[1]:  # a large fleet's rows are those in range
            entities = np.pad(entities, [(0, 0), (0, lacking), (0, 0)])
            mask = np.pad(mask, [(0, 0), (0, lacking)])
        slots = [(name, self._slots[name]) for name in self.agents]
        if self._flat:
            joined = np.hstack([own, entities.reshape(len(own), -1), mask])
            return {name: joined[slot] for name, slot in slots}
        return {
            n: {"self_state": own[s], "entities": entities[s], "mask": mask[s]} for n, s in slots
        }


def _unbounded(*shape: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, shape)


parallel_env = FleetEnv
