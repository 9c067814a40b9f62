"""Which package may import what."""

import ast
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
PACKAGES = {manifest.parent.name for manifest in SOURCE.glob("*/package.xml")}
ROS = {"rclpy", "rcl_interfaces", "launch", "launch_ros"}
FORBIDDEN = {
    "marl_core": {"ros", "torch", "pybullet"},
    "marl_policy_node": {"torch", "pybullet", "scipy", "numba"},
    "sim_bridge": {"torch"},
    "trainer": {"ros", "pybullet"},
}


def imports(files):
    """Top-level modules imported anywhere in `files`. All of ROS is named 'ros'."""
    names = set()
    for file in files:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module)
    tops = {name.partition(".")[0] for name in names}
    return {"ros" if top in ROS or top.endswith(("_msgs", "_srvs")) else top for top in tops}


@pytest.mark.parametrize("package", sorted(PACKAGES - {"marl_bringup"}))
def test_only_bringup_imports_other_packages(package):
    source = imports((SOURCE / package / package).rglob("*.py"))
    assert "marl_core" in source
    assert not source & FORBIDDEN[package]
    tests = imports((SOURCE / package / "test").rglob("*.py"))
    assert (source | tests) & PACKAGES <= {"marl_core", package}


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("marl_policy_node.__main__", {"torch", "pybullet", "scipy", "numba"}),
        ("sim_bridge.world", {"torch", "rclpy"}),
        ("sim_bridge.__main__", {"torch", "onnxruntime"}),
        ("marl_bringup.cli", {"torch", "pybullet", "rclpy", "numpy"}),
    ],
)
def test_what_a_fresh_process_loads(spawn, module, unwanted):
    child = spawn(sys.executable, "-c", f"import sys, {module}; print(*sys.modules)")
    assert child.wait() == 0
    assert not unwanted & set(child.output.split())
