"""The points of a sweep: every combination of its settings, each a valid scenario."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from pathlib import Path
from typing import Any

from marl_core.config.training import BUILTIN_ARCHITECTURES, validate_architecture
from marl_core.errors import InputError, unknown
from marl_core.scenario import Scenario, parse_scenario
from marl_core.scenario_file import load_scenario, read_yaml
from trainer.experiments.sweep.settings import parse_setting, spelt, with_value
from trainer.method import Method
from trainer.plugin_files import PackedScenario
from trainer.released_keys import dump_without_new_defaults
from trainer.run import Run
from trainer.training_keys import find_explicit_keys, require_keys_read

MOST_TRAININGS = 1000  # points times seeds
METHOD_KEYS = {"algo": ["training.algo"], "arch": ["training.arch", "training.iaac.arch"]}


@dataclass(frozen=True)
class Point:
    """One combination of settings, and the scenario that it makes."""

    settings: dict[str, Any]
    scenario: Scenario

    @property
    def label(self) -> str:
        return _label(self.settings)

    @cached_property
    def packed(self) -> PackedScenario:
        return PackedScenario.pack(self.scenario)

    @cached_property
    def digest(self) -> str:
        """A hash of the scenario's values and its files' contents."""
        return self.compute_digest()

    def compute_digest(self, hash_urdf_paths: bool = False) -> str:
        """With `hash_urdf_paths`, return the digest under which 0.2.0 stored this point."""
        data = self.packed.replace_paths_with_hashes(dump_without_new_defaults(self.scenario))
        for team_data, team in zip(data["teams"], self.scenario.teams, strict=True):
            if team.urdf and hash_urdf_paths:
                team_data["urdf"] = team.urdf
        return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]

    def job(self, seed: int) -> str:
        return f"{self.digest}-seed{seed}"


@dataclass(frozen=True)
class Grid:
    """Each point is trained with seeds 0 to `seeds - 1`."""

    name: str
    points: list[Point]
    seeds: int
    explicit_keys: set[str]  # of `training`, from the scenario file or `--set`
    varied_keys: set[str]  # those to which `--set` gives several values

    def validate_training_keys(self) -> None:
        """Raise InputError for a key that every point ignores, or a varied key that one does."""
        scenarios = [point.scenario for point in self.points]
        require_keys_read(self.explicit_keys, scenarios)
        for scenario in scenarios:
            require_keys_read(self.varied_keys, [scenario])


def make_grid(
    path: Path,
    seeds: int,
    settings: Sequence[str] = (),
    methods: Mapping[str, Sequence[str]] | None = None,
    steps: int | None = None,
    is_builtin: bool = False,
) -> Grid:
    """`settings` are as `--set`, and `methods` holds the values of "algo" and "arch".

    The `training` keys in a scenario file that `is_builtin` need not apply to the points.
    """
    scenario = load_scenario(path)  # a mistake in the file is then not blamed on a setting
    # Not the loaded scenario: a team whose body is swept must get that body's defaults.
    data = read_yaml(path, "scenario")
    methods = methods or {}
    axes = [parse_setting(text) for text in settings]
    claims = [(f"--set {key}", key) for key, _ in axes]
    for option, values in methods.items():
        claims += [(f"--{option}", key) for key in METHOD_KEYS[option]]
        for value in values:
            if option == "arch":
                validate_architecture(value, "--arch")
            elif value not in BUILTIN_ARCHITECTURES:
                raise unknown("--algo", value, BUILTIN_ARCHITECTURES)
    if steps:
        claims.append(("--steps", "training.steps"))
        data = with_value(data, ["training", "steps"], steps)
    for (first, key), (second, other) in combinations(claims, 2):
        if f"{key}.".startswith(f"{other}.") or f"{other}.".startswith(f"{key}."):
            raise InputError(f"{first} and {second} both set {max(key, other, key=len)}")

    columns = {**methods, **dict(axes)}
    if (count := math.prod(map(len, columns.values()))) * seeds > MOST_TRAININGS:
        raise InputError(
            f"{count:,} points with {seeds:,} seeds are {count * seeds:,} trainings. "
            f"A sweep takes up to {MOST_TRAININGS:,}"
        )
    points: dict[str, Point] = {}
    for values in product(*columns.values()):
        point = _point(data, dict(zip(columns, values, strict=True)), list(methods), path.parent)
        if (same := points.setdefault(point.digest, point)) is not point:
            raise InputError(f"{same.label} and {point.label} are the same scenario")
    explicit_keys = set() if is_builtin else find_explicit_keys(scenario.training)
    varied_keys = set()
    for key, axis_values in axes:
        explicit_keys |= (keys := _find_training_keys(key, axis_values))
        if len(axis_values) > 1 and key != "training":  # whole sections may differ in algorithm
            varied_keys |= keys
    return Grid(path.stem, list(points.values()), seeds, explicit_keys, varied_keys)


def _find_training_keys(dotted_key: str, values: Sequence[Any]) -> set[str]:
    """Return the keys of `training` that `--set dotted_key=values` assigns."""
    section, *subkeys = dotted_key.split(".")
    if section != "training":
        return set()
    assigned = [value for value in values if value is not None]
    return set(subkeys[:1]) if subkeys and assigned else set().union(*assigned)


def _point(data: Any, settings: dict[str, Any], methods: Sequence[str], folder: Path) -> Point:
    try:
        for key, value in settings.items():
            if key not in methods:
                data = with_value(data, key.split("."), value)
        method = Method(**{option: settings[option] for option in methods})
        scenario = method.applied_to(parse_scenario(data, "scenario", folder))
        Run.start(scenario, 0)  # the learner has checks of its own
    except InputError as error:
        raise InputError(f"with {_label(settings)}: {error}") from None
    return Point(settings, scenario)


def _label(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={spelt(value)}" for key, value in settings.items()) or "no changes"
