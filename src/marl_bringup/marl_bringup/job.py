"""What to run, checked before any process starts."""

import argparse
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from marl_bringup.shipped import default_models, find_scenario
from marl_bringup.verbs.options import require_distinct_outputs
from marl_core.config.faults import parse_fault, split_faults
from marl_core.config.fitted_parameters import FITTED_FILE
from marl_core.config.urdf import find_mesh_file, read_urdf
from marl_core.control.policy_file import Policy
from marl_core.control.policy_options import RANDOM, SCRIPTED, parse_policy_options
from marl_core.env.controllers import create_scripted_controller
from marl_core.errors import InputError
from marl_core.plugins import is_file
from marl_core.scenario import Scenario
from marl_core.scenario_file import load_scenario
from marl_core.tasks import TASKS


@dataclass(frozen=True)
class Job:
    """Episodes 0 to `episodes - 1` of one seed. No `episodes` means until stopped."""

    path: Path
    robots: int | None
    scenario: Scenario
    policies: dict[str, str]  # by team: an absolute path, SCRIPTED or RANDOM
    seed: int
    episodes: int
    faults: tuple[str, ...] = ()  # those that `scenario` has besides its file's

    @classmethod
    def create(
        cls,
        scenario: str,
        *,
        robots: int | None = None,
        policies: Sequence[str] = (),
        seed: int = 0,
        episodes: int = 1,
        faults: Sequence[str] = (),
        guard: bool = True,
        safety: bool = False,
        link: Mapping[str, float] | None = None,
    ) -> Self:
        """Each argument is as the option of `marl eval`. Raises InputError."""
        path = find_scenario(scenario)
        loaded = load_scenario(path, robots).with_faults([parse_fault(f) for f in faults], guard)
        loaded = loaded.changed(
            link={**loaded.link.model_dump(), **(link or {})}, safety=loaded.safety or safety
        )
        chosen = _choose_policies(loaded, scenario, policies)
        return cls(path, robots, loaded, chosen, seed, episodes, tuple(faults))

    @classmethod
    def from_options(cls, options: argparse.Namespace, default_episodes: int) -> Self:
        """Also raises InputError if `--json` or `--gif` would overwrite an input."""
        job = cls.create(
            options.scenario,
            robots=options.robots,
            policies=options.policy,
            seed=options.seed,
            episodes=options.episodes or default_episodes,
            faults=[text for option in options.fault for text in split_faults(option)],
            guard=not options.no_guard,
            safety=options.safety,
            link={
                k: v for k in ("delay", "loss", "burst") if (v := getattr(options, k)) is not None
            },
        )
        require_distinct_outputs(options, job.list_input_files())
        return job

    def list_input_files(self) -> list[Path]:
        """Return the paths that the job reads. Some may not exist."""
        files = [self.path, self.path.with_name(FITTED_FILE.name)]
        files += [Path(file) for file in self.policies.values() if file not in (RANDOM, SCRIPTED)]
        if is_file(self.scenario.task):
            files.append(Path(self.scenario.task))
        for urdf in (team.urdf for team in self.scenario.teams if team.urdf):
            files.append(Path(urdf))
            for mesh in read_urdf(urdf).iter("mesh"):
                with suppress(InputError):  # only PyBullet needs meshes, and not the visual ones
                    files.append(find_mesh_file(mesh.get("filename", ""), urdf))
        return files


def _choose_policies(scenario: Scenario, given: str, options: Sequence[str]) -> dict[str, str]:
    """`given` is the scenario's name or path."""
    name, teams = Path(given).stem, [team.name for team in scenario.teams]
    sources = parse_policy_options(options, "team", teams)

    chosen = {}
    loaded: dict[Path, Policy] = {}
    for team in scenario.teams:
        if scenario.task not in TASKS and not sources.keys() & {team.name, None}:
            raise InputError(
                f"team {team.name} has no policy: task {scenario.task_name} needs training. "
                f"Run `marl train {given} --out DIR`, and add --policy DIR; or try --policy random"
            )
        source = sources.get(team.name, sources.get(None, str(default_models(name))))
        if source == SCRIPTED:
            create_scripted_controller(scenario)  # raises if the task has none
        elif source != RANDOM:
            ends = (f"_{team.name}", f"_{team.role}", "")
            stems = [start + end for start in (name, scenario.task_name) for end in ends]
            path = _find_file(source, list(dict.fromkeys(stems)), team.role)
            loaded[path] = loaded.get(path) or Policy.load(path)
            loaded[path].require_scenario(scenario, team.role)
            source = str(path.resolve())
        chosen[team.name] = source
    return chosen


def _find_file(source: str, stems: list[str], role: str) -> Path:
    """In a folder, the first of `stems` that is there, or else its only policy for `role`."""
    path = Path(source).expanduser()
    if not path.is_dir():
        return path
    files = {file.stem: file for file in path.glob("*.onnx")}
    fitting = [stem for stem in files if stem.endswith(f"_{role}")] or list(files)
    for stem in stems + fitting * (len(fitting) == 1):
        if stem in files:
            return files[stem]
    raise InputError(
        f"policy {path}: the folder has none of {', '.join(f'{s}.onnx' for s in stems)}"
    )
