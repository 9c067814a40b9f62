"""Rejection of `training` keys that the selected algorithm or network ignores."""

import json
from pathlib import Path

import pytest

from marl_core.config.training import Training
from marl_core.errors import InputError
from marl_core.scenario_file import load_scenario, read_yaml
from trainer.method import Method
from trainer.run import Run, train
from trainer.training_keys import find_explicit_keys, find_ignored_keys

ROOT = Path(__file__).parents[3]
IAAC = {"minibatch": 16, "steps_per_update": 20, "replay_steps": 200}
METHODS = {
    "summarised": ("spread", {}),
    "general": ("spread", {"attention": "general"}),
    "custom": ("spread", {"arch": str(ROOT / "examples/formation/force_field.py")}),
    "thesis": ("spread_paper", {"arch": "mlp"}),
    "self-play": ("tag", {"imitation_steps": 0}),
    "iaac shared": ("spread", {"algo": "iaac", "iaac": IAAC}),
    "iaac separate": ("rescue_paper", {"iaac": IAAC | {"arch": "separate", "discount": 0.9}}),
}
OTHER_VALUES = {
    "arch": "cnn",
    "attention": "general",
    "iaac": {"learning_rate": 0.5},
    "self_play": {"scripted_probability": 1.0},
    "robots": [1, 2],
    "epochs": 5,
    "minibatch": 17,
    "buffer_steps": 5,
    "imitation_steps": 1000,
} | dict.fromkeys(
    ("discount", "trace_decay", "learning_rate", "entropy_weight", "first_noise", "last_noise"), 0.5
)


@pytest.mark.parametrize("method", METHODS)
def test_ignored_keys_have_no_effect_and_all_others_are_read(
    shipped, method, tmp_path, monkeypatch
):
    name, keys = METHODS[method]
    keys = keys | {"worlds": 2, "episode_seconds": 0.5, "fault_probability": 0.5}
    scenario, accessed_keys = shipped(name, **keys), set()

    def record_access(training, key):
        accessed_keys.add(key)
        return object.__getattribute__(training, key)

    def compute_losses(scenario):
        run = Run.start(scenario, 0)
        run.learn_batch(tmp_path)
        return run.record.losses

    monkeypatch.setattr("trainer.run.require_exportable", lambda *_: None)
    ignored = find_ignored_keys(scenario)
    with monkeypatch.context() as patch:
        patch.setattr(Training, "__getattribute__", record_access)
        expected = compute_losses(scenario)
    assert Training.model_fields.keys() - accessed_keys - {"attention"} <= ignored
    assert expected[0] and ignored
    changed = shipped(name, **keys | {key: OTHER_VALUES[key] for key in ignored})
    assert compute_losses(changed) == expected


@pytest.fixture
def write_scenario(tmp_path):
    def write(**training):
        data = read_yaml(ROOT / "scenarios/spread.yaml", "scenario")
        data["training"] |= {"worlds": 2, "episode_seconds": 0.5} | training
        (path := tmp_path / "scenario.yaml").write_text(json.dumps(data))
        return path

    return write


@pytest.mark.parametrize(
    ("training", "algo", "message"),
    [
        ({"algo": "iaac", "learning_rate": 0.003}, None, r"IAAC reads training\.iaac\.learning_r"),
        ({"epochs": 2}, "iaac", r"training\.epochs: ignored by algo iaac"),
        ({"iaac": {"temperature": 0.1}}, None, r"training\.iaac: ignored by algo poca"),
        ({"imitation_steps": 5}, None, r"training\.imitation_steps: ignored"),
        ({"self_play": {"snapshots": 2}}, None, r"training\.self_play: .* on task spread"),
        ({"arch": "mlp", "first_noise": 0.2}, None, r"training\.first_noise: .* arch mlp"),
    ],
)
def test_new_run_rejects_ignored_key(write_scenario, tmp_path, training, algo, message):
    scenario = load_scenario(write_scenario(**training))
    with pytest.raises(InputError, match=message):
        train(scenario, "name", tmp_path / "run", method=Method(algo))
    assert not (tmp_path / "run").exists()


def test_run_with_ignored_key_resumes_with_and_without_it(write_scenario, train_until, tmp_path):
    scenario, directory = load_scenario(write_scenario(entropy_weight=0.5)), tmp_path / "run"
    train_until(1, scenario, directory, is_builtin=True)
    train_until(1, scenario, directory, resume=True)
    train_until(1, load_scenario(write_scenario()), directory, resume=True)
    assert len(Run.load(directory).record.history) == 3


def test_dump_has_no_explicit_keys(write_scenario):
    scenario = load_scenario(write_scenario(algo="iaac", epochs=2))
    assert "epochs" in find_explicit_keys(scenario.training)
    assert not find_explicit_keys(scenario.changed().training)


@pytest.mark.parametrize(
    "path", [*ROOT.glob("scenarios/*.yaml"), *ROOT.glob("examples/*/*.yaml")], ids=lambda p: p.stem
)
def test_builtin_scenario_has_no_ignored_key(path):
    scenario = load_scenario(path)
    assert not find_explicit_keys(scenario.training) & find_ignored_keys(scenario)
