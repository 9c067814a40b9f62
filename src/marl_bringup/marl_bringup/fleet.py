"""Running a job on a fleet of ROS nodes, and monitoring it."""

import math
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from marl_bringup.job import Job
from marl_bringup.plan import NO_OUTPUTS, OutputOptions, plan_fleet
from marl_bringup.policy_history import PolicyHistory
from marl_bringup.processes import POLL_SECONDS, early_end, running
from marl_bringup.progress import Progress
from marl_bringup.report import Result
from marl_core.env.statistics import summarise_scores
from marl_core.errors import RunError
from marl_core.signals import Interrupted, StopRequest

type Listener = Callable[[dict[str, Any]], None]  # receives each event of the simulator's report


@dataclass(frozen=True)
class SwappedResult(Result):
    """The result of a run in which a swap changed a policy."""

    policies: dict[str, str] = field(default_factory=dict)  # by robot, with their tick ranges


def run_fleet(
    job: Job,
    lockstep: bool,
    claim_domain: Callable[[], AbstractContextManager[int]],
    outputs: OutputOptions = NO_OUTPUTS,
    listener: Listener | None = None,
    processes: int | None = None,
) -> Result:
    """Run the job's episodes to their end. Raises RunError, naming the node, if one fails.

    A job that runs until stopped gives the scores of the episodes that it finished.
    """
    scores: list[dict[str, list[float]]] = []
    with tempfile.TemporaryDirectory(prefix="marl-") as temporary, StopRequest() as stop:
        report = Path(temporary, "report")
        report.touch()
        plan = plan_fleet(job, lockstep, report, outputs, processes)
        history, episode_count = PolicyHistory(job), job.episodes or math.inf
        with (
            claim_domain() as domain,
            running(plan, domain, Path(temporary), "warn") as children,
            report.open() as lines,
            tqdm(
                desc=f"starting {len(plan)} processes",
                total=job.episodes * job.scenario.ticks or None,
                unit="tick",
                mininterval=0.1 if sys.stderr.isatty() else 5.0,  # a log file gets fewer lines
            ) as bar,
        ):
            progress = Progress(lines, len(job.scenario.robots))
            while len(scores) < episode_count and not stop:
                time.sleep(POLL_SECONDS)
                failure = early_end(plan, children)  # before reading: a finished simulator exits
                for event in progress.read_events():
                    history.add_event(event)
                    if listener:
                        listener(event)
                    if "error" in event:
                        raise RunError(f"the simulator ended the run: {event['error']}")
                    if "ready" in event:
                        bar.set_description("running", refresh=False)
                        bar.reset()
                    if "scores" in event:
                        scores.append(event["scores"])
                bar.update(min(progress.tick_count, bar.total or progress.tick_count) - bar.n)
                failure = failure or progress.describe_stall()
                if failure and len(scores) < episode_count and not stop:
                    raise RunError(failure)
        if len(scores) < max(job.episodes, 1) or progress.ready_time is None:
            raise Interrupted(stop, "stopped: each robot was told to stand still")
    metrics = summarise_scores(scores)
    tick_rate = progress.tick_count / (progress.last_event_time - progress.ready_time)
    if policies := history.describe_swaps():
        return SwappedResult(metrics, tick_rate, policies=policies)
    return Result(metrics, tick_rate)
