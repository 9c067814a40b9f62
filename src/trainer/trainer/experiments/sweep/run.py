"""Training every point with every seed, scoring the policies, and reporting on them all."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from marl_core.files import write_atomically
from marl_core.version import compute_code_version
from trainer.experiments.jobs import (
    Pool,
    experiment_folder,
    failures,
    finish_training,
    require_finished,
    run_jobs,
)
from trainer.experiments.sweep.grid import Grid, Point
from trainer.experiments.sweep.report import Trial, write
from trainer.experiments.sweep.scoring import Scoring, score
from trainer.plugin_files import PackedScenario
from trainer.training_keys import omit_ignored_keys


def sweep(
    grid: Grid,
    scoring: Scoring,
    out: Path,
    pool: Pool = Pool(),  # noqa: B008
    show: Callable[[Path], None] = lambda _: None,
) -> Path:
    """Do what is not yet done in `out`, and return the path of the report there.

    `show` gets that path first, since any failed jobs are then a RunError.
    """
    # Seed by seed, so that a sweep which is cut short has some of every point.
    runs = {
        point.job(seed): (point, seed) for seed, point in product(range(grid.seeds), grid.points)
    }
    if not all(_is_stored(point, out) for point in grid.points):  # a stored sweep always opens
        grid.validate_training_keys()
    with experiment_folder(out, "sweep", quick=False):
        for point in grid.points:
            _migrate_urdf_directories(point, out)
        trainings = {
            name: partial(_train, point.packed, seed, grid.name, pool.device)
            for name, (point, seed) in runs.items()
        }
        results = run_jobs(trainings, out, pool)

        # Scores are jobs of their own, so other episodes, backends or code train nothing.
        failed, scorings, scored_by = failures(results), {}, {}
        for name in (name for name in runs if name not in failed):
            policies = [path.read_bytes() for path in sorted((out / name).glob("*.onnx"))]
            digest = hashlib.sha256(
                b"".join([*policies, compute_code_version().encode()])
            ).hexdigest()[:8]
            job = scored_by[name] = f"{name}/score-{scoring.backend}-{scoring.episodes}-{digest}"
            scorings[job] = partial(score, scoring, runs[name][0].packed, policies)
        results |= run_jobs(scorings, out, replace(pool, device="cpu"))

        scores = {name: results[job] for name, job in scored_by.items()}
        trials = [Trial.of(*run, results[name], scores.get(name)) for name, run in runs.items()]
        report = write(grid, scoring, trials, out)
    show(report)
    require_finished(results)
    return report


def _is_stored(point: Point, output_directory: Path) -> bool:
    digests = point.digest, point.compute_digest(hash_urdf_paths=True)
    return any((output_directory / f"{digest}-seed0").exists() for digest in digests)


def _migrate_urdf_directories(point: Point, output_directory: Path) -> None:
    """Rename the directories that 0.2.0 named by a URDF's path instead of its contents."""
    old_digest = point.compute_digest(hash_urdf_paths=True)
    for directory in sorted(output_directory.glob(f"{old_digest}-seed*")):
        renamed = directory.with_name(directory.name.replace(old_digest, point.digest))
        if not renamed.exists():
            directory.rename(renamed)


def _train(
    packed: PackedScenario, seed: int, name: str, device: str, folder: Path
) -> dict[str, Any]:
    scenario = packed.unpack(folder)
    text = json.dumps(omit_ignored_keys(packed.data, scenario), indent=1)  # JSON is YAML
    write_atomically(folder / f"{name}.yaml", text.encode())
    run = finish_training(scenario, seed, folder, device=device)
    run.export(name, folder)
    return {"steps": run.record.steps, "seconds": run.record.seconds, "history": run.record.history}
