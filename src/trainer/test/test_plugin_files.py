"""Which files a resumed run or a sweep executes, and relocation of URDF files."""

import json
import pickle
import py_compile
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from marl_core.config.urdf import find_mesh_file
from marl_core.errors import InputError
from marl_core.scenario_file import load_scenario
from trainer.checkpoint import load_checkpoint, save_checkpoint
from trainer.experiments.jobs import finish_training
from trainer.experiments.sweep.grid import make_grid
from trainer.plugin_files import PackedScenario
from trainer.run import Run, train

EXAMPLES = Path(__file__).parents[3] / "examples"
MESH_VISUAL = '<visual><geometry><mesh filename="{}"/></geometry></visual></link>'


@pytest.fixture
def unnamed_file(tmp_path):
    """A Python file that no test may execute."""
    marker = tmp_path / "executed"
    (path := tmp_path / "formation.py").write_text(f"open({str(marker)!r}, 'w').close()")
    yield path
    assert not marker.exists()


@pytest.mark.parametrize("key", ["task", "arch", "iaac.arch"])
@pytest.mark.parametrize("command", ["init", "resume", "job"])
def test_file_named_only_by_checkpoint_is_rejected(tiny, tmp_path, unnamed_file, key, command):
    data, directory = tiny.model_dump(), tmp_path / "run"
    if key == "iaac.arch":
        data["training"]["algo"] = "iaac"
    section = {"task": data, "arch": data["training"], "iaac.arch": data["training"]["iaac"]}[key]
    section[key.removeprefix("iaac.")] = str(unnamed_file)
    directory.mkdir()
    record = {"seed": 0, "step_budget": 1, "minute_budget": None}
    save_checkpoint(directory, {"scenario": data, "record": record})
    commands = {
        "init": lambda: train(tiny, "tiny", tmp_path / "new", init=directory),
        "resume": lambda: train(tiny, "tiny", directory, resume=True),
        "job": lambda: finish_training(tiny, 0, directory),
    }
    with pytest.raises(InputError, match=r"file 'formation\.py'.* is not executed"):
        commands[command]()


def test_init_uses_named_task_instead_of_stored_path(tmp_path, unnamed_file):
    scenario = load_scenario(EXAMPLES / "formation/formation.yaml")
    Run.start(scenario, 0).save(tmp_path)
    state = load_checkpoint(tmp_path)
    state["scenario"]["task"] = str(unnamed_file)
    save_checkpoint(tmp_path, state)
    assert Run.start(scenario, 1, init=tmp_path).scenario == scenario


def test_unpack_discards_bytecode_in_job_directory(tmp_path, unnamed_file):
    packed = PackedScenario.pack(load_scenario(EXAMPLES / "formation/formation.yaml"))
    (tmp_path / "job/task").mkdir(parents=True)
    source = shutil.copy(unnamed_file, tmp_path / "job/task")
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    assert packed.unpack(tmp_path / "job").task_name == "formation"


def test_pack_takes_selected_network_when_file_names_collide(tiny, tmp_path):
    paths = {algo: tmp_path / algo / "network.py" for algo in ("poca", "iaac")}
    for algo, path in paths.items():
        path.parent.mkdir()
        path.write_text(algo)
    for algo in paths:
        training = {"algo": algo, "arch": str(paths["poca"]), "iaac": {"arch": str(paths["iaac"])}}
        packed = PackedScenario.pack(tiny.changed(training=training))
        assert packed.contents == {"network/network.py": algo.encode()}


@pytest.fixture
def project(tmp_path):
    """The own_robot example, with a relative and a `package://` mesh of the same file name."""
    directory = shutil.copytree(EXAMPLES / "own_robot", tmp_path / "project/robot")
    teams = [team.model_dump() for team in load_scenario(directory / "carts.yaml").teams]
    teams[0]["urdf"] = "cart.urdf"
    training = {"worlds": 4, "episode_seconds": 1}
    data = {"format": 1, "task": "spread", "teams": teams, "training": training}
    (directory / "carts.yaml").write_text(json.dumps(data))
    urdf = (directory / "cart.urdf").read_text()
    for package, prefix in (("relative", "../"), ("package", "package://")):
        (directory.parent / package).mkdir()
        (directory.parent / package / "body.stl").write_text(package)
        urdf = urdf.replace("</link>", MESH_VISUAL.format(f"{prefix}{package}/body.stl"), 1)
    (directory / "cart.urdf").write_text(urdf)
    return directory.parent


def test_run_with_urdf_resumes_after_move(project, train_until, tmp_path):
    train_until(1, load_scenario(project / "robot/carts.yaml"), project / "run")
    moved = project.rename(tmp_path / "moved")
    train_until(1, load_scenario(moved / "robot/carts.yaml"), moved / "run", resume=True)
    state = load_checkpoint(moved / "run")
    assert len(state["record"]["history"]) == 2
    assert state["scenario"]["teams"][0]["urdf"] == str(moved / "robot/cart.urdf")


def test_packed_scenario_contains_urdf_and_meshes(project, tmp_path):
    original = load_scenario(project / "robot/carts.yaml")
    packed = pickle.loads(pickle.dumps(PackedScenario.pack(original)))
    shutil.rmtree(project)
    team = packed.unpack(tmp_path).teams[0]
    meshes = ElementTree.parse(team.urdf).iter("mesh")
    contents = [find_mesh_file(mesh.get("filename"), team.urdf).read_text() for mesh in meshes]
    assert contents == ["relative", "package"]
    assert team.reduced == original.teams[0].reduced


def test_digest_depends_on_mesh_content_but_not_location(project, tmp_path):
    def compute_digest(directory):
        return make_grid(directory / "robot/carts.yaml", seeds=1).points[0].digest

    digest, moved = compute_digest(project), project.rename(tmp_path / "moved")
    assert compute_digest(moved) == digest
    (moved / "package/body.stl").write_text("edited")
    assert compute_digest(moved) != digest
