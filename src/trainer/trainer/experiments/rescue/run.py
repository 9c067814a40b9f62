"""Training and measuring each run, and then reporting on them all."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

from marl_core.dynamics.physics import Physics
from marl_core.errors import InputError
from marl_core.files import create_subdirectory
from marl_core.scenario import Scenario
from trainer.checkpoint import CHECKPOINT
from trainer.experiments.jobs import (
    Pool,
    experiment_folder,
    finish_training,
    require_finished,
    run_jobs,
)
from trainer.experiments.rescue.design import CRITICS, Design, steps_in
from trainer.experiments.rescue.measures import Measures, measure
from trainer.experiments.rescue.report import write
from trainer.run import Run


def reproduce(
    paper: Scenario,
    physics: Callable[[Scenario], Physics],
    out: Path,
    design: Design,
    pool: Pool = Pool(),  # noqa: B008
) -> Path:
    """Do what is not yet done in `out`, and return the path of the report there.

    The report pairs runs by seed, so it needs them all: a failed one is a RunError.
    """
    jobs = {}
    names: dict[tuple[str, bool], list[str]] = {}
    for step_cost, seed, critic in product((True, False), range(design.seeds), CRITICS):
        name = f"{critic}-{'cost' if step_cost else 'free'}-seed{seed}"
        scenario = design.scenario(paper, critic, step_cost)
        names.setdefault((critic, step_cost), []).append(name)
        jobs[name] = partial(_run, scenario, seed, physics, design, pool.device)
    with experiment_folder(out, "rescue", quick=design != Design()):
        measures = run_jobs(jobs, out, pool)
        require_finished(measures)
        results = {key: [measures[name] for name in seeds] for key, seeds in names.items()}
        return write(results, design, out)


def _run(
    scenario: Scenario,
    seed: int,
    physics: Callable[[Scenario], Physics],
    design: Design,
    device: str,
    folder: Path,
) -> Measures:
    """`folder` is a training folder. The run as it was after `design.early` is kept inside it."""
    early, early_steps = folder / "early", steps_in(scenario, design.early)

    def keep_early(run: Run) -> None:
        before = run.record.history[-2]["steps"] if len(run.record.history) > 1 else 0
        if before < early_steps <= run.record.steps:
            run.save(create_subdirectory(folder, early.name))

    finish_training(scenario, seed, folder, keep_early, device=device)
    if not (early / CHECKPOINT).exists():
        raise InputError(f"{early} is missing. Delete {folder}, and it will be trained again")
    # Both are loaded afresh, which puts them on the CPU.
    return measure(Run.load(folder), Run.load(early), physics, design)
