"""Relocating and packing the task, network and URDF files that a scenario references."""

import copy
import hashlib
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

from marl_core.config.urdf import find_mesh_file, read_urdf
from marl_core.errors import InputError
from marl_core.files import create_subdirectory, write_atomically
from marl_core.plugins import is_file
from marl_core.scenario import Scenario, parse_scenario

type ScenarioData = dict[str, Any]  # the result of `Scenario.model_dump`
# Paths by key: `task/<file name>`, `network/<file name>` or `urdf/<team name>/robot.urdf`.
type PluginFiles = Mapping[str, str]


def _get_network_sections(data: ScenarioData) -> list[dict[str, Any]]:
    """Return the sections that have an `arch` key, with the selected algorithm's first."""
    training = data.get("training", {})
    sections = [training, training.get("iaac", {})]
    return sections[::-1] if training.get("algo") == "iaac" else sections


def _replace_paths(data: ScenarioData, replace: Callable[[str, str], str]) -> ScenarioData:
    """Return a copy of `data` with each path replaced by `replace(PluginFiles key, path)`."""
    data = copy.deepcopy(data)
    references = [("task", data, "task")]
    references += [("network", section, "arch") for section in _get_network_sections(data)]
    for kind, section, field in references:
        if is_file(path := section.get(field, "")):
            section[field] = replace(f"{kind}/{Path(path).name}", path)
    for team in data.get("teams", ()):
        if team.get("urdf"):
            team["urdf"] = replace(f"urdf/{team['name']}/robot.urdf", team["urdf"])
    return data


def find_plugin_files(scenario: Scenario, arch: str | None = None) -> PluginFiles:
    """Return the files that `scenario` or the `--arch` value `arch` references."""
    files: dict[str, str] = {}
    for data in ({"training": {"arch": arch or ""}}, scenario.model_dump()):
        _replace_paths(data, lambda key, path: files.setdefault(key, str(Path(path).absolute())))
    return files


def relocate_files(data: ScenarioData, files: PluginFiles, source: str) -> ScenarioData:
    """Return the stored scenario `data` with each path replaced by its counterpart in `files`.

    Raises InputError if its task or selected network is a Python file that `files` lacks, so that
    a path from a checkpoint is never executed. `source` starts the message.
    """
    for kind, path, option in (
        ("task", data.get("task", ""), "the scenario's `task`"),
        ("network", _get_network_sections(data)[0].get("arch", ""), "--arch"),
    ):
        if is_file(path) and f"{kind}/{Path(path).name}" not in files:
            raise InputError(
                f"{source} was trained with the {kind} file {Path(path).name!r}. A file that only "
                f"a checkpoint names is not executed: give its path as {option}"
            )
    return _replace_paths(data, files.get)


@dataclass(frozen=True)
class PackedScenario:
    """A scenario with the contents of its files, for a machine without a shared file system."""

    data: ScenarioData  # its paths are keys of `contents`
    contents: dict[str, bytes]

    @classmethod
    def pack(cls, scenario: Scenario) -> Self:
        contents: dict[str, bytes] = {}
        for key, path in find_plugin_files(scenario).items():
            if key.startswith("urdf/"):
                contents |= _pack_urdf(key, path)
            elif Path(path).is_file():  # the other algorithm's network need not exist
                contents[key] = Path(path).read_bytes()
        return cls(_replace_paths(scenario.model_dump(), lambda key, _: key), contents)

    def replace_paths_with_hashes(self, data: ScenarioData) -> ScenarioData:
        """Return a copy of `data` that depends on its files' contents, not on their location."""
        return _replace_paths(
            data, lambda key, _: key + hashlib.sha256(self.contents.get(key, b"")).hexdigest()
        )

    def unpack(self, directory: Path) -> Scenario:
        """Write the files under `directory`, to which the paths in `data` are relative."""
        for key, content in self.contents.items():
            _remove_bytecode(create_subdirectory(directory, Path(key).parent))
            write_atomically(directory / key, content)
        return parse_scenario(self.data, "scenario", directory)


def _pack_urdf(key: str, path: str) -> dict[str, bytes]:
    """Return the URDF and its meshes by key. The URDF names each mesh by its content's hash."""
    robot, contents = read_urdf(path), {}
    for mesh in robot.iter("mesh"):
        with suppress(InputError):  # training needs no mesh; PyBullet reports a missing one
            mesh_file = find_mesh_file(mesh.get("filename", ""), path)
            content = mesh_file.read_bytes()
            filename = f"meshes/{hashlib.sha256(content).hexdigest()[:16]}{mesh_file.suffix}"
            contents[str(Path(key).parent / filename)] = content
            mesh.set("filename", filename)
    return contents | {key: ElementTree.tostring(robot)}


def _remove_bytecode(directory: Path) -> None:
    """Python would execute a `.pyc` file from an existing directory instead of the source."""
    cache = directory / "__pycache__"
    if cache.is_symlink():
        cache.unlink()
    elif cache.is_dir():
        shutil.rmtree(cache)
