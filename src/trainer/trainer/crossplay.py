"""Scoring a competitive run: each side's milestones against the other's, and the scripted teams.

A side's own return says little while its opponent is learning too.
"""

import copy
import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from torch import nn

from marl_core.control.policy_options import RANDOM, SCRIPTED
from marl_core.env.batched_env import Controller
from marl_core.env.controllers import (
    combine_sides,
    create_random_controller,
    create_scripted_controller,
    has_scripted_team,
)
from marl_core.scenario import Scenario
from trainer.domain_randomization import TrainingEnv
from trainer.metrics import compute_defined_means
from trainer.networks.gaussian import GaussianActor
from trainer.opponents import Opponent, actor_controller
from trainer.self_play import Weights, snapshot

FROZEN = "opponent"


def fixed_episodes(scenario: Scenario, count: int) -> TrainingEnv:
    """The scenario as it is, on episodes that neither training nor evaluation draws."""
    plain = scenario.changed(training={"worlds": count, "dynamics_factor": 1.0})
    return TrainingEnv(plain, seed=0, batch=0, stream="crossplay")


class CrossPlay:
    """`table[first side's player][second side's player]` is the contested metric, or NaN.

    A player is the step of a milestone, FROZEN, or the yardstick: SCRIPTED, or RANDOM for a task
    that has no script. All meet on the same episodes. Any further sides play as the second does,
    and one that is frozen stays so.
    """

    def __init__(self, scenario: Scenario, opponent: Opponent | None) -> None:
        self._scenario, self._settings = scenario, scenario.training.self_play
        self._metric = scenario.task_type.contested or ""
        self._yardstick = SCRIPTED if has_scripted_team(scenario) else RANDOM
        self._fixed = {
            side: {SCRIPTED: create_scripted_controller(scenario)}
            if has_scripted_team(scenario)
            else {RANDOM: create_random_controller(slots)}
            for side, slots in scenario.sides.items()
        }
        if opponent and opponent.content:
            self._fixed[opponent.side][FROZEN] = opponent.controller(scenario)
        self.kept: dict[str, dict[str, Weights]] = {side: {} for side in scenario.sides}
        self.table: dict[str, dict[str, float]] = {}

    def is_due(self, before: float, after: float) -> bool:
        """Whether a milestone lies between these two values of a run's progress."""
        return int(after * self._settings.milestones) > int(before * self._settings.milestones)

    def keep(self, actors: Mapping[str, nn.Module], steps: int) -> None:
        for side, actor in actors.items():
            self.kept[side][f"{steps:,}"] = snapshot(actor)

    def play(self, actors: Mapping[str, nn.Module]) -> dict[str, float]:
        """Fill the table. Returns the newest milestones' scores against the yardstick."""
        players = {side: self._players(side, actors.get(side)) for side in self.kept}
        first, *rest = players
        for row, one in players[first].items():
            scores = self.table.setdefault(row, {})
            for column in max((players[side] for side in rest), key=len):
                if column not in scores:
                    others = {s: players[s].get(column, [*players[s].values()][-1]) for s in rest}
                    episodes = fixed_episodes(self._scenario, self._settings.crossplay_episodes)
                    played = episodes.run(combine_sides({first: one} | others))
                    scores[column] = compute_defined_means(played).get(self._metric, math.nan)
        newest, fixed = (
            {s: list(kept)[-1] for s, kept in self.kept.items() if kept},
            self._yardstick,
        )
        cells = {side: (n, fixed) if side == first else (fixed, n) for side, n in newest.items()}
        return {
            f"crossplay/{self._metric}_of_{side}_against_{fixed}": self.table[row][column]
            for side, (row, column) in cells.items()
            if not math.isnan(self.table[row][column])
        }

    def _players(self, side: str, actor: nn.Module | None) -> dict[str, Controller]:
        players = dict(self._fixed[side])
        for label, weights in self.kept[side].items():
            assert isinstance(actor, GaussianActor)
            ghost = copy.deepcopy(actor).cpu()
            ghost.load_state_dict(weights)
            players[label] = actor_controller(ghost, side)
        return players

    def draw(self) -> bytes:
        """The table as a PNG."""
        rows, columns = list(self.table), list(self.table[self._yardstick])
        values = np.array([[self.table[row][column] for column in columns] for row in rows])
        figure = Figure(
            figsize=(2.5 + 0.9 * len(columns), 2 + 0.5 * len(rows)), layout="constrained"
        )
        axes = figure.subplots()
        axes.imshow(np.log1p(np.abs(values)), cmap="Oranges", alpha=0.6, aspect="auto")
        for (row, column), value in np.ndenumerate(values):
            label = "undefined" if math.isnan(value) else f"{value:.1f}"
            axes.text(column, row, label, ha="center", va="center")
        first, *rest = self.kept
        axes.set_xticks(range(len(columns)), columns, rotation=30, ha="right")
        axes.set_yticks(range(len(rows)), rows)
        axes.set(title=f"{self._metric} an episode", xlabel=f"{' and '.join(rest)}, by step")
        axes.set(ylabel=f"{first}, by step")
        content = io.BytesIO()
        figure.savefig(content, format="png", dpi=90)
        return content.getvalue()

    def state_dict(self) -> dict[str, Any]:
        return {"kept": self.kept, "table": self.table}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.kept, self.table = state["kept"], state["table"]
