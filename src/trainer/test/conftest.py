import signal
from pathlib import Path

import pytest

from marl_core.scenario_file import load_scenario
from marl_core.signals import Interrupted
from trainer.run import train
from trainer.scalar_log import ScalarLog


@pytest.fixture(scope="session")
def shipped():
    """Loads a shipped scenario, with some of its training keys changed."""

    def load(name, **training):
        scenario = load_scenario(Path(__file__).parents[3] / f"scenarios/{name}.yaml")
        return scenario.changed(training=scenario.training.model_dump() | training)

    return load


@pytest.fixture(scope="session")
def tiny(shipped):
    """Spread with mixed bodies, drawn teams and robots that leave, in about six small batches."""
    return shipped(
        "spread", steps=4500, worlds=8, episode_seconds=2, minibatch=256, leave_probability=0.2
    )


@pytest.fixture(scope="session")
def finished(tiny, tmp_path_factory):
    """The folder of one unbroken run of `tiny` with seed 3. Tests leave it as it is."""
    return train(tiny, "tiny", tmp_path_factory.mktemp("finished"), seed=3)[0].parent


@pytest.fixture
def train_until(monkeypatch):
    """Trains, and presses Ctrl-C once the log reaches a step. Such a run exports nothing."""

    def run(last_step, scenario, out, **options):
        add_scalars = ScalarLog.add_scalars

        def watch(log, scalars, step):
            add_scalars(log, scalars, step)
            if step >= last_step:
                signal.raise_signal(signal.SIGINT)

        with monkeypatch.context() as patch, pytest.raises(Interrupted, match="--resume"):
            patch.setattr(ScalarLog, "add_scalars", watch)
            train(scenario, "tiny", out, **options)

    return run
