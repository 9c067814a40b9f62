"""Self-play, frozen opponents, schedules, and starting from an earlier run."""

import json
import math
from pathlib import Path

import pytest
import torch

from marl_core.control.policy_file import Policy
from marl_core.errors import InputError, RunError
from trainer.checkpoint import load_checkpoint
from trainer.domain_randomization import TrainingEnv
from trainer.method import Method
from trainer.opponents import Opponent
from trainer.poca.encoded import EncodedPoca
from trainer.run import Run, train

MODELS = Path(__file__).parents[3] / "models"
PURSUER = str(MODELS / "tag_pursuer.onnx")
PLAY = {
    "turn_steps": 300,
    "snapshot_steps": 150,
    "snapshots": 3,
    "swap_steps": 40,
    "scripted_probability": 0.3,
    "milestones": 2,
    "crossplay_episodes": 2,
}


@pytest.fixture(scope="module")
def small(shipped):
    def load(name="tag", **keys):
        sizes = {"steps": 2400, "worlds": 6, "minibatch": 128, "buffer_steps": 100, "epochs": 1}
        sizes |= {"episode_seconds": None, "imitation_steps": 200, "self_play": PLAY}
        return shipped(name, **sizes | keys).changed(episode_seconds=1.2)

    return load


@pytest.fixture(scope="module")
def played(small, tmp_path_factory):
    return train(small(), "tiny", tmp_path_factory.mktemp("played"), seed=2)[0].parent


def learn(run, batches, folder):
    return [run.learn_batch(folder) for _ in range(batches)]


def test_each_side_gets_its_own_file_and_a_cross_play_table(played, small):
    for side, other in (("evader", "pursuer"), ("pursuer", "evader")):
        policy = Policy.load(played / f"tiny_{side}.onnx")
        policy.require_scenario(small(), side)
        with pytest.raises(InputError, match=f"acts for {side}"):
            policy.require_scenario(small(), other)
    table = json.loads((played / "crossplay.json").read_text())
    assert len(table) == 4 and all(list(row) == list(table) for row in table.values())
    assert list(table)[:2] == ["scripted", "0"] and (played / "crossplay.png").stat().st_size


def test_sides_take_turns_and_keep_a_ring_of_snapshots(played):
    state = load_checkpoint(played)
    turns = ["value_evader" in losses for losses in state["record"]["losses"]]
    assert turns[0] and sum(map(bool.__ne__, turns, turns[1:])) >= 4
    learners = state["learner"]["learners"]
    assert abs(learners["evader"]["steps"] - learners["pursuer"]["steps"]) < 600
    for pool in state["learner"]["pools"].values():
        assert len({weights["mean.bias"][0].item() for weights in pool}) == len(pool) == 3


def test_self_play_resumes_to_the_same_result(played, small, train_until, tmp_path):
    train_until(700, small(), tmp_path, seed=2)
    train_until(2400, small(), tmp_path, resume=True)
    ours, theirs = load_checkpoint(tmp_path), load_checkpoint(played)
    for side, learner in ours["learner"]["learners"].items():
        name = f"actor of {side}"
        expected = theirs["learner"]["learners"][side][name]
        torch.testing.assert_close(learner[name], expected, rtol=0, atol=0)
    assert ours["crossplay"]["table"] == theirs["crossplay"]["table"]


