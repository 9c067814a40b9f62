"""An actor that wraps a custom network, validated against the policy format before training."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from marl_core.errors import InputError
from marl_core.perception.observation import Observation, validate_columns
from marl_core.plugins import load_plugin, wrap_plugin_errors
from marl_core.scenario import Scenario
from trainer.examples import CHECKED_ROWS, example_rows, with_rows
from trainer.networks.base import Network
from trainer.networks.direct import DirectActor
from trainer.networks.general_view import GeneralView

TOLERANCE = 1e-3


class CustomActor(DirectActor):
    """`source` is a Python file, or an entry point of the group `marl_fleet.networks`."""

    def __init__(self, scenario: Scenario, side: str, source: str) -> None:
        network_type = load_plugin("network", source, Network)
        with wrap_plugin_errors("network", source):
            network = network_type(scenario)
            columns = validate_columns(list(network.columns))
            _validate_network(copy.deepcopy(network), example_rows(scenario, columns))
        super().__init__(GeneralView(scenario, side), 2, nn.Identity())
        self.source, self.network, self.columns = source, network, columns
        excluded = () if scenario.training.neighbour_velocity else ("vx", "vy", "vz")
        self.register_buffer(
            "column_mask", torch.tensor([c not in excluded for c in columns]), False
        )

    def observe(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> list[Tensor]:
        return _pad_inputs(
            self_state, torch.where(self.get_buffer("column_mask"), entities, 0.0), mask
        )

    @property
    def training_columns(self) -> Sequence[str]:
        return (*self.columns, *self.view.columns)

    def study(self, self_state: Tensor, entities: Tensor, mask: Tensor) -> list[Tensor]:
        self_parts, entity_parts = (
            rows.tensor_split([len(self.columns)], -1) for rows in (self_state, entities)
        )
        digest = self.view.digest(*self.view.of(self_parts[1], entity_parts[1], mask))
        return [*self.observe(self_parts[0], entity_parts[0], mask), digest]

    def encode(self, *inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        if not torch.compiler.is_exporting() and not len(inputs[0]):
            return inputs[0].new_zeros(0, self.width), None
        return _split_output(self.network(*inputs[:3]))

    def attention(self, weights: Tensor, mask: Tensor, *inputs: Tensor) -> Tensor:
        return weights[:, 1:] * mask


def _pad_inputs(self_state: Tensor, entities: Tensor, mask: Tensor) -> list[Tensor]:
    """Prepend a masked row, so that the entity axis is never empty, and zero masked rows."""
    mask = torch.cat([mask.new_zeros(mask.shape[0], 1), mask], dim=1)
    entities = torch.cat([self_state[:, None], entities], dim=1)
    return [self_state, torch.where(mask[..., None], entities, 0.0), mask]


def _split_output(output: Tensor | tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor | None]:
    return output if isinstance(output, tuple) and len(output) == 2 else (output, None)


def _validate_network(network: Network, example: Observation) -> None:
    """Raise InputError unless `network` is trainable and meets the policy file format."""
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise InputError("it has no trainable parameters")
    for row_count in CHECKED_ROWS:
        rows = with_rows(example, row_count, network.columns)
        action = _compute_action(network, rows)
        for message, equivalent, robots in _generate_equivalent_observations(rows):
            if not _compute_action(network, equivalent).allclose(
                action[robots], TOLERANCE, TOLERANCE
            ):
                raise InputError(message)
        action.sum().backward()
        if not all(p.grad is None or p.grad.isfinite().all() for p in network.parameters()):
            raise InputError(f"its gradients are not finite with {row_count} rows, some masked")


def _generate_equivalent_observations(
    rows: Observation,
) -> Iterator[tuple[str, Observation, slice]]:
    """Yield (error message, observation that must give the same action, robots compared)."""
    self_state, entities, mask = rows
    all_robots, first_half = slice(None), slice(len(self_state) // 2 + 1)
    yield "its action is not deterministic. Remove dropout and internal state", rows, all_robots
    yield "a robot's action depends on the others in the batch", rows.select(first_half), first_half
    padded = np.pad(entities, [(0, 0), (0, 3), (0, 0)]), np.pad(mask, [(0, 0), (0, 3)])
    yield (
        "rows whose `mask` is false change its action",
        Observation(self_state, *padded),
        all_robots,
    )
    reversed_rows = Observation(self_state, entities[:, ::-1].copy(), mask[:, ::-1].copy())
    yield "the order of the rows changes its action", reversed_rows, all_robots


def _compute_action(network: Network, rows: Observation) -> Tensor:
    inputs = _pad_inputs(*map(torch.from_numpy, rows))
    action, weights = _split_output(network(*inputs))
    if not isinstance(action, Tensor) or action.dtype != torch.float32:
        actual_type = getattr(action, "dtype", type(action).__name__)
        raise InputError(f"`forward` must return a float32 tensor, not {actual_type}")
    if action.shape != (len(rows.mask), 2):
        raise InputError(f"its action has the shape {[*action.shape]}, not [{len(rows.mask)}, 2]")
    if weights is not None and (shape := [*getattr(weights, "shape", ())]) != [*inputs[2].shape]:
        raise InputError(f"its attention has the shape {shape}, not {[*inputs[2].shape]}")
    if not action.isfinite().all():
        raise InputError(
            f"its action is not finite with {rows.mask.shape[1]} rows, some masked. Handle "
            "zero unmasked rows: a softmax over only -inf, or an empty mean, is NaN"
        )
    return action
