"""Showing scores and policies to people, and writing scores as JSON."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic_core import to_json

from marl_bringup.job import Job
from marl_core.control.policy_file import Policy
from marl_core.env.statistics import Estimate
from marl_core.errors import RunError


@dataclass(frozen=True)
class Result:
    """A job's scores, and its control ticks per second of wall time without start-up."""

    metrics: dict[str, Estimate]
    ticks_per_second: float


def show(job: Job, backend: str, result: Result, json_file: Path | None) -> None:
    robots = _count(len(job.scenario.robots), "robot")
    print(
        f"{job.path.stem}: {robots}, {_count(job.episodes, 'episode')}, seed {job.seed}, {backend}"
    )
    for source in dict.fromkeys(job.policies.values()):
        teams = ", ".join(team for team, its in job.policies.items() if its == source)
        print(f"policy of {teams}: {source}")
    scenario, link = job.scenario, job.scenario.link
    conditions = [str(fault) for fault in scenario.faults] + ["no guard"] * (not scenario.guard)
    conditions += ["the safety filter"] * scenario.safety
    conditions += [f"{key} {value:g}" for key, value in link if value and key != "range"]
    staffed = {robot.team.role for robot in scenario.robots}
    roles = scenario.task_type.robot_roles
    conditions += [f"no {role} robot" for role in roles if role not in staffed]
    if conditions:
        print(f"with {', '.join(conditions)}")
    for name, estimate in result.metrics.items():
        print(f"  {name:22}{_format_estimate(estimate)}")
    print(f"  {'ticks_per_second':22}{result.ticks_per_second:7.1f}")
    write_json(json_file, asdict(result))


def _format_estimate(estimate: Estimate) -> str:
    mean, ci95 = estimate["mean"], estimate["ci95"]
    if mean is None:
        return f"{'undefined':>10}"
    text = f"{mean:10.0e}" if 0 < abs(mean) < 5e-5 else f"{mean:10.4f}"  # never round to zero
    if ci95 is not None:
        text += f" ± {ci95:.4f}"
    if "episodes" in estimate:
        text += f" (defined in {_count(estimate['episodes'], 'episode')})"
    return text


def write_json(json_file: Path | None, data: object) -> None:
    """Write `data` if `json_file` is given. JSON has no NaN or infinity, so they become null."""
    if json_file:
        try:
            json_file.write_bytes(to_json(data, indent=2, inf_nan_mode="null") + b"\n")
        except OSError as error:
            raise RunError(f"--json {json_file}: {error.strerror}") from None


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def describe_policy(policy: Policy) -> str:
    """Its description, one key a line. As JSON, a file's text cannot drive a terminal."""
    facts = {"bytes": policy.size, "sha256": policy.sha256, "outputs": policy.outputs}
    entries = [*policy.info.model_dump(exclude_none=True).items(), *facts.items()]
    lines = (f"  {json.dumps(key)[1:-1]:16} {json.dumps(value)}" for key, value in entries)
    return "\n".join([f"{policy.name}: a valid policy", *lines])