def test_a_frozen_opponent_travels_in_the_checkpoint(small, train_until, tmp_path):
    train_until(1, small(), tmp_path, opponent=PURSUER)
    run = Run.load(tmp_path)
    assert run.opponent == ("pursuer", Path(PURSUER).read_bytes())
    assert list(run.learner.actors) == ["evader"]
    with pytest.raises(InputError, match="does not have that opponent"):
        train(small(), "tiny", tmp_path, resume=True, opponent="pursuer=scripted")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("tag", {"opponent": "scripted"}, "name its role, as in pursuer=scripted"),
        ("tag", {"opponent": f"evader={PURSUER}"}, "acts for pursuer, not 'evader'"),
        ("tag", {"opponent": "persuer=scripted"}, "Did you mean 'pursuer'"),
        ("tag", {"opponent": str(MODELS / "spread.onnx")}, "for task 'spread'"),
        ("spread", {"opponent": PURSUER}, "no opposing side"),
        ("tag", {"method": Method("iaac")}, "for cooperative tasks"),
        ("rescue", {"method": Method("iaac", "cnn")}, "needs --algo poca"),
        ("tag", {"init": MODELS}, "give a training directory"),
    ],
)
def test_bad_options_are_named_before_a_folder_is_made(small, tmp_path, name, options, cause):
    with pytest.raises(InputError, match=cause):
        train(small(name, imitation_steps=0), "tiny", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_cuda_is_used_if_it_is_there_and_refused_if_not(small, tmp_path):
    if torch.cuda.is_available():
        assert math.isfinite(Run.start(small(), 0, device="cuda").learn_batch(tmp_path)["return"])
    else:
        with pytest.raises(InputError, match="--device cuda"):
            Run.start(small(), 0, device="cuda")


def test_a_schedule_changes_the_settings_at_its_steps(small, monkeypatch, tmp_path):
    off, on = ({"obstacles": count} for count in (0, 3))
    schedule = [
        {"step": 0, "settings": off},
        {"step": 300, "settings": on},
        {"step": 600, "arena": 4},
    ]
    run = Run.start(small(arch="mlp", schedule=schedule), 0, Opponent("pursuer", None))
    met, collect = {}, run.learner.collect

    def watch(episodes, progress):
        if not episodes.tick:
            met[run.record.steps] = episodes.state.objects.present[0].sum(), episodes.state.arena[0]
        return collect(episodes, progress)

    monkeypatch.setattr(run.learner, "collect", watch)
    learn(run, 7, tmp_path)
    assert met == {step: (3 * (step >= 300), 3 + (step >= 600)) for step in met}
    assert len(set(met.values())) == 3


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("spread", "attention"),
        ("spread_paper", "attention"),
        ("spread_paper", "cnn"),
        ("spread_paper", "mlp"),
    ],
)
def test_init_acts_as_the_earlier_run_did_in_a_larger_team(small, tmp_path, name, arch):
    scenario = small(name, arch=arch, robots=None, imitation_steps=0).with_robots(3)
    earlier = Run.start(scenario, 1)
    learn(earlier, 1, tmp_path)
    earlier.save(tmp_path)
    run = Run.start(scenario.with_robots(7), 2, init=tmp_path)
    old, new = earlier.learner.actor, run.learner.actor
    rows = [torch.from_numpy(a[0]) for a in TrainingEnv(scenario, 0, 0).observe(old.columns)[0]]
    torch.testing.assert_close(new(*rows), old(*rows))
    assert run.record.steps == 0 and math.isfinite(learn(run, 1, tmp_path)[0]["return"])
    with pytest.raises(InputError, match=f"--init: that run has arch {arch}"):
        Run.start(small(name, arch="mlp" if arch == "cnn" else "cnn"), 0, init=tmp_path)


def test_a_warm_start_does_not_imitate_again(small, tmp_path):
    scenario = small(imitation_steps=10**6)
    Run.start(scenario, 0).save(tmp_path)
    run = Run.start(scenario, 1, init=tmp_path)
    run.save(tmp_path)
    for each, imitating in ((Run.start(scenario, 0), True), (Run.load(tmp_path), False)):
        assert [side.imitating for side in each.learner.learners.values()] == [imitating] * 2


@pytest.mark.parametrize("spoilt", ["loss", "weights"])
def test_nan_stops_the_run_and_leaves_a_good_checkpoint(small, monkeypatch, tmp_path, spoilt):
    update = EncodedPoca.update

    def diverge(learner, rollout, progress):
        if progress > 0.2 and spoilt == "loss":
            rollout.reward[0, 0] = torch.nan
        losses = update(learner, rollout, progress)
        if progress > 0.2:
            learner.actor.mean.bias.data[0] = torch.nan
        return losses

    monkeypatch.setattr(EncodedPoca, "update", diverge)
    monkeypatch.setattr("trainer.run.CHECKPOINT_SECONDS", 0)
    with pytest.raises(
        RunError, match=r"not finite after step \d.*checkpoint\.pt, at step"
    ) as error:
        train(small(), "tiny", tmp_path)
    run = Run.load(tmp_path)
    assert run.record.steps > 0 and str(error.value).endswith(f"step {run.record.steps:,}")
    assert all(p.isfinite().all() for a in run.learner.actors.values() for p in a.parameters())


def test_imitation_brings_the_actor_nearer_the_scripted_team(small, tmp_path):
    scenario = small(worlds=32, imitation_steps=6000, steps=10**6, buffer_steps=None)
    run = Run.start(scenario, 0, Opponent("pursuer", None))
    learn(run, 10, tmp_path)
    misses = [losses["imitation"] for losses in run.record.losses if "imitation" in losses]
    assert misses[-1] < 0.6 * misses[0] and "policy" in run.record.losses[-1]


def test_the_thesis_learner_improves_the_return(shipped, tmp_path):
    def last_return(rate):
        keys = {"arch": "mlp", "worlds": 128, "epochs": 3, "steps": 300_000, "learning_rate": rate}
        return learn(Run.start(shipped("mpe_spread", **keys), 0), 12, tmp_path)[-1]["return"]

    assert last_return(0.01) > last_return(1e-12) + 1
