"""Running an experiment. The three share a folder, and the runs that they have in common."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from marl_core.control.policy_file import Policy
from marl_core.files import create_subdirectory
from marl_core.scenario import Scenario
from trainer.experiments.jobs import (
    Failure,
    Pool,
    Work,
    experiment_folder,
    failures,
    require_finished,
    run_jobs,
)
from trainer.experiments.report import failed_jobs, write_report
from trainer.experiments.thesis import forgetting, spread, tag
from trainer.experiments.thesis.design import ARCHS, SWITCHED, Design
from trainer.experiments.thesis.job import MakePhysics, train_and_measure
from trainer.experiments.thesis.sections import Runs
from trainer.opponents import Opponent
from trainer.run import policy_path

REPORTS: dict[str, Callable[[Runs, Design, Path], list[str]]] = {
    "spread": spread.report,
    "tag": tag.report,
    "forgetting": forgetting.report,
}


def reproduce(
    name: str, paper: Scenario, physics: MakePhysics, out: Path, design: Design, pool: Pool
) -> Path:
    """Do what experiment `name` still lacks in `out`, and return the path of its report.

    The report takes in the seeds whose runs all finished.
    """
    seeds = range(design.seeds)

    def job_name(kind: str, seed: int) -> str:
        return f"{paper.task}-{kind}-seed{seed}"

    def jobs(
        kinds: Mapping[str, Scenario], opponents: Mapping[int, Opponent | None]
    ) -> dict[str, Work]:
        return {
            job_name(kind, seed): partial(
                train_and_measure, scenario, seed, opponent, physics, design, pool.device
            )
            for seed, opponent in opponents.items()
            for kind, scenario in kinds.items()
        }

    with experiment_folder(out, "thesis", quick=design != Design()):
        first = {tag.SELF_PLAY: design.scenario(paper)}
        if name == "spread":
            first = {arch: design.scenario(paper, arch) for arch in ARCHS}
        results: dict[str, Any] = run_jobs(jobs(first, dict.fromkeys(seeds)), out, pool)

        second = {}
        if name != "spread":  # each seed's evaders meet that seed's pursuer
            second = {arch: design.evasion(paper, arch) for arch in ARCHS}
            if name == "forgetting":
                second = {arch: second[arch] for arch in SWITCHED}
                second |= {
                    f"{a}{forgetting.SWITCHING}": design.evasion(paper, a, True) for a in SWITCHED
                }
            pursuers = {
                seed: _pursuer(out / job)
                for seed in seeds
                if not isinstance(results[job := job_name(tag.SELF_PLAY, seed)], Failure)
            }
            results |= run_jobs(jobs(second, pursuers), out, pool)

        kinds, finished = [*first, *second], results.keys() - failures(results).keys()
        whole = [seed for seed in seeds if all(job_name(kind, seed) in finished for kind in kinds)]
        runs = {kind: [results[job_name(kind, seed)] for seed in whole] for kind in kinds}
        create_subdirectory(out, name)
        parts = REPORTS[name](runs, design, out / name) if whole else []
        report = write_report(out / name, [*parts, *failed_jobs(failures(results))])
        require_finished(results, report)
        return report


def _pursuer(folder: Path) -> Opponent:
    return Opponent("pursuer", Policy.load(policy_path(folder, "tag_paper", "pursuer")).content)
