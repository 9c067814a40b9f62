"""A metric with no value is reported as undefined, in valid JSON."""

import json
import math
from pathlib import Path

import pytest

from marl_bringup.cli import main
from marl_bringup.report import write_json
from marl_bringup.shipped import find_scenario
from marl_core.scenario_file import load_scenario


def read_strict_json(path):
    return json.loads(Path(path).read_text(), parse_constant=pytest.fail)


@pytest.mark.parametrize(("backend", "crashes"), [("fast", None), ("pybullet", 0)])
def test_eval_reports_undefined_metrics(tmp_path, monkeypatch, capsys, backend, crashes):
    monkeypatch.chdir(tmp_path)
    scenario = load_scenario(find_scenario("rescue")).changed(episode_seconds=0.3)
    Path("short.yaml").write_text(scenario.model_dump_json())
    arguments = f"eval short.yaml --backend {backend} --episodes 2 --json scores.json"
    assert main([*arguments.split(), "--fault", "food0:remove@0.1"]) == 0
    metrics = read_strict_json("scores.json")["metrics"]
    assert metrics["rescues"]["mean"] == 0
    assert metrics["distance_per_rescue"] == {"mean": None, "ci95": None, "episodes": 0}
    assert metrics.get("crashes", {}).get("mean") == crashes  # a removed robot has not crashed
    assert ["awkward", "undefined"] in map(str.split, capsys.readouterr().out.splitlines())


def test_write_json_replaces_non_finite_numbers_with_null(tmp_path):
    write_json(tmp_path / "out.json", {"values": [math.nan, -math.inf, 0.1]})
    assert read_strict_json(tmp_path / "out.json") == {"values": [None, None, 0.1]}
