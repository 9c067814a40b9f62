"""One run of an experiment: trained, exported, and scored from its files."""

from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

from marl_core.control.policy_file import Policy
from marl_core.dynamics.fast import FastPhysics
from marl_core.dynamics.physics import Physics
from marl_core.env.controllers import combine_sides, create_policy_controller
from marl_core.env.scoring import score_episodes
from marl_core.errors import InputError
from marl_core.scenario import Scenario
from trainer.crossplay import fixed_episodes
from trainer.devices import on_cpu
from trainer.experiments.jobs import finish_training
from trainer.experiments.thesis.design import UNSEEN, Design
from trainer.metrics import compute_defined_means
from trainer.networks.gaussian import GaussianActor
from trainer.opponents import Opponent, actor_controller
from trainer.run import Run, policy_path

WORLDS = 8  # at once, in PyBullet
WITH_OBSTACLES = "with_obstacles"  # in a run's history, at the end of each phase

type Means = dict[str, float]
type MakePhysics = Callable[[Scenario], Physics]


class Measures(TypedDict):
    history: list[Means]
    minutes: float
    final: Means
    unseen: dict[str, Means | None]  # by team; None where the policy refuses it
    crossplay: dict[str, dict[str, float]]


def train_and_measure(
    scenario: Scenario,
    seed: int,
    opponent: Opponent | None,
    physics: MakePhysics,
    design: Design,
    device: str,
    folder: Path,
) -> Measures:
    run = finish_training(
        scenario, seed, folder, _after_phase(design), opponent=opponent, device=device
    )
    name = f"{scenario.task}_paper"
    run.export(name, folder)
    policies = {side: Policy.load(policy_path(folder, name, side)) for side in scenario.sides}
    compared = not scenario.training.schedule and len(run.learner.actors) == 1
    return Measures(
        history=run.record.history,
        minutes=run.record.cpu_seconds / 60,
        final=_score(scenario, policies, physics(scenario), design.final_episodes, WORLDS),
        unseen={
            " v ".join(map(str, counts)): _score_team(scenario, counts, policies, design)
            for counts in UNSEEN[scenario.task] * compared
        },
        crossplay=run.crossplay.table if run.crossplay else {},
    )


def _score_team(
    scenario: Scenario, counts: tuple[int, ...], policies: dict[str, Policy], design: Design
) -> Means | None:
    teams = [t.model_dump() | {"count": n} for t, n in zip(scenario.teams, counts, strict=True)]
    resized = scenario.changed(teams=teams)
    try:
        for policy in policies.values():
            policy.require_scenario(resized, policy.info.acts_for[0])
    except InputError:
        return None
    return _score(resized, policies, FastPhysics(resized), design.unseen_episodes)


def _after_phase(design: Design) -> Callable[[Run], None]:
    """Scores an evader among obstacles as each phase ends, always on the same episodes."""

    def score(run: Run) -> None:
        history = run.record.history
        before = history[-2]["steps"] if len(history) > 1 else 0
        ends = [*design.switches[1:], design.steps]
        if run.opponent and any(before < end <= run.record.steps for end in ends):
            ((side, actor),) = run.learner.actors.items()
            assert isinstance(actor, GaussianActor)
            players = {
                side: actor_controller(on_cpu(actor), side),
                run.opponent.side: run.opponent.controller(run.scenario),
            }
            scores = fixed_episodes(run.scenario, design.fast_episodes).run(combine_sides(players))
            history[-1][WITH_OBSTACLES] = float(scores[f"return_{side}"].mean())

    return score


def _score(
    scenario: Scenario, policies: dict[str, Policy], physics: Physics, count: int, worlds: int = 64
) -> Means:
    """Evaluation episodes 0 to `count` - 1 of seed 0."""
    players = {
        side: create_policy_controller(policies[side], slots)
        for side, slots in scenario.sides.items()
    }
    controller = combine_sides(players)
    scores = score_episodes(scenario, physics, controller, range(count), batch_size=worlds)
    return compute_defined_means(scores)
