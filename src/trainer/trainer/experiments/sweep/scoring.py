"""The final scores of a training: its exported files on the episodes that `marl eval` plays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from marl_core.control.policy_file import Policy
from marl_core.dynamics.physics import Physics
from marl_core.env.controllers import create_team_controller
from marl_core.env.scoring import get_batch_size, score_episodes
from marl_core.env.statistics import Estimate, summarise_scores
from marl_core.errors import RunError
from marl_core.scenario import Scenario
from trainer.plugin_files import PackedScenario


@dataclass(frozen=True)
class Scoring:
    """A backend by its name and its class, and the number of episodes."""

    backend: str
    physics: Callable[[Scenario], Physics]
    episodes: int


def score(
    scoring: Scoring, packed: PackedScenario, policies: Sequence[bytes], folder: Path
) -> dict[str, Estimate]:
    """`policies` are the contents of a training's files. It uses one core, as a job should."""
    scenario = packed.unpack(folder)
    loaded = [Policy(content, f"{index}.onnx") for index, content in enumerate(policies)]
    by_role = {role: policy for policy in loaded for role in policy.info.acts_for}
    if missing := [team.name for team in scenario.teams if team.role not in by_role]:
        raise RunError(
            f"the training's folder has no policy file for {', '.join(missing)}. "
            "Delete its result.json, and it will be exported again"
        )
    sources = {team.name: by_role[team.role] for team in scenario.teams}
    controller = create_team_controller(scenario, sources, unbatched=scoring.backend != "fast")
    physics, batch_size = scoring.physics(scenario), get_batch_size(scenario, scoring.backend)
    episodes = range(scoring.episodes)
    return summarise_scores(
        [score_episodes(scenario, physics, controller, episodes, batch_size=batch_size)]
    )
