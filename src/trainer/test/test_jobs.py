"""Jobs on local cores: what is kept, what runs again, and what fails."""

import math
import os
import signal
import sys
import tempfile
import time
from functools import partial
from queue import Queue
from types import SimpleNamespace

import pytest

from marl_core.errors import InputError
from marl_core.files import write_atomically
from marl_core.signals import Interrupted
from marl_core.version import compute_code_version
from trainer.experiments import job_transfer
from trainer.experiments.job_transfer import run_remote_job, unpack_files
from trainer.experiments.jobs import Failure, Pool, experiment_folder, finish_training, run_jobs
from trainer.output_directory import lock_directory
from trainer.poca.learner import Poca
from trainer.run import Run


def tries(folder):
    """Counts this attempt."""
    with open(folder / "tries", "a") as log:
        log.write("x")
    return len((folder / "tries").read_text())


def die(times, folder):
    if (count := tries(folder)) <= times:
        signal.raise_signal(signal.SIGKILL)
    return count


def fail_once(folder):
    return 1 / (tries(folder) - 1)


def train(scenario, folder):
    return finish_training(scenario, 0, folder).record.steps


def test_a_failure_stops_nothing_and_only_it_runs_again(tmp_path):
    jobs = {"a": tries, "b": fail_once, "c/nested": tries, "none": lambda _: None}
    first = run_jobs(jobs, tmp_path, Pool(1))
    failure = Failure("ZeroDivisionError: division by zero")
    assert first == {"a": 1, "b": failure, "c/nested": 1, "none": None}
    assert "in fail_once" in (tmp_path / "b/failure.txt").read_text()
    assert run_jobs(jobs, tmp_path, Pool(1)) == first | {"b": 1.0}
    assert sorted(os.listdir(tmp_path / "b")) == ["code_version.txt", "result.json", "tries"]


def test_jobs_start_in_order(tmp_path):
    results = run_jobs(dict.fromkeys("zay", lambda _: time.monotonic()), tmp_path, Pool(1))
    assert list(results) == sorted(results, key=results.get) == list("zay")


def test_an_exit_and_a_result_that_is_not_json_are_failures(tmp_path):
    results = run_jobs({"exit": lambda _: sys.exit(3), "path": lambda path: path}, tmp_path, Pool())
    assert results["exit"] == Failure("SystemExit: 3")
    assert "not JSON serializable" in results["path"].reason
    assert not list(tmp_path.glob("*/result.json"))


def test_a_killed_workers_job_runs_again_but_not_for_ever(tmp_path):
    results = run_jobs({"twice": partial(die, 2), "always": partial(die, 99)}, tmp_path, Pool(2))
    assert results["twice"] == 3
    assert results["always"] == Failure("tried 3 times, and its worker ended with status -9")


def test_a_signal_stops_the_running_jobs_and_keeps_the_finished(tmp_path):
    def stop(_):
        os.kill(os.getppid(), signal.SIGTERM)
        time.sleep(600)

    with pytest.raises(Interrupted) as interruption:
        run_jobs({"a": tries, "b": stop, "c": tries}, tmp_path, Pool(1))
    assert interruption.value.status == 143
    assert [path.parent.name for path in tmp_path.glob("*/result.json")] == ["a"]


def test_a_damaged_result_is_named_before_any_job_starts(tmp_path):
    unpack_files({"result.json": b"{"}, tmp_path / "b")
    with pytest.raises(InputError, match=r"b/result\.json is damaged"):
        run_jobs({"a": tries, "b": tries}, tmp_path, Pool())
    assert os.listdir(tmp_path) == ["b"]


def test_a_folder_serves_one_experiment(tmp_path):
    with experiment_folder(tmp_path / "out", "rescue", quick=True):
        pass
    for folder, quick, text in ((tmp_path / "out", False, "holds"), (tmp_path, True, "not empty")):
        with pytest.raises(InputError, match=text), experiment_folder(folder, "rescue", quick):
            pass


@pytest.fixture
def run_remotely(monkeypatch):
    """Calls `run_remote_job` in this process."""
    before = signal.getsignal(signal.SIGTERM)

    def run(work, driver_directory, driver_version=None, send_snapshot=lambda _: None):
        monkeypatch.setattr(job_transfer, "pickle", SimpleNamespace(loads=lambda _: work))
        return run_remote_job(
            driver_version or compute_code_version(), b"", {}, str(driver_directory), send_snapshot
        )

    yield run
    signal.signal(signal.SIGTERM, before)


def test_remote_nan_loss_reports_step_and_driver_checkpoint_path(
    run_remotely, tiny, tmp_path, monkeypatch
):
    losses = iter([0.0, math.nan])
    monkeypatch.setattr(Poca, "update", lambda *_: {"policy": next(losses)})
    monkeypatch.setattr("trainer.run.CHECKPOINT_SECONDS", 0.0)
    outcome, files = run_remotely(partial(train, tiny), tmp_path / "job")
    unpack_files(files, tmp_path / "job")
    steps = Run.load(tmp_path / "job").record.steps
    assert steps > 0 and f"after step {steps:,}" in outcome.reason
    assert f"{tmp_path}/job/checkpoint.pt, at step" in outcome.reason
    assert b"marl-worker-" not in files["failure.txt"]


def test_worker_with_different_version_rejects_job(run_remotely, tmp_path):
    outcome, _ = run_remotely(tries, tmp_path, driver_version="0.0.0")
    assert outcome == Failure(f"its worker has marl-fleet {compute_code_version()}, not 0.0.0")


def test_remote_job_sends_each_checkpoint_while_running(run_remotely, tmp_path, monkeypatch):
    monkeypatch.setattr("trainer.experiments.job_transfer.POLL_SECONDS", 0.02)
    snapshots = Queue()

    def save_checkpoints(directory):
        for content in (b"first", b"second"):
            write_atomically(directory / "checkpoint.pt", content)
            assert snapshots.get(timeout=100) == {"checkpoint.pt": content}

    assert run_remotely(save_checkpoints, tmp_path / "job", send_snapshot=snapshots.put)[0] is None


def test_remote_job_removes_only_abandoned_directories(run_remotely, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in ("marl-worker-killed", "marl-worker-running", "unrelated"):
        (tmp_path / name / "job").mkdir(parents=True)
    with lock_directory(tmp_path / "marl-worker-running"):
        run_remotely(tries, tmp_path / "job")
    assert sorted(os.listdir(tmp_path)) == ["marl-worker-running", "unrelated"]


@pytest.mark.parametrize("stored_file", ["result.json", "checkpoint.pt"])
def test_jobs_of_another_code_version_are_not_extended(tmp_path, stored_file):
    unpack_files({stored_file: b"1", "code_version.txt": b"0.0.1+abc"}, tmp_path / "old")
    with pytest.raises(InputError, match=r"0\.0\.1\+abc ran 1 of the jobs, such as old"):
        run_jobs({"old": tries, "new": tries}, tmp_path, Pool(1))
    assert not list(tmp_path.glob("*/tries"))
    assert run_jobs({"new": tries}, tmp_path, Pool(1)) == {"new": 1}
    with pytest.raises(InputError, match="would mix versions"):
        run_jobs({"old": tries, "new": tries}, tmp_path, Pool(1))
