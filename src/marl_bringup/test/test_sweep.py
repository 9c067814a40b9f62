"""`marl sweep`, from its options to its report."""

import csv
import json
import math
import socket

import pytest

from marl_bringup.cli import main
from trainer.poca.learner import Poca
from trainer.run import Run

TINY = {"worlds": 4, "iaac": {"arch": "separate", "minibatch": 16}}  # the quickest to export


def rows(out):
    with open(out / "results.csv", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--set link.los=0.1", "Did you mean 'loss'?"),
        ("--set link.loss=0,0.5,2", "with link.loss=2: "),
        ("--set link.loss", "give KEY=V1,V2"),
        ("--set =1", "give KEY=V1,V2"),
        ("--set training.robots=[2,4", "not plain YAML"),
        ("--set training.robots=[0,4]", "must start at 1"),
        ("--set teams.uva.count=1", "Did you mean 'uav'?"),
        ("--set task.name=a", "has no key 'name'"),
        ("--set link.loss=0.1,1e-1", "are the same scenario"),
        ("--set link.loss=0 --set link={}", "both set link.loss"),
        ("--set training.steps=5 --steps 6", "both set training.steps"),
        ("--set training.algo=iaac --algo poca", "both set training.algo"),
        ("--arch atention", "Did you mean 'attention'?"),
        ("--algo iaac,poca --arch separate", "with algo=poca, arch=separate: "),
        ("--set link.loss=0,0.1 --seeds 501", "1,002 trainings"),
    ],
)
def test_a_bad_grid_is_refused_before_any_job(options, message, tmp_path, capsys):
    assert main(["sweep", "spread", "--out", str(tmp_path / "out"), *options.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_an_address_with_no_cluster_is_refused(tmp_path, capsys):
    with socket.socket() as deaf:  # bound, so that the port is nobody else's
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert main(["sweep", "spread", "--out", str(tmp_path), "--ray", address]) == 2
    assert f"--ray {address}: no cluster answers" in capsys.readouterr().err


def test_a_sweep_goes_on_past_a_nan_and_its_scores_are_marl_evals(
    scenario_file, tmp_path, monkeypatch, capsys
):
    out = tmp_path / "out"
    command = ["sweep", str(scenario_file(training=TINY)), "--out", str(out), "--seeds", "1"]
    command += ["--algo", "poca,iaac", "--steps", "300", "--episodes", "3"]
    monkeypatch.setattr(Poca, "update", lambda *_: {"policy": math.nan})
    monkeypatch.setattr("trainer.publish.MOST_SCORED_EPISODES", 2)
    for backend in ("fast", "pybullet"):
        assert main([*command, "--backend", backend]) == 1
        printed, (failed, finished) = capsys.readouterr(), rows(out)
        assert "| poca | 0, 1 failed | failed |" in printed.out and "not finite" in printed.out
        assert "1 of the jobs failed" in printed.err
        assert failed["status"] == "failed" and failed["return"] == ""
        assert (
            f"after step 0. The last good checkpoint is {out / failed['folder']}"
            in failed["reason"]
        )
        assert Run.load(out / failed["folder"]).record.steps == 0

        folder, scores = out / finished["folder"], tmp_path / "scores.json"
        again = ["eval", str(folder / "short.yaml"), "--policy", str(folder), "--episodes", "3"]
        assert main([*again, "--backend", backend, "--json", str(scores)]) == 0
        for name, value in json.loads(scores.read_text())["metrics"].items():
            assert float(finished[name]) == pytest.approx(value["mean"])
    assert "100%" not in printed.err  # the second backend trained nothing
    assert (out / "curves-1.png").read_bytes().startswith(b"\x89PNG")
