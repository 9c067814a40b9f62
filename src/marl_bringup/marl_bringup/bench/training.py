"""How fast training is, through the `marl` command. Each function writes to a directory."""

import json
import math
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from marl_bringup.bench.command import POLL_SECONDS, start_marl
from marl_bringup.shipped import find_scenario
from marl_core.control.policy_file import Policy
from marl_core.scenario_file import load_scenario, read_yaml

GOAL = -10.0  # the return on `mpe_spread` that the peers were timed to
# The `training` keys for each actor. The structured one starts out about as good as GOAL.
SPRINTS = {
    "structured": {"steps": 100_000},
    "general": {"attention": "general", "steps": 400_000, "last_noise": 0.2},
}
MPE2_EPISODES = 1000
THESIS_EPISODES = 200
PROGRESS_RETURN = re.compile(r"steps, return (-?\d+\.\d+)")  # in `marl train`'s progress bar


class TrainingTime(NamedTuple):
    minutes: float  # on the wall clock
    cpu_seconds: float
    cpu_seconds_to_goal: float  # infinite if no batch reached it


def seconds_to_return(directory: Path) -> dict[str, float]:
    """By actor, CPU seconds from process start until a batch of training episodes averages GOAL.

    Those episodes have exploration noise. `<actor>_whole` goes on to the exported file.
    """
    directory.mkdir(parents=True, exist_ok=True)
    shipped = read_yaml(find_scenario("mpe_spread"), "scenario")
    figures: dict[str, float] = {}
    for actor, keys in SPRINTS.items():
        scenario = directory / f"{actor}.yaml"
        scenario.write_text(json.dumps(shipped | {"training": shipped["training"] | keys}))
        timing = _time_training(directory, scenario, directory / actor)
        figures |= {actor: timing.cpu_seconds_to_goal, f"{actor}_whole": timing.cpu_seconds}
    return figures


def best_return(directory: Path) -> dict[str, float | None]:
    """Train `mpe_spread` as shipped, and play it and the scripted controller in mpe2."""
    from marl_bringup.bench.in_mpe2 import compare  # mpe2 is optional

    timing = _time_training(directory, "mpe_spread", directory / "best")
    policy = Policy.load(directory / "best/mpe_spread.onnx")
    scores = compare(policy, load_scenario(find_scenario("mpe_spread")), MPE2_EPISODES)
    means = {name: mean for name, value in scores.items() if (mean := value["mean"]) is not None}
    return {"minutes": timing.minutes, **means, "ci95": scores["difference"]["ci95"] or 0.0}


def thesis_minutes(directory: Path) -> dict[str, float]:
    """The whole of `marl train spread_paper`, and its policy's scores on `fast`."""
    run = directory / "thesis"
    timing = _time_training(directory, "spread_paper", run)
    options = "--backend", "fast", "--episodes", THESIS_EPISODES
    with start_marl(
        directory, "eval", "spread_paper", "--policy", run, *options, json_result=True
    ) as command:
        result = command.wait_for_result()
    means = {name: result[name] for name in ("landmark_distance", "collisions")}
    return {"minutes": timing.minutes, "cpu_minutes": timing.cpu_seconds / 60, **means}


def _time_training(directory: Path, scenario: str | Path, output_directory: Path) -> TrainingTime:
    """Run `marl train`, and poll its progress output for the first return of at least GOAL."""
    start_times, cpu_seconds_to_goal = os.times(), math.inf
    with start_marl(directory, "train", scenario, "--out", output_directory) as command:
        while command.running and math.isinf(cpu_seconds_to_goal):
            if any(float(value) >= GOAL for value in PROGRESS_RETURN.findall(command.output)):
                cpu_seconds_to_goal = sum(psutil.Process(command.process.pid).cpu_times()[:2])
            time.sleep(POLL_SECONDS)
        minutes = command.wait() / 60
    cpu_seconds = sum(os.times()[2:4]) - sum(start_times[2:4])  # of child processes
    return TrainingTime(minutes, cpu_seconds, cpu_seconds_to_goal)
