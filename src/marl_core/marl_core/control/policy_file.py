"""Policy files: one ONNX graph, with a JSON description in its `marl_policy` metadata property."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from marl_core.arrays import Floats
from marl_core.control.inference_timeout import Tensors, run_with_timeout
from marl_core.control.policy_graph import (
    check_graph,
    create_trial_observation,
    open_graph,
    run_trial,
)
from marl_core.errors import InputError, RunError
from marl_core.files import MAX_POLICY_BYTES, read_policy
from marl_core.initial_state import count_roles
from marl_core.perception.observation import Observation, validate_columns
from marl_core.scenario import Scenario
from marl_core.schema import describe

METADATA_KEY = "marl_policy"
TYPICAL_ENTITY_COUNT = 15
ROBOTS_PER_CALL = 256  # keeps a large batch's intermediate tensors in the cache


class PolicyInfo(BaseModel):
    """The policy's metadata. Six keys are required; unknown keys are kept as provenance."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    format: Literal[1]
    task: str
    task_id: str | None = None  # `Scenario.task_id`, which distinguishes tasks of one name
    control_rate_hz: float = Field(gt=0)
    acts_for: list[str] = Field(min_length=1)
    roles: list[str] = Field(min_length=1)
    columns: Annotated[list[str], AfterValidator(validate_columns)]
    team: dict[str, int] | None = None  # each role's count, if the graph requires it exactly
    capacity: dict[str, int] | None = None  # each role's maximum count, if the graph has a limit

    @model_validator(mode="before")
    @classmethod
    def _validate_format(cls, data: Any) -> Any:
        if (
            isinstance(data, dict)
            and isinstance(version := data.get("format"), int)
            and version > 1
        ):
            raise ValueError(f"format: {version} is newer than this marl-fleet, which reads 1")
        return data

    @model_validator(mode="after")
    def _validate_acts_for(self) -> Self:
        for role in self.acts_for:
            if role not in self.roles:
                raise ValueError(f"acts_for: {role!r} is not among its roles {self.roles}")
        return self


