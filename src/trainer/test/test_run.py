"""Whole training runs: their directories, their repeatability and their checkpoints."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.image import imread
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from marl_core.errors import InputError
from marl_core.scenario_file import load_scenario
from trainer.checkpoint import claim_run_directory, load_checkpoint
from trainer.run import train
from trainer.scalar_log import ScalarLog

DATA = Path(__file__).with_name("data")
TRAIN = """
import sys, pathlib
from marl_core.scenario_file import load_scenario
from trainer.run import train
from trainer.scalar_log import ScalarLog
train(load_scenario(sys.argv[1]), "tiny", pathlib.Path(sys.argv[2]), seed=3)
"""


def history(directory):
    return load_checkpoint(directory)["record"]["history"]


def read_scalars(directory, tag):
    log = EventAccumulator(str(directory / "tensorboard")).Reload()
    return [(event.step, event.value) for event in log.Scalars(tag)]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_same_result(directory, other):
    actual, expected = (load_checkpoint(each)["learner"] for each in (directory, other))
    for network in ("actor", "critic"):
        torch.testing.assert_close(actual[network], expected[network], rtol=0, atol=0)
    assert history(directory) == history(other)
    assert (directory / "tiny.onnx").read_bytes() == (other / "tiny.onnx").read_bytes()


def test_a_run_leaves_a_policy_a_checkpoint_a_log_and_a_curve(finished, tiny):
    names = {path.name for path in finished.iterdir()}
    assert names == {"tiny.onnx", "checkpoint.pt", "curve.png", "tensorboard"}
    batches = [(entry["steps"], entry["return"]) for entry in history(finished)]
    assert batches[-2][0] < tiny.training.steps <= batches[-1][0]
    np.testing.assert_allclose(read_scalars(finished, "score/return"), batches, rtol=1e-6)
    assert len(read_scalars(finished, "loss/policy")) == len(batches)
    assert np.ptp(imread(finished / "curve.png")[..., :3], axis=2).max() > 0.3  # a coloured line


def test_an_interrupted_run_resumes_to_the_same_result(finished, tiny, train_until, tmp_path):
    train_until(1000, tiny, tmp_path, seed=3)
    longer = tiny.changed(training=tiny.training.model_dump() | {"steps": 10**6})
    train_until(2500, longer, tmp_path, resume=True)  # a run keeps its own budget
    assert len(history(tmp_path)) < len(history(finished))
    assert not (tmp_path / "tiny.onnx").exists()
    train(tiny, "tiny", tmp_path, resume=True)
    assert_same_result(tmp_path, finished)
    assert sorted(read_scalars(tmp_path, "score/return")) == read_scalars(finished, "score/return")


def test_the_same_seed_gives_the_same_result_in_a_fresh_process(finished, tiny, tmp_path):
    (tmp_path / "tiny.yaml").write_text(tiny.model_dump_json())
    command = [sys.executable, "-c", TRAIN, tmp_path / "tiny.yaml", tmp_path / "run"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": "1"})
    assert_same_result(tmp_path / "run", finished)


def test_resumed_log_replaces_values_after_checkpoint(tmp_path):
    for first_step, value in ((1, 1.0), (11, 2.0)):
        log = ScalarLog(tmp_path, first_step)
        for step in range(first_step + 9, 31, 10):
            log.add_scalars({"score": value}, step)
    assert read_scalars(tmp_path, "score") == [(10, 1.0), (20, 2.0), (30, 2.0)]


def test_another_seed_gives_another_result(finished, tiny, train_until, tmp_path):
    train_until(1, tiny, tmp_path, seed=4)
    assert history(tmp_path)[0] != history(finished)[0]


def test_a_short_run_improves_the_return(shipped, train_until, tmp_path):
    def last_return(directory, **training):
        scenario = shipped("mpe_spread", steps=150_000, worlds=128, **training)
        train_until(scenario.training.steps, scenario, tmp_path / directory)
        return history(tmp_path / directory)[-1]["return"]

    # The control has the same episodes and noise, whose shrinking alone improves the return.
    assert last_return("learning") > last_return("control", learning_rate=1e-12) + 0.2


def test_nonempty_directory_is_not_overwritten(finished, tiny, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for directory in (finished, tmp_path):
        before = read_files(directory)
        with pytest.raises(InputError, match="is not empty"):
            train(tiny, "tiny", directory)
        assert read_files(directory) == before
    with pytest.raises(InputError, match=r"notes\.txt: File exists"):
        train(tiny, "tiny", tmp_path / "notes.txt")


def test_locked_directory_is_rejected(tiny, tmp_path):
    with (
        claim_run_directory(tmp_path, resume=False),
        pytest.raises(InputError, match="another run"),
    ):
        train(tiny, "tiny", tmp_path)


def test_resume_requires_checkpoint(tiny, tmp_path):
    with pytest.raises(InputError, match=r"has no checkpoint\.pt"):
        train(tiny, "tiny", tmp_path / "typo", resume=True)
    assert not (tmp_path / "typo").exists()


def test_a_resume_refuses_another_seed_or_scenario(finished, tiny):
    with pytest.raises(InputError, match="seed 3, not 4"):
        train(tiny, "tiny", finished, seed=4, resume=True)
    with pytest.raises(InputError, match="other link"):
        train(tiny.changed(link={"range": 2.0}), "tiny", finished, resume=True)


def flip_weight_bit(path):
    weights = max(load_checkpoint(path.parent)["learner"]["critic"].values(), key=torch.numel)
    content = bytearray(path.read_bytes())
    content[content.index(weights.numpy().tobytes()) + 2] ^= 0x40
    path.write_bytes(content)


CORRUPTIONS = {
    "empty": (lambda path: os.truncate(path, 0), "corrupted"),
    "truncated": (lambda path: os.truncate(path, path.stat().st_size // 2), "corrupted"),
    "text": (lambda path: path.write_text("version https://git-lfs"), "corrupted"),
    "one bit": (flip_weight_bit, "corrupted"),
    "an object": (lambda path: torch.save({"format": 1, "record": path}, path), "corrupted"),
    "other weights": (lambda path: torch.save(torch.ones(3), path), "format None"),
    "newer": (lambda path: torch.save({"format": 99}, path), "format 99"),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupted_checkpoint_is_reported_and_unchanged(finished, tiny, tmp_path, corruption):
    corrupt, message = CORRUPTIONS[corruption]
    corrupt(Path(shutil.copy(finished / "checkpoint.pt", tmp_path)))
    before = read_files(tmp_path)
    with pytest.raises(InputError, match=rf"checkpoint\.pt .*{message}"):
        train(tiny, "tiny", tmp_path, resume=True)
    assert read_files(tmp_path) == before


def test_a_stored_format_1_checkpoint_still_resumes(train_until, tmp_path):
    """Users' checkpoints must open in every later version: never regenerate this one."""
    shutil.copy(DATA / "format_1.pt", tmp_path / "checkpoint.pt")
    before = load_checkpoint(tmp_path)
    train_until(1, load_scenario(DATA / "format_1.yaml"), tmp_path, resume=True)
    after = load_checkpoint(tmp_path)
    assert after["record"]["seed"] == 7
    assert after["record"]["history"][:-1] == before["record"]["history"]
    # One small update on from the stored weights: neither those weights nor fresh ones.
    moved = max(
        (after["learner"]["actor"][name] - weights).abs().max()
        for name, weights in before["learner"]["actor"].items()
    )
    assert 0 < moved < 0.02
