"""Starting a run from the weights of an earlier one."""

from pathlib import Path

import torch

from marl_core.errors import InputError
from marl_core.scenario import Scenario
from trainer.method import Learner, Method
from trainer.networks.registry import get_architecture_type
from trainer.poca.encoded import EncodedPoca
from trainer.self_play import SelfPlay


def _kind(scenario: Scenario) -> dict[str, object]:
    """What two runs must agree on for their weights to mean the same."""
    method, training = Method.of(scenario), scenario.training
    kind: dict[str, object] = {"task": Path(scenario.task).name, **method.by_name()}
    if method.arch == "attention":
        kind["training.attention"] = get_architecture_type(scenario)
    if get_architecture_type(scenario) not in ("structured", "separate"):
        kind["training.neighbour_velocity"] = training.neighbour_velocity
    return kind


@torch.no_grad()
def warm_start(learner: Learner, scenario: Scenario, earlier: Learner, was: Scenario) -> None:
    """Copy the weights of every network that both learners have.

    An MLP's inputs grow with the team: the slots that both have are copied, and new ones start
    with no effect. IAAC's critic is tied to its team, and starts afresh for another.
    """
    had = _kind(was)
    for key, value in _kind(scenario).items():
        if had.get(key, value) != value:
            raise InputError(f"--init: that run has {key} {had[key]}, not {value}")
    ours, theirs, arch = learner.networks(), earlier.networks(), Method.of(scenario).arch
    if not ours.keys() & theirs.keys():
        raise InputError(f"--init: that run has {', '.join(theirs)}, not {', '.join(ours)}")
    for side in learner.learners.values() if isinstance(learner, SelfPlay) else [learner]:
        if isinstance(side, EncodedPoca) and side.networks().keys() <= theirs.keys():
            side.imitates = False  # that would undo what the weights have learnt
    for name in ours.keys() & theirs.keys():
        new, old = ours[name].state_dict(), theirs[name].state_dict()
        keys = new.keys() & old.keys()  # only training with faults has the part that trusts
        if arch != "mlp" and any(new[key].shape != old[key].shape for key in keys):
            if arch == "separate":
                raise InputError("--init: separate actors serve only the team that they trained on")
            if "critic" not in name:
                raise InputError(f"--init: that run's {name} has weights of other shapes")
            continue
        for key in keys:
            shared = tuple(map(slice, map(min, new[key].shape, old[key].shape)))
            new[key].zero_()[shared] = old[key][shared]
