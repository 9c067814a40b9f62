"""Sweep directories written by 0.2.0. Never regenerate data/sweep_0.2.0 or these digests."""

import csv
import hashlib
import json
import shutil
from pathlib import Path

import pytest
from pydantic import Field

from marl_core.config.link import Link
from marl_core.config.training import Training
from marl_core.dynamics.fast import FastPhysics
from marl_core.errors import InputError
from marl_core.scenario import Scenario
from marl_core.scenario_file import load_scenario
from marl_core.schema import Section
from marl_core.version import compute_code_version
from trainer.experiments.sweep.grid import Point, make_grid
from trainer.experiments.sweep.run import sweep
from trainer.experiments.sweep.scoring import Scoring
from trainer.method import Method

ROOT, DATA = Path(__file__).parents[3], Path(__file__).with_name("data")
# This file sets `first_noise`, which its network ignores and 0.2.0 accepted.
SCENARIO, STORED_JOB = DATA / "stored.yaml", "922f8e663cff-seed0"
SCORING = Scoring("fast", FastPhysics, 2)
RELEASED_DIGESTS = {
    "scenarios/spread": "0fe4c2a742d6",
    "scenarios/rescue": "89374d7d64b6",
    "scenarios/tag": "3fa0da034b37",
    "scenarios/mpe_spread": "4d41d06d7f6a",
    "scenarios/spread_paper": "e46868d330d0",
    "scenarios/rescue_paper": "26ff5027e976",
    "scenarios/tag_paper": "e4c0c5067c8f",
}


@pytest.fixture
def stored_sweep(tmp_path):
    return shutil.copytree(DATA / "sweep_0.2.0", tmp_path / "sweep")


def read_rows(directory):
    with open(directory / "results.csv", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", RELEASED_DIGESTS)
def test_digest_equals_released_digest(name):
    scenario = Method().applied_to(load_scenario(ROOT / f"{name}.yaml"))
    assert Point({}, scenario).digest == RELEASED_DIGESTS[name]


def test_new_key_changes_digest_only_when_set():
    class Lidar(Section):
        beams: int = 64

    class ExtendedLink(Link):
        line_of_sight: bool = False

    class ExtendedTraining(Training):
        window: int = 8

    class ExtendedScenario(Scenario):
        link: ExtendedLink = Field(default_factory=ExtendedLink)
        training: ExtendedTraining = Field(default_factory=ExtendedTraining)
        lidar: Lidar = Field(default_factory=Lidar)

    data = load_scenario(SCENARIO).model_dump()
    data["training"]["schedule"] = []  # stages are parsed by the unextended schema

    def compute_digest(**overrides):
        return Point({}, ExtendedScenario.model_validate(data | overrides)).digest

    assert compute_digest() == Point({}, Scenario.model_validate(data)).digest
    assert compute_digest(lidar={"beams": 64}) == compute_digest()
    assert compute_digest(lidar={"beams": 32}) != compute_digest()
    assert compute_digest(link=data["link"] | {"line_of_sight": True}) != compute_digest()


def test_stored_sweep_opens_without_training_and_is_evaluated_again(stored_sweep):
    files = {path: path.read_bytes() for path in stored_sweep.rglob("*") if path.is_file()}
    report = sweep(make_grid(SCENARIO, 1), SCORING, stored_sweep).read_text()
    assert all(path.read_bytes() == content for path, content in files.items())
    (row,) = read_rows(stored_sweep)
    stored_result = json.loads(files[stored_sweep / STORED_JOB / "result.json"])
    assert (row["folder"], float(row["training_seconds"])) == (STORED_JOB, stored_result["seconds"])
    assert len(list(stored_sweep.glob("*/score-fast-2-*"))) == 2
    assert f"0.2.0 or earlier, and evaluated with {compute_code_version()}" in report


def test_stored_sweep_is_not_extended_by_other_code(stored_sweep):
    with pytest.raises(InputError, match=rf"0\.2\.0 or earlier ran 1 of the jobs.*{STORED_JOB}"):
        sweep(make_grid(SCENARIO, 2), SCORING, stored_sweep)
    assert [path.name for path in stored_sweep.glob("*-seed*")] == [STORED_JOB]


def test_directory_named_by_urdf_path_is_migrated(stored_sweep, tmp_path):
    def compute_released_job_name(data):
        return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12] + "-seed0"

    data = json.loads((stored_sweep / STORED_JOB / "stored.yaml").read_text())
    (team,) = data["teams"]
    for key in ("urdf", "drive", "reduced"):  # 0.2.0 omitted these while unset
        del team[key]
    assert compute_released_job_name(data) == STORED_JOB
    cart = load_scenario(ROOT / "examples/own_robot/carts.yaml").teams[0]
    team |= {"urdf": cart.urdf, "reduced": cart.reduced}
    (path := tmp_path / "stored.yaml").write_text(json.dumps(data))
    (stored_sweep / STORED_JOB).rename(stored_sweep / compute_released_job_name(data))

    grid = make_grid(path, 1)
    assert "0.2.0 or earlier" in sweep(grid, SCORING, stored_sweep).read_text()
    assert [path.name for path in stored_sweep.glob("*-seed*")] == [grid.points[0].job(0)]
