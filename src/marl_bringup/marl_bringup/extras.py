"""Naming a missing optional dependency before any work starts."""

from importlib.util import find_spec

from marl_core.errors import InputError

MODULES = {
    "sim": ("numba", "pybullet", "scipy", "tqdm"),
    "ros": ("rclpy",),
    "train": ("numba", "torch", "onnxscript"),
    "view": ("viser", "yourdfpy", "PIL"),
    "bags": ("rosbags", "tqdm"),
    "bench": ("mpe2", "pettingzoo", "psutil"),
    "ray": ("ray",),
}


def require_extras(*extras: str) -> None:
    for extra in extras:
        for module in MODULES[extra]:
            if find_spec(module) is None:
                raise InputError(
                    f"{module} is not installed. Run `make install`, or install the `{extra}` extra"
                )
