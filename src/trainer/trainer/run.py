"""A training run, from its first batch or its checkpoint to the exported policy."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from tqdm import tqdm

from marl_core.errors import InputError, RunError
from marl_core.files import write_atomically
from marl_core.scenario import ALL, Scenario, parse_scenario
from marl_core.signals import Interrupted, StopRequest
from trainer.checkpoint import CHECKPOINT, claim_run_directory, load_checkpoint, save_checkpoint
from trainer.crossplay import CrossPlay
from trainer.curve import draw_curve
from trainer.devices import prepare
from trainer.domain_randomization import TrainingEnv
from trainer.method import Method, get_training_scenario, make_learner
from trainer.metrics import compute_defined_means, encode_json
from trainer.opponents import Opponent
from trainer.plugin_files import PluginFiles, find_plugin_files, relocate_files
from trainer.publish import publish, require_exportable
from trainer.scalar_log import ScalarLog
from trainer.training_keys import find_explicit_keys, omit_ignored_keys, require_keys_read
from trainer.warm_start import warm_start

CHECKPOINT_SECONDS = 10.0


@dataclass
class Record:
    """How far a run has come. A step is one decision by one robot."""

    seed: int
    step_budget: int | None
    minute_budget: float | None
    steps: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)  # each batch's defined scores
    losses: list[dict[str, float]] = field(default_factory=list)  # likewise

    @property
    def progress(self) -> float:
        """The larger share of the two budgets that is spent."""
        by_steps = self.steps / (self.step_budget or math.inf)
        return min(max(by_steps, self.seconds / 60 / (self.minute_budget or math.inf)), 1.0)


class Run:
    """A learner, and the record of what it has done."""

    def __init__(
        self, scenario: Scenario, record: Record, opponent: Opponent | None, device: str
    ) -> None:
        prepare(device)
        self.scenario, self.record, self.opponent = scenario, record, opponent
        self._saved_steps = record.steps
        self.learner = make_learner(scenario, record.seed, opponent, device)
        self._stages = {
            step: get_training_scenario(stage) for step, stage in scenario.stages().items()
        }
        scored = len(scenario.sides) > 1 and scenario.training.self_play.milestones
        self.crossplay = CrossPlay(scenario, opponent) if scored else None

    @classmethod
    def start(
        cls,
        scenario: Scenario,
        seed: int,
        opponent: Opponent | None = None,
        device: str = "cpu",
        init: Path | None = None,
    ) -> Self:
        """`init` is the folder of an earlier run, whose weights this one starts from."""
        run = cls(scenario, Record(seed, scenario.training.steps, None), opponent, device)
        require_exportable(run.learner.actors, scenario)
        if init:
            if not (init / CHECKPOINT).is_file():
                raise InputError(
                    f"--init {init}: give a training directory, which has a {CHECKPOINT}"
                )
            earlier = cls.load(init, files=find_plugin_files(scenario))
            warm_start(run.learner, scenario, earlier.learner, earlier.scenario)
        if run.crossplay:
            run.crossplay.keep(run.learner.actors, 0)
        return run

    @classmethod
    def load(cls, folder: Path, device: str = "cpu", files: PluginFiles | None = None) -> Self:
        """`files` replace those that it was trained with. No other Python file is executed."""
        state = load_checkpoint(folder)
        stored = relocate_files(state["scenario"], files or {}, str(folder / CHECKPOINT))
        scenario = parse_scenario(stored, str(folder / CHECKPOINT))
        opponent = Opponent(*state["opponent"]) if state.get("opponent") else None
        run = cls(scenario, Record(**state["record"]), opponent, device)
        try:
            run.learner.load_state_dict(state["learner"])
        except (RuntimeError, KeyError) as error:
            raise InputError(
                f"{folder / CHECKPOINT} does not fit its task and network as they are now: "
                f"{' '.join(str(error).split()):.300}"
            ) from None
        if run.crossplay:
            run.crossplay.load_state_dict(state["crossplay"])
        return run

    def save(self, folder: Path) -> None:
        state = {
            "scenario": self.scenario.model_dump(),
            "record": asdict(self.record),
            "learner": self.learner.state_dict(),
            "opponent": self.opponent and tuple(self.opponent),
            "crossplay": self.crossplay and self.crossplay.state_dict(),
        }
        save_checkpoint(folder, state)
        self._saved_steps = self.record.steps

    def require_same(self, scenario: Scenario, method: Method, seed: int | None, out: Path) -> None:
        """Refuse to go on with another scenario, or another of the options that are given."""
        had = Method.of(self.scenario).by_name() | {"seed": self.record.seed}
        for option, value in (method.by_name() | {"seed": seed}).items():
            if value is not None and value != had[option]:
                raise InputError(
                    f"--resume: the run in {out} has {option} {had[option]}, not {value}"
                )
        scenario = Method.of(self.scenario).applied_to(scenario)
        budget = {"steps": self.scenario.training.steps}  # only a default: the run keeps its own
        scenario = scenario.changed(training=scenario.training.model_dump() | budget)
        stored, requested = (
            omit_ignored_keys(each.model_dump(), each) for each in (self.scenario, scenario)
        )
        if changed := [key for key, value in requested.items() if stored[key] != value]:
            raise InputError(
                f"--resume: the run in {out} has other {', '.join(changed)} in its scenario"
            )

    def learn(
        self,
        name: str,
        out: Path,
        after_batch: Callable[["Run"], None] = lambda _: None,
        quiet: bool = False,
    ) -> None:
        """Spend the budget, with checkpoints in `out`. Raises Interrupted after a signal."""
        record, metric = self.record, self.scenario.task_type.contested or "return"
        layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        style = {"bar_format": layout, "smoothing": 0, "disable": quiet}
        with (
            StopRequest() as stop,
            tqdm(desc=name, total=1.0, initial=record.progress, **style) as bar,
        ):
            self.save(out)
            saved_at = time.monotonic()
            log = ScalarLog(out, first_step=record.steps + 1)
            while record.progress < 1 and not stop:
                scores = self.learn_batch(out)
                scalars = {
                    key if "/" in key else f"{group}/{key}": value
                    for group, values in (("score", scores), ("loss", record.losses[-1]))
                    for key, value in values.items()
                }
                log.add_scalars(scalars, record.steps)
                after_batch(self)
                bar.n = record.progress
                score_text = f"{scores[metric]:.2f}" if metric in scores else "undefined"
                bar.set_postfix_str(f"{record.steps:,} steps, {metric} {score_text}")
                if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                    self.save(out)
                    saved_at = time.monotonic()
            self.save(out)
            if record.history:
                write_atomically(out / "curve.png", draw_curve(record.history, name))
            if self.crossplay and self.crossplay.table:
                write_atomically(out / "crossplay.png", self.crossplay.draw())
                write_atomically(out / "crossplay.json", encode_json(self.crossplay.table))
        if stop:
            raise Interrupted(stop, f"stopped at step {record.steps:,}. Add --resume to go on")

    def learn_batch(self, out: Path) -> dict[str, float]:
        """Play the next batch of episodes and learn from it. Returns their scores."""
        record, before = self.record, self.record.progress
        started, cpu_started = time.monotonic(), time.process_time()
        stage = self._stages[max(step for step in self._stages if step <= record.steps)]
        episodes = TrainingEnv(stage, record.seed, batch=len(record.history))
        parts = []
        while not episodes.truncated:
            collected = self.learner.collect(episodes, record.progress)
            parts.append(self.learner.update(collected, record.progress))
            self._require_finite(parts[-1], out)
            record.steps += int(collected.present[:-1].sum())
        scores = compute_defined_means(collected.scores)
        losses = {key: fmean(p[key] for p in parts if key in p) for part in parts for key in part}
        record.seconds += time.monotonic() - started
        record.cpu_seconds += time.process_time() - cpu_started
        if self.crossplay and self.crossplay.is_due(before, record.progress):
            self.crossplay.keep(self.learner.actors, record.steps)
            losses |= self.crossplay.play(self.learner.actors)
        record.history.append(scores | {"steps": record.steps})
        record.losses.append(losses)
        return scores

    def _require_finite(self, losses: dict[str, float], out: Path) -> None:
        """The last step of an update can spoil the weights while its loss is still finite."""
        weights = (w for network in self.learner.networks().values() for w in network.parameters())
        if not math.isfinite(sum(losses.values()) + sum(w.detach().sum().item() for w in weights)):
            raise RunError(
                f"the loss is not finite after step {self.record.steps:,}. "
                f"The last good checkpoint is {out / CHECKPOINT}, at step {self._saved_steps:,}"
            )

    def export(self, name: str, out: Path) -> list[Path]:
        """Write `<name>.onnx` in `out`, or `<name>_<role>.onnx` for each side of a contest.

        A frozen opponent's file is put there too, so that the folder can drive both sides.
        """
        method = Method.of(self.scenario)
        provenance: dict[str, Any] = {
            "scenario": name,
            "algorithm": method.algo,
            "arch": method.by_name()["arch"],
        }
        if method.algo == "iaac":
            provenance["critic"] = method.critic
        provenance |= {"seed": self.record.seed, "steps": self.record.steps}
        files = publish(self.learner.actors, self.scenario, provenance, self.opponent)
        paths = {side: policy_path(out, name, side) for side in self.scenario.sides}
        if self.opponent and self.opponent.content:
            write_atomically(paths[self.opponent.side], self.opponent.content)
        for side, content in files.items():
            write_atomically(paths[side], content)
        return [paths[side] for side in files]


def policy_path(out: Path, name: str, side: str) -> Path:
    return out / (f"{name}.onnx" if side == ALL else f"{name}_{side}.onnx")


def train(
    scenario: Scenario,
    name: str,
    out: Path,
    *,
    method: Method = Method(),  # noqa: B008
    seed: int | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    resume: bool = False,
    opponent: str | None = None,
    init: Path | None = None,
    device: str = "cpu",
    is_builtin: bool = False,
) -> list[Path]:
    """Train in `out`, and return the paths of the new policies there.

    A resumed run keeps its method, seed, opponent and budget, unless it is given a new budget.
    A new run rejects `training` keys that it ignores, unless the scenario `is_builtin`.
    """
    frozen = None if opponent is None else Opponent.parse(opponent, scenario)
    run = (
        None if resume else Run.start(method.applied_to(scenario), seed or 0, frozen, device, init)
    )
    if run and not is_builtin:
        require_keys_read(find_explicit_keys(scenario.training), [run.scenario])
    with claim_run_directory(out, resume):
        if run is None:
            run = Run.load(out, device, find_plugin_files(scenario, method.arch))
            run.require_same(scenario, method, seed, out)
            if frozen and frozen != run.opponent:
                raise InputError(f"--resume: the run in {out} does not have that opponent")
        if steps or minutes:
            run.record.step_budget, run.record.minute_budget = steps, minutes
        run.learn(name, out)
        return run.export(name, out)
