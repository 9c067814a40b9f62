"""Training and jobs with a full disk, and with symlinks in the output directory."""

import os
import resource
from contextlib import contextmanager

import pytest

from marl_core.errors import RunError
from trainer.checkpoint import load_checkpoint
from trainer.experiments.job_transfer import pack_files, unpack_files
from trainer.experiments.jobs import Pool, experiment_folder, run_jobs
from trainer.run import train
from trainer.scalar_log import ScalarLog


@contextmanager
def limit_file_size(byte_count):
    """Makes writes past `byte_count` fail in the kernel, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_failed_first_checkpoint_leaves_directory_for_new_run(tiny, train_until, tmp_path, capsys):
    with pytest.raises(RunError, match=r"checkpoint\.pt: File too large$"), limit_file_size(5000):
        train(tiny, "tiny", tmp_path)
    assert not os.listdir(tmp_path)
    (tmp_path / ".checkpoint.pt.partial").write_text("left by a killed process")
    train_until(1, tiny, tmp_path)
    assert load_checkpoint(tmp_path)["record"]["steps"] > 0


def test_failed_later_checkpoint_leaves_directory_for_resume(tiny, train_until, tmp_path, capsys):
    train_until(1, tiny, tmp_path)
    checkpoint = (tmp_path / "checkpoint.pt").read_bytes()
    with pytest.raises(RunError, match=r"File too large.*add --resume"), limit_file_size(5000):
        train(tiny, "tiny", tmp_path, resume=True)
    assert (tmp_path / "checkpoint.pt").read_bytes() == checkpoint
    train_until(1, tiny, tmp_path, resume=True)
    assert len(load_checkpoint(tmp_path)["record"]["history"]) == 2


def test_failed_log_write_raises_in_caller_with_filename(tmp_path):
    log = ScalarLog(tmp_path, first_step=1)
    with pytest.raises(OSError, match=r"File too large.*tfevents"), limit_file_size(1):
        log.add_scalars({"score": 1.0}, step=1)


@pytest.fixture
def external_directory(tmp_path_factory):
    """A directory that symlinks point to, and that must stay empty."""
    directory = tmp_path_factory.mktemp("external")
    yield directory
    assert not os.listdir(directory)


def test_training_does_not_write_through_symlinks(tiny, train_until, tmp_path, external_directory):
    train_until(1, tiny, tmp_path)
    (tmp_path / "curve.png").unlink()
    for name in ("curve.png", ".curve.png.partial", ".checkpoint.pt.partial"):
        (tmp_path / name).symlink_to(external_directory / name)
    train_until(1, tiny, tmp_path, resume=True)
    (tmp_path / "tensorboard").rename(tmp_path / "old_log")
    (tmp_path / "tensorboard").symlink_to(external_directory)
    with pytest.raises(RunError, match="tensorboard: it is a symlink"):
        train(tiny, "tiny", tmp_path, resume=True)


def test_job_directory_symlink_is_rejected(tmp_path, external_directory):
    with (
        pytest.raises(RunError, match="group: it is a symlink"),
        experiment_folder(tmp_path, "sweep", quick=False),
    ):
        (tmp_path / "group").symlink_to(external_directory)
        run_jobs({"group/job": lambda _: 1}, tmp_path, Pool(1))


def test_job_transfer_does_not_follow_symlinks(tmp_path, external_directory):
    (tmp_path / "file").symlink_to(__file__)
    (tmp_path / "directory").symlink_to(external_directory)
    assert pack_files(tmp_path) == {}
    with pytest.raises(OSError, match="symlink"):
        unpack_files({"directory/file": b""}, tmp_path)
