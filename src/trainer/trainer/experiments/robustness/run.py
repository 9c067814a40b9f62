"""Training the two policies, and scoring every team in every case."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

from marl_core.control.policy_file import Policy
from marl_core.control.policy_options import SCRIPTED
from marl_core.env.statistics import Estimate
from marl_core.files import create_subdirectory, write_atomically
from marl_core.scenario import Scenario
from marl_core.version import compute_code_version
from trainer.experiments.jobs import (
    Pool,
    Work,
    experiment_folder,
    failures,
    finish_training,
    require_finished,
    run_jobs,
)
from trainer.experiments.robustness.design import TEAMS, WITH_FAULTS, WITHOUT_FAULTS, Design, Team
from trainer.experiments.robustness.report import write

NAME = "rescue"

# Given a scenario file, a policy file or SCRIPTED, and a number of episodes: each metric.
# It travels with the jobs, so it must be picklable.
type Evaluate = Callable[[Path, str, int], dict[str, Estimate]]


def reproduce(
    rescue: Scenario,
    backend: str,
    evaluate: Evaluate,
    out: Path,
    design: Design,
    ready: Mapping[str, str],
    quick: bool = False,
    pool: Pool = Pool(),  # noqa: B008
) -> Path:
    """Do what is not yet done in `out`, and return the path of this backend's report.

    `ready` holds policy files to use in place of the trainings that they are named after.
    Failed jobs show in the report, and are then a RunError.
    """
    with experiment_folder(out, "robustness", quick):
        trained = run_jobs(_trainings(rescue, design, ready, pool.device), out, pool)
        failed = failures(trained)
        paths = {name: out / name / f"{NAME}.onnx" for name in trained if name not in failed}
        paths |= {name: Path(path) for name, path in ready.items()}
        versions = {name: Policy.load(path).sha256 for name, path in paths.items()}
        policies = {name: path.read_bytes() for name, path in paths.items()}

        cases, code_version = list(design.cases(rescue)), compute_code_version()
        names: dict[tuple[int, Team], str] = {}  # of the job that each cell's figure comes from
        jobs: dict[str, Work] = {}
        for number, case in enumerate(cases):
            for team in filter(case.applies_to, TEAMS):
                if team.policy in failed:
                    names[number, team] = team.policy
                    continue
                scenario = case.scenario.changed(guard=team.guard)
                text = json.dumps(scenario.model_dump(exclude={"training"}), indent=1)
                # A score is kept under all that it depends on, so a stale one is never read.
                key = f"{text} {versions.get(team.policy, SCRIPTED)} {case.episodes} {code_version}"
                digest = hashlib.sha256(key.encode()).hexdigest()[:16]
                name = names[number, team] = f"{backend}/cases/{digest}"
                work = partial(_score, evaluate, text, policies.get(team.policy), case.episodes)
                jobs.setdefault(name, work)
        workers = 1 if backend == "ros" else pool.workers  # a fleet is many processes already
        results = trained | run_jobs(jobs, out, replace(pool, workers=workers, device="cpu"))
        failed = failures(results)
        rescues = {
            cell: None if name in failed else results[name]["rescues"]
            for cell, name in names.items()
        }
        report = write(cases, rescues, versions, failed, backend, create_subdirectory(out, backend))
        require_finished(results, report)
        return report


def _trainings(
    rescue: Scenario, design: Design, ready: Mapping[str, str], device: str
) -> dict[str, Work]:
    """Those that are not `ready`."""
    shipped = rescue.training.model_dump()
    if design.steps:
        shipped |= {"steps": design.steps, "worlds": 4}
    return {
        name: partial(_train, rescue.changed(training=shipped | keys), device)
        for name, keys in ((WITH_FAULTS, {}), (WITHOUT_FAULTS, {"fault_probability": 0.0}))
        if name not in ready
    }


def _train(scenario: Scenario, device: str, folder: Path) -> None:
    finish_training(scenario, 0, folder, device=device).export(NAME, folder)


def _score(
    evaluate: Evaluate, scenario: str, policy: bytes | None, episodes: int, folder: Path
) -> dict[str, Estimate]:
    """`policy` is a file's content, or None for the dispatcher."""
    path = folder / "case.yaml"
    write_atomically(path, scenario.encode())  # JSON is YAML
    if policy is None:
        return evaluate(path, SCRIPTED, episodes)
    with NamedTemporaryFile(suffix=".onnx") as file:
        Path(file.name).write_bytes(policy)
        return evaluate(path, file.name, episodes)