class Policy:
    """A policy file that has passed validation and trial inferences."""

    def __init__(self, content: bytes, name: str) -> None:
        self.name, self.content = name, content
        self.size = len(content)
        if self.size > MAX_POLICY_BYTES:
            raise self._create_error(f"larger than the limit of {MAX_POLICY_BYTES >> 20} MB")
        self.sha256 = hashlib.sha256(content).hexdigest()
        try:
            self._session = open_graph(content)
            self.info = self._read_info()
            check_graph(self._session, self.info.columns, len(self.info.roles))
        except InputError as error:
            raise self._create_error(str(error)) from None
        except UnicodeDecodeError:
            raise self._create_error("its metadata or a tensor's name is not UTF-8") from None
        self.outputs = [output.name for output in self._session.get_outputs()]

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return cls(read_policy(path), str(path))

    def _create_error(self, reason: str) -> InputError:
        return InputError(f"policy {self.name}: {reason}")

    def _read_info(self) -> PolicyInfo:
        text = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        if text is None:
            raise InputError(f"it has no {METADATA_KEY!r} metadata property")
        try:
            return PolicyInfo.model_validate_json(text)
        except ValidationError as error:
            raise InputError(f"metadata {describe(error)}") from None

    def check_latency(self, observation: Observation | None = None) -> None:
        """Raise InputError if inference on one robot's `observation` exceeds the control period."""
        info, period = self.info, 1 / self.info.control_rate_hz
        observation = observation or create_trial_observation(
            info.columns, len(info.roles), 1, TYPICAL_ENTITY_COUNT
        )
        try:
            _, seconds = run_trial(self._session, observation)
        except InputError as error:
            raise self._create_error(str(error)) from None
        if seconds > period:
            raise self._create_error(
                f"inference took {seconds * 1e3:.0f} ms; its control period is {period * 1e3:g} ms"
            )

    def require_roles(self, roles: Iterable[str]) -> None:
        """Raise InputError unless `acts_for` includes all of `roles`."""
        for role in roles:
            if role not in self.info.acts_for:
                raise self._create_error(
                    f"it acts for {', '.join(self.info.acts_for)}, not {role!r}"
                )

    def require_member(self, role: str, index: int) -> None:
        """Raise InputError if the policy cannot drive robot `index` of `role` in any team."""
        self.require_roles([role])
        if self.info.team and index >= (count := self.info.team.get(role, 0)):
            raise self._create_error(
                f"it was built for exactly {count} {role}, not for index {index}"
            )
        self.require_room({role: index + 1})

    def require_room(self, counts: Mapping[str, int]) -> None:
        """Raise InputError if a role's entry in `counts` exceeds its `capacity`."""
        for role, maximum in (self.info.capacity or {}).items():
            if counts.get(role, 0) > maximum:
                raise self._create_error(
                    f"it was built for at most {maximum} {role}, not {counts[role]}"
                )

    def require_task(self, task: str, control_rate_hz: float, task_id: str | None = None) -> None:
        """Raise InputError if an argument differs from the policy's. None matches any `task_id`."""
        if self.info.task != task:
            raise self._create_error(f"it is for task {self.info.task!r}, not {task!r}")
        if task_id and self.info.task_id not in (None, task_id):
            raise self._create_error(
                f"it is for another task named {task!r}: its task_id is {self.info.task_id!r}, "
                f"not {task_id!r}. If you only edited the task, add the attribute "
                f"task_id = {self.info.task_id!r} to its class"
            )
        if not math.isclose(self.info.control_rate_hz, control_rate_hz):
            raise self._create_error(
                f"its control rate is {self.info.control_rate_hz:g} Hz, not {control_rate_hz:g} Hz"
            )

    def require_scenario(self, scenario: Scenario, role: str) -> None:
        """Raise InputError if the policy cannot drive the robots of `role` in `scenario`."""
        self.require_task(scenario.task_name, scenario.control_rate_hz, scenario.task_id)
        self.require_roles([role])
        if missing := [name for name in scenario.roles if name not in self.info.roles]:
            raise self._create_error(f"its roles {self.info.roles} lack the task's {missing[0]!r}")
        if self.info.capacity:
            self.require_room(count_roles(scenario))
        if self.info.team and (team := count_roles(scenario)) != self.info.team:
            expected, actual = (
                ", ".join(f"{count} {name}" for name, count in counts.items())
                for counts in (self.info.team, team)
            )
            raise self._create_error(f"it was built for exactly {expected}, not for {actual}")

    def run(self, inputs: Tensors, outputs: Sequence[str] = ("action",)) -> Tensors:
        """Call the graph on tensors [robot, ...] by name.

        Raises RunError if it fails, times out, or returns an `action` that is not [robot, 2].
        """
        try:
            tensors = dict(
                zip(outputs, run_with_timeout(self._session, outputs, inputs), strict=True)
            )
        except Exception as error:  # onnxruntime's errors share no base class
            raise RunError(f"policy {self.name} failed: {error}") from error
        if "action" in tensors and tensors["action"].shape != (len(inputs["mask"]), 2):
            robot_count, entity_count = inputs["mask"].shape
            raise RunError(
                f"policy {self.name} gave an action of shape {list(tensors['action'].shape)} "
                f"for {entity_count} entities, not [{robot_count}, 2]"
            )
        return tensors

    def compute_action(self, inputs: Observation, unbatched: bool = False) -> Floats:
        """Return finite actions [robot, 2]. Raises RunError.

        `unbatched` makes one call for each robot, as nodes do: a batch rounds differently, and
        rigid bodies amplify the last bit.
        """
        action = np.empty((len(inputs.mask), 2))
        batch_size = 1 if unbatched else ROBOTS_PER_CALL
        for start in range(0, len(action), batch_size):
            robots = slice(start, start + batch_size)
            batch = inputs.select_robot(start) if unbatched else inputs.select(robots)
            action[robots] = self.run(batch._asdict())["action"]
        if not np.isfinite(action).all():
            raise RunError(f"policy {self.name} gave an action that is not finite")
        return action
