"""Run a fleet of ROS 2 nodes in PyBullet, and print its scores."""

import argparse
from dataclasses import replace
from typing import Any

from marl_bringup.extras import require_extras
from marl_bringup.verbs.options import (
    add_job_options,
    add_json,
    add_port,
    add_run_options,
    output_file,
)
from marl_core.signals import StopRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_options(parser, episodes_help="default: 1, or until stopped with --view")
    add_json(parser)
    parser.add_argument(
        "--lockstep", action="store_true", help="step as soon as every node has acted"
    )
    parser.add_argument("--view", action="store_true", help="serve a live 3D view, with controls")
    add_port(parser)
    add_run_options(parser)
    parser.add_argument("--gif", type=output_file, metavar="FILE", help="draw the run in this file")


def run(options: argparse.Namespace) -> None:
    require_extras("sim", *["view"] * bool(options.view or options.gif))
    from marl_bringup.domains import claim_current_domain
    from marl_bringup.fleet import SwappedResult, run_fleet
    from marl_bringup.job import Job
    from marl_bringup.plan import OutputOptions
    from marl_bringup.report import show
    from marl_core.fleet.visualization_messages import Scene

    job = Job.from_options(options, default_episodes=0 if options.view else 1)
    film, finished = None, 0
    if options.gif:
        from marl_bringup.view.gif_recorder import GifRecorder

        film = GifRecorder(job.scenario)

    def note(event: dict[str, Any]) -> None:
        nonlocal finished
        finished += "scores" in event
        if film and "frame" in event:
            film.add(event["frame"], Scene.model_validate(event["truth"]))

    watch = OutputOptions(
        options.port if options.view else None, film=bool(film), record=options.record
    )
    try:
        result = run_fleet(
            job, options.lockstep, claim_current_domain, watch, note, options.processes
        )
        backend = "ros, lockstep" if options.lockstep else "ros, real time"
        policies = result.policies if isinstance(result, SwappedResult) else job.policies
        show(replace(job, episodes=finished, policies=policies), backend, result, options.json)
    finally:
        if film and film.scenes:
            with StopRequest():  # a second Ctrl-C would lose the file
                film.save(options.gif)
            print(f"wrote {options.gif}")
