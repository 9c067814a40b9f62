"""The installed version, which the package.xml files hold, and a hash of the source code."""

import hashlib
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

RESULT_PACKAGES = ("marl_core", "sim_bridge", "trainer")  # determine trainings and scores
SOURCE_SUFFIXES = (".py", ".json", ".urdf")


def version() -> str:
    """pip installs one distribution for all five packages; colcon installs one for each."""
    names = ("marl-fleet", "marl_core")
    return next((found.version for name in names for found in distributions(name=name)), "unknown")


@cache
def compute_code_version() -> str:
    """Return `<version>+<source hash>`, which also changes when a source file is edited."""
    digest = hashlib.sha256()
    for package in RESULT_PACKAGES:
        if (spec := find_spec(package)) and spec.origin:
            root = Path(spec.origin).parent
            for path in sorted(root.rglob("[!.]*")):
                if path.suffix in SOURCE_SUFFIXES:
                    digest.update(f"\0{path.relative_to(root.parent)}\0".encode())
                    digest.update(path.read_bytes())
    return f"{version()}+{digest.hexdigest()[:12]}"
