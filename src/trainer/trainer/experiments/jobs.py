"""An experiment's folder, and running its jobs side by side."""

import json
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from marl_core.errors import InputError, RunError
from marl_core.files import create_subdirectory, write_atomically
from marl_core.scenario import Scenario
from marl_core.signals import Interrupted, StopRequest
from trainer.checkpoint import CHECKPOINT
from trainer.experiments.code_versions import record_code_version, require_single_code_version
from trainer.experiments.local import LocalWorkers
from trainer.experiments.work import RESULT, Failure, Pool, Work, WorkerLost, Workers
from trainer.method import Method
from trainer.output_directory import lock_directory
from trainer.plugin_files import find_plugin_files
from trainer.run import Run

__all__ = [
    "Failure",
    "Pool",
    "Work",
    "experiment_folder",
    "failures",
    "finish_training",
    "require_finished",
    "run_jobs",
]

MANIFEST = "experiment.json"
STOPPED = "stopped. Run the same command to go on"
ATTEMPTS = 3  # at a job whose worker dies, in one command
MOST_NAMED = 20  # failed jobs in an error message


@contextmanager
def experiment_folder(folder: Path, name: str, quick: bool) -> Iterator[None]:
    """Hold a folder that is new, or that this same experiment has used."""
    manifest = {"experiment": name, "quick": quick}
    with lock_directory(folder):
        if not (folder / MANIFEST).exists():
            if any(folder.glob("[!.]*")):
                raise InputError(f"--out {folder} is not empty, and no experiment made it")
            write_atomically(folder / MANIFEST, json.dumps(manifest).encode())
        if (found := _read(folder / MANIFEST)) != manifest:
            raise InputError(f"--out {folder} holds {json.dumps(found)}. Choose another folder")
        yield


def finish_training(
    scenario: Scenario,
    seed: int,
    folder: Path,
    after_batch: Callable[[Run], None] = lambda _: None,
    **options: Any,
) -> Run:
    """Start a run in `folder`, or go on with the one that is there, as `marl train` would.

    `options` are those of `Run.start`. A run that goes on takes only `device` from them.
    """
    tenths = -1
    if options.get("device") == "cpu":
        del options["device"]

    def watch(run: Run) -> None:
        nonlocal tenths
        after_batch(run)
        if tenths != (tenths := int(10 * run.record.progress)) and tenths:
            score = run.record.history[-1]["return"]
            print(f"{folder.name}: {run.record.progress:.0%}, return {score:.1f}", file=sys.stderr)

    with lock_directory(folder):
        if (folder / CHECKPOINT).exists():
            run = Run.load(folder, options.get("device", "cpu"), find_plugin_files(scenario))
            run.require_same(scenario, Method.of(scenario), seed, folder)
        else:
            run = Run.start(scenario, seed, **options)
        if run.record.progress < 1:
            run.learn(folder.name, folder, watch, quiet=True)
    return run


def run_jobs(jobs: Mapping[str, Work], out: Path, pool: Pool) -> dict[str, Any]:
    """Each job's result, or a Failure. Job NAME runs in `out/NAME`, in the order of `jobs`.

    A result is kept in that folder, and a job that has one does not run again. After a signal
    the jobs are asked to save their work and stop, and this raises Interrupted.
    Raises InputError if the results would come from different code versions.
    """
    results = {name: _read(out / name / RESULT) for name in jobs if (out / name / RESULT).exists()}
    require_single_code_version(out, jobs)
    waiting = deque(name for name in jobs if name not in results)
    losses: Counter[str] = Counter()
    if waiting:
        workers = _workers(pool)
        with StopRequest() as stop, closing(workers):
            while (waiting or len(workers)) and not stop:
                while waiting and len(workers) < workers.capacity and not stop:
                    name = waiting.popleft()
                    record_code_version(create_subdirectory(out, name))
                    workers.start(name, jobs[name], out / name)
                for name, outcome in workers.ended(timeout=0.1):
                    if stop:
                        break
                    if isinstance(outcome, WorkerLost):
                        losses[name] += 1
                        if losses[name] < ATTEMPTS:
                            print(f"{name}: {outcome.reason}. It runs again", file=sys.stderr)
                            waiting.appendleft(name)
                            continue
                        outcome = Failure(f"tried {ATTEMPTS} times, and {outcome.reason}")
                    results[name] = outcome or _read(out / name / RESULT)
                    state = f"failed: {outcome.reason}" if outcome else "finished"
                    print(f"[{len(results)}/{len(jobs)}] {name} {state}", file=sys.stderr)
        if stop:
            raise Interrupted(stop, STOPPED)
    return {name: results[name] for name in jobs}


def failures(results: Mapping[str, Any]) -> dict[str, Failure]:
    return {name: result for name, result in results.items() if isinstance(result, Failure)}


def require_finished(results: Mapping[str, Any], report: Path | None = None) -> None:
    """Raise a RunError that names the failed jobs, if there are any."""
    if failed := failures(results):
        lines = [f"{len(failed)} of the jobs failed. The same command tries them again"]
        lines += [f"  {name}: {failure.reason}" for name, failure in failed.items()][:MOST_NAMED]
        lines += [f"  and {len(failed) - MOST_NAMED} more"] * (len(failed) > MOST_NAMED)
        lines += [f"The report is {report}"] * bool(report)
        raise RunError("\n".join(lines))


def _workers(pool: Pool) -> Workers:
    if pool.ray is None:
        return LocalWorkers(pool)
    from trainer.experiments.cluster import RayWorkers  # Ray is optional

    return RayWorkers(pool.ray, pool)


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise InputError(f"{path} is damaged. Delete it, and it will be made again") from None
