"""Each way of installing brings all that `marl sim` needs. The dependencies are this Python's."""

import shutil
import sys
import venv
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[3]
PARTS = ("src", "launch", "models", "scenarios", "pyproject.toml", "README.md", "LICENSE")
TEST_PARTS = (
    "test",
    "examples",
    "benchmarks",
    "docs",
    "scripts",
    ".ci",
    "Makefile",
    "constraints.txt",
)
PACKAGES = ["marl_bringup", "marl_core", "marl_policy_node", "sim_bridge", "trainer"]
PROBE_TEST = """
from pathlib import Path

def test_workspace_probe(scenario_file):  # a fixture from the checkout's test/ directory
    assert (Path(__file__).parents[3] / "scenarios/spread.yaml").is_file()
"""
WHERE = f"for name in {PACKAGES}: print(__import__(name).__file__)"


def copy_checkout(to, parts=PARTS):
    to.mkdir(parents=True)
    for part in parts:
        if (ROOT / part).is_dir():
            litter = shutil.ignore_patterns("__pycache__", "*.egg-info", ".*")
            shutil.copytree(ROOT / part, to / part, symlinks=True, ignore=litter)
        else:
            shutil.copy(ROOT / part, to)
    return to


def files(folder):
    found = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in found if path.is_file()}


def assert_runs_from(folder, python, scenario):
    where = python("-c", WHERE)
    assert where.wait() == 0 and where.output.count(str(folder)) == len(PACKAGES)
    run = python("-m", "marl_bringup", "sim", scenario, "--lockstep")
    assert run.wait() == 0 and f"policy of uav, rover: {folder}" in run.output


def test_a_wheel_built_from_the_sdist_is_whole(spawn, tmp_path, scenario_file, monkeypatch):
    checkout, site = copy_checkout(tmp_path / "checkout"), tmp_path / "site"
    assert spawn(sys.executable, "-m", "build", "--no-isolation", cwd=checkout).wait() == 0
    (wheel,) = checkout.glob("dist/*.whl")
    zipfile.ZipFile(wheel).extractall(site)
    for name in ("launch", "models", "scenarios"):
        assert files(site / "marl_bringup" / name) == files(checkout / name)
    for name in PACKAGES:
        assert files(site / name) >= files(checkout / "src" / name / name)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    assert_runs_from(site, lambda *words: spawn(sys.executable, *words), scenario_file())


@pytest.mark.parametrize("options", [[], ["--symlink-install"]], ids=["copied", "linked"])
def test_it_builds_inside_another_workspace(options, spawn, tmp_path, scenario_file):
    workspace = tmp_path / "workspace"
    checkout = copy_checkout(workspace / "src/marl-fleet", PARTS + TEST_PARTS)
    before = files(checkout)
    assert spawn(sys.executable, "-m", "colcon", "build", *options, cwd=workspace).wait() == 0
    assert sorted(path.name for path in workspace.iterdir()) == ["build", "install", "log", "src"]
    assert files(checkout) == before
    install = workspace / "install"
    assert (install / "marl_bringup/share/marl_bringup/launch/spread_sim.launch.py").is_file()
    assert (install / "marl_policy_node/lib/marl_policy_node/policy_node").is_file()

    def python(*words):
        script = f'. {install}/local_setup.bash && exec "$@"'
        return spawn("bash", "-c", script, "bash", sys.executable, *words)

    assert_runs_from(workspace, python, scenario_file())
    assert_executables_find_environment(spawn, checkout, install)
    if not options:
        assert_colcon_runs_tests(spawn, workspace)


def assert_executables_find_environment(spawn, checkout, install):
    """The interpreter of a colcon outside the virtual environment has none of the dependencies."""
    bare = install.parent.parent / "bare"
    venv.create(bare)

    def run_executable(path, *arguments):
        script = f'. {install}/local_setup.bash && exec "$@"'
        command = ["bash", "-c", script, "bash", bare / "bin/python", install / path, *arguments]
        child = spawn(*command, VIRTUAL_ENV=None, PYTHONPATH=None)
        return child.wait(), child.output

    node = "marl_policy_node/lib/marl_policy_node/policy_node"
    status, output = run_executable(node)
    assert status == 1 and "cannot import numpy, onnxruntime" in output and "make robot" in output
    (checkout / ".venv").symlink_to(sys.prefix)
    status, output = run_executable(node, "--ros-args", "-r", "__ns:=/a", "-p", "body:=boat")
    assert status == 2 and "error: parameter" in output
    policy = checkout / "models/spread.onnx"
    status, output = run_executable("marl_bringup/lib/marl_bringup/marl", "inspect", policy)
    assert status == 0 and "a valid policy" in output
    (checkout / ".venv").unlink()


def assert_colcon_runs_tests(spawn, workspace):
    """Every package's tests are collected without error, and one added test runs in each."""
    for directory in workspace.glob("src/marl-fleet/src/*/test"):
        (directory / "test_probe.py").write_text(PROBE_TEST)
    command = [sys.executable, "-m", "colcon", "test", "--executor", "sequential"]
    command += ["--return-code-on-test-failure", "--pytest-args", "-k", "workspace_probe"]
    child = spawn(*command, cwd=workspace, PYTEST_XDIST_WORKER=None)
    assert child.process.wait(600) == 0
    for name in PACKAGES:
        cases = list(ElementTree.parse(workspace / "build" / name / "pytest.xml").iter("testcase"))
        passed = [case.get("name") for case in cases if not list(case)]
        assert passed == ["test_workspace_probe"], name
