"""The executables that colcon installs. Imports only the standard library.

colcon binds an executable to its own interpreter, which is the system's if colcon is outside the
virtual environment. These entry points then restart in an interpreter that has the dependencies.
"""

import os
import runpy
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

DEPENDENCIES = ("numpy", "onnxruntime", "pydantic", "ruamel")


def find_environments() -> Iterator[Path]:
    """Yield candidate virtual environments: the active one, then the checkout's."""
    if active := os.environ.get("VIRTUAL_ENV"):
        yield Path(active)
    for directory in Path(__file__).resolve().parents:
        if (directory / "src/marl_core/package.xml").exists():  # a checkout
            yield directory / ".venv"
        if (directory / ".colcon_install_layout").exists():  # a workspace's install directory
            yield from sorted(directory.parent.glob("src/*/.venv"))


def run_module(module: str) -> None:
    """Run `module` as `python -m` would, in marl-fleet's virtual environment if there is one."""
    environment = next((path for path in find_environments() if (path / "bin/marl").exists()), None)
    missing = [name for name in DEPENDENCIES if not find_spec(name)]
    if environment and (missing or sys.prefix == sys.base_prefix):
        python = str(environment / "bin/python")
        os.execv(python, [python, "-P", "-m", module, *sys.argv[1:]])
    if missing:
        sys.exit(
            f"error: {sys.executable}, with which colcon built this executable, cannot import "
            f"{', '.join(missing)}. Run `make robot` or `make install` in the marl-fleet checkout, "
            "and activate its .venv"
        )
    runpy.run_module(module, run_name="__main__")


run_marl = partial(run_module, "marl_bringup")
run_viewer = partial(run_module, "marl_bringup.view.node")
run_policy_node = partial(run_module, "marl_policy_node")
run_watchdog = partial(run_module, "marl_policy_node.watchdog")
run_fault_relay = partial(run_module, "marl_policy_node.relay")
run_sim_node = partial(run_module, "sim_bridge")
