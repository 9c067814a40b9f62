"""What is measured on one trained run. Tests use the likeliest move, as the policy file does."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from marl_core.config.faults import parse_fault
from marl_core.draws import Draws
from marl_core.dynamics.physics import Physics
from marl_core.env.batched_env import BatchedEnv
from marl_core.perception.observation import Observation
from marl_core.scenario import Scenario
from marl_core.tasks.rescue import FOOD, Rescue
from trainer.experiments.rescue.design import BROKEN, Design, steps_in
from trainer.experiments.rescue.shift import attention_shift
from trainer.iaac.critic import HEADS
from trainer.iaac.learner import Iaac
from trainer.run import Run

SAMPLED_EVERY = 5  # ticks between the states that section 3.3 is measured on

type Measures = dict[str, Any]


def measure(
    run: Run, early: Run, physics: Callable[[Scenario], Physics], design: Design
) -> Measures:
    """Plain data, for JSON. Every run meets the same test episodes."""
    assert isinstance(run.learner, Iaac) and isinstance(early.learner, Iaac)
    learner, scenario, record = run.learner, run.scenario, run.record
    healthy, states = _test(learner, scenario, physics, design.tests[-1])
    faulty = [scenario.with_faults([parse_fault(f"{robot}:broken@0")]) for robot in BROKEN]
    return {
        "episodes": [entry["steps"] / steps_in(scenario, 1) for entry in record.history],
        "return": [entry["return"] for entry in record.history],
        "robots": learner.names,
        "entropy": [  # [batch][robot][head]
            [[losses[f"entropy/{name}/{head}"] for head in range(HEADS)] for name in learner.names]
            for losses in record.losses
        ],
        "healthy": healthy,
        "early": _test(early.learner, scenario, physics, design.tests[-1])[0],
        "faulty": [_test(learner, each, physics, design.counted)[0] for each in faulty],
        "shift": None if learner.critic.uniform else attention_shift(learner, states),
    }


@torch.no_grad()
def _test(
    learner: Iaac, scenario: Scenario, physics: Callable[[Scenario], Physics], count: int
) -> tuple[Measures, Observation]:
    """Counts by [episode, task, food robot] and distances, and a sample of the rows."""
    episodes = BatchedEnv(scenario, physics(scenario), Draws(0, np.arange(count)))
    slots, states = len(scenario.robots), []
    while not episodes.truncated:
        rows = episodes.receive_odometry().observe(learner.behaviour.columns)
        if episodes.tick % SAMPLED_EVERY == 0:
            states.append(rows)
        (action,) = learner.actor(*(torch.from_numpy(array).flatten(0, 1) for array in rows))
        episodes.step(action.numpy().reshape(count, slots, 2))
    assert isinstance(episodes.task, Rescue)
    food = episodes.state.robots.role == FOOD
    counts = {
        "rescues": episodes.task.tally[..., food].tolist(),
        "awkward": episodes.task.awkward[..., food].tolist(),
        "distance": episodes.compute_scores()["distance"].tolist(),
    }
    return counts, Observation(*map(np.concatenate, zip(*states, strict=True)))
