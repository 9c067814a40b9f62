"""Making the policy files of trained actors: exported, checked, scored and described."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from torch import nn

from marl_core.control.policy_file import Policy, PolicyInfo
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.controllers import combine_sides, create_policy_controller
from marl_core.env.scoring import score_episodes
from marl_core.plugins import wrap_plugin_errors
from marl_core.scenario import ALL, Scenario
from marl_core.version import version
from trainer.devices import on_cpu
from trainer.examples import example_rows
from trainer.export import check_export, policy_bytes, to_onnx
from trainer.metrics import compute_defined_means
from trainer.networks.custom import CustomActor
from trainer.opponents import Opponent

SCORED_TICKS = 160_000  # robot ticks: 200 episodes of `spread`
MOST_SCORED_EPISODES = 1000


def exported(actor: nn.Module, scenario: Scenario, side: str) -> tuple[onnx.ModelProto, Policy]:
    """The graph, and the file that has been checked against `actor`."""
    actor, columns = on_cpu(actor), list(actor.columns)  # type: ignore[arg-type]
    example = example_rows(scenario, columns)
    info = PolicyInfo(
        format=1,
        task=scenario.task_name,
        task_id=scenario.task_id,
        control_rate_hz=scenario.control_rate_hz,
        acts_for=list(scenario.task_type.robot_roles) if side == ALL else [side],
        roles=list(scenario.roles),
        columns=columns,
        team=getattr(actor, "team", None),
        capacity=getattr(actor, "capacity", None),
    )
    model = to_onnx(actor, example, columns)
    policy = Policy(policy_bytes(model, info), "being exported")
    check_export(policy, actor, example)
    return model, policy


def require_exportable(actors: Mapping[str, nn.Module], scenario: Scenario) -> None:
    """Export a user's own network once, so that no training goes to one that cannot be."""
    side, actor = next(iter(actors.items()))
    if isinstance(actor, CustomActor):
        with wrap_plugin_errors("network", actor.source, "it cannot be exported to ONNX: "):
            exported(actor, scenario, side)


def publish(
    actors: Mapping[str, nn.Module],
    scenario: Scenario,
    provenance: dict[str, Any],
    opponent: Opponent | None = None,
) -> dict[str, bytes]:
    """Each side's file. The scores are the files' own on `fast`, against one another."""
    models, policies = {}, {}
    for side, actor in actors.items():
        models[side], policies[side] = exported(actor, scenario, side)

    slots = len(scenario.robots)
    count = int(np.clip(SCORED_TICKS // (slots * scenario.ticks), 1, MOST_SCORED_EPISODES))
    players = {
        side: create_policy_controller(each, scenario.sides[side])
        for side, each in policies.items()
    }
    if opponent:
        players[opponent.side] = opponent.controller(scenario)
    physics, controller = FastPhysics(scenario), combine_sides(players)
    episode_scores = score_episodes(scenario, physics, controller, range(count), stream="export")
    means = compute_defined_means(episode_scores)
    scores = {name: round(means[name], 4) if name in means else None for name in episode_scores}
    extra = {"version": version(), "scores": {"backend": "fast", "episodes": count, **scores}}
    return {
        side: policy_bytes(models[side], policy.info.model_copy(update=provenance | extra))
        for side, policy in policies.items()
    }
