"""Tune Tag's scripted evaders and pursuers against each other, by the cross-entropy method.

    python benchmarks/tune_tag.py tag|tag_paper [ROUNDS]

Each round tunes one side for its return against the other's newest tactics, and then the other.
Touching a teammate or a pillar costs too, since a UAV that does so can fall. It starts from the
tactics in use, and replaces them. The episodes are not ones that evaluation can draw.
"""

import json
import sys

import numpy as np

from marl_bringup.shipped import find_scenario
from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.scenario_file import load_scenario
from marl_core.tasks.scripted.tag import PARAMETERS_FILE

MEMBERS, ELITE, EPISODES, GENERATIONS, SECONDS = 32, 8, 32, 10, 20
FIRST_SPREAD = 0.4  # of each tactic's logarithm
TRIAL_EPISODES = 512  # on which new tactics must beat the old
CLEARANCE = 0.02  # m within which a near miss between robots counts as a touch


def returns(scenario, tactics, role, members, numbers):
    """Each member's mean return on the same episodes. `members` are logarithms."""
    by_world = np.exp(members).repeat(len(numbers), axis=0).T[..., None]
    tried = tactics | {role: dict(zip(tactics[role], by_world, strict=True))}
    draws = Draws(0, np.tile(numbers, len(members)), "tuning")
    episodes = BatchedEnv(scenario, FastPhysics(scenario, clearance=CLEARANCE), draws)
    scores = episodes.run(lambda env: env.task.scripted(env.state, tried))
    return scores[f"return_{role}"].reshape(len(members), -1).mean(axis=1)


def tune(scenario, tactics, role, random):
    old = mean = np.log(list(tactics[role].values()))
    spread = FIRST_SPREAD
    for _ in range(GENERATIONS):
        members = mean + spread * random.standard_normal((MEMBERS, len(mean)))
        found = returns(scenario, tactics, role, members, random.integers(2**40, size=EPISODES))
        elite = members[np.argsort(-found)[:ELITE]]
        mean, spread = elite.mean(axis=0), np.hypot(elite.std(axis=0), 0.1)
    both = np.array([old, mean])
    found = returns(scenario, tactics, role, both, random.integers(2**40, size=TRIAL_EPISODES))
    print(f"{role}: return {found[0]:.1f} before, {found[1]:.1f} after", flush=True)
    best = np.exp(both[found.argmax()])
    return {name: float(f"{value:.3g}") for name, value in zip(tactics[role], best, strict=True)}


if __name__ == "__main__":
    name, rounds = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 3
    scenario = load_scenario(find_scenario(name))
    settings = scenario.settings.model_dump() | {"collision_weight": 5.0 * (name == "tag")}
    scenario = scenario.changed(episode_seconds=SECONDS, settings=settings)
    tactics, random = json.loads(PARAMETERS_FILE.read_text())[name], np.random.default_rng(0)
    for role in ("evader", "pursuer") * rounds:
        tactics[role] = tune(scenario, tactics, role, random)
    tuned = json.loads(PARAMETERS_FILE.read_text()) | {name: tactics}
    PARAMETERS_FILE.write_text(json.dumps(tuned, indent=2) + "\n")
