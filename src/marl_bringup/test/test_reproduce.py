"""`marl reproduce`, and the options that say where its jobs run."""

import sys

import pytest

from marl_bringup.cli import main
from marl_bringup.shipped import MODELS

POLICY = str(MODELS / "rescue.onnx")


def test_the_command_runs_robustness_on_ready_policies(tmp_path, capsys):
    command = ["reproduce", "robustness", "--quick", "--out", str(tmp_path), "--with-faults"]
    assert main([*command, "scripted"]) == 2
    assert "give one policy file" in capsys.readouterr().err
    assert main([*command, POLICY, "--without-faults", POLICY]) == 0
    assert "## Delay" in capsys.readouterr().out
    assert len(list(tmp_path.glob("fast/*.png"))) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            (["--ray", address], "not the address of")
            for address in ("", "auto", "local", "ray://")
        ),
        (["--ray", "127.0.0.1:70000"], "not the address of"),
        (["--ray", "127.0.0.1:6379"], "install the `ray` extra"),
        (["--device", "cuda"], "no GPU"),
    ],
)
def test_a_pool_that_cannot_be_had_is_refused_first(
    options, message, tmp_path, capsys, monkeypatch
):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    assert main(["reproduce", "rescue", "--out", str(tmp_path / "out"), *options]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
