"""Which `training` keys each algorithm and network reads. Setting another one is an error."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from marl_core.config.training import IaacTraining, Training
from marl_core.errors import InputError
from marl_core.scenario import Scenario
from trainer.networks.registry import get_architecture_type
from trainer.plugin_files import ScenarioData
from trainer.released_keys import RELEASED_KEYS

SUBSECTIONS = ("iaac", "self_play")


def find_ignored_keys(scenario: Scenario) -> set[str]:
    """Return the keys of `scenario.training` that have no effect on its training."""
    training, architecture = scenario.training, get_architecture_type(scenario)
    is_poca, is_competitive = training.algo == "poca", len(scenario.sides) > 1
    uses_summarised_poca = is_poca and architecture == "structured" and not is_competitive
    learns_deviation = architecture in ("structured", "thesis") and not uses_summarised_poca
    selects_attention = training.selected_arch == "attention" and training.attention != "thesis"
    is_read = {
        ("arch", "trace_decay", "learning_rate", "epochs", "minibatch"): is_poca,
        ("buffer_steps", "imitation_steps"): is_poca and not uses_summarised_poca,
        ("entropy_weight",): is_poca and learns_deviation,
        ("first_noise",): not learns_deviation if is_poca else architecture != "separate",
        ("last_noise",): is_poca and not learns_deviation,
        ("attention",): selects_attention or training.attention == architecture,
        ("discount",): is_poca or training.iaac.discount is None,
        ("robots",): architecture != "separate",
        ("iaac",): not is_poca,
        ("self_play",): is_competitive,
    }
    return {key for keys, value in is_read.items() if not value for key in keys}


def find_explicit_keys(training: Training) -> set[str]:
    """Return the keys that a scenario file sets.

    A dump, as in a checkpoint or a stored sweep, lists every key whatever the algorithm, so
    none of its keys counts as explicit.
    """
    non_null_keys = {
        k for k in RELEASED_KEYS["training"].split() if getattr(training, k) is not None
    }
    if non_null_keys <= training.model_fields_set:
        return set()
    empty_sections = {key for key in SUBSECTIONS if not getattr(training, key).model_fields_set}
    return training.model_fields_set - empty_sections


def require_keys_read(keys: Iterable[str], scenarios: Sequence[Scenario]) -> None:
    """Raise InputError if all of `scenarios` ignore one of the `training` keys `keys`."""
    if ignored := set(keys).intersection(*map(find_ignored_keys, scenarios)):
        training = scenarios[0].training
        raise InputError(
            f"{', '.join(_describe_key(key, training) for key in sorted(ignored))}: ignored by "
            f"algo {training.algo} with arch {Path(training.selected_arch).name} on task "
            f"{scenarios[0].task_name}. Remove {'them' if len(ignored) > 1 else 'it'}"
        )


def omit_ignored_keys(data: ScenarioData, scenario: Scenario) -> ScenarioData:
    """Return `data`, a dump of `scenario`, without the `training` keys that have no effect."""
    ignored = find_ignored_keys(scenario)
    return data | {"training": {k: v for k, v in data["training"].items() if k not in ignored}}


def _describe_key(key: str, training: Training) -> str:
    has_counterpart = training.algo == "iaac" and key in IaacTraining.model_fields
    return f"training.{key}" + f" (IAAC reads training.iaac.{key})" * has_counterpart
