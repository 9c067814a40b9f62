"""Score a policy over many episodes."""

import argparse

from marl_bringup.extras import require_extras
from marl_bringup.verbs.options import add_job_options, add_json, add_run_options
from marl_core.errors import InputError

DEFAULT_EPISODES = {"fast": 200, "pybullet": 200, "ros": 5}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_options(parser, episodes_help="default: 200, or 5 on ros")
    add_json(parser)
    add_run_options(parser.add_argument_group("with --backend ros"))
    parser.add_argument(
        "--backend", choices=DEFAULT_EPISODES, default="pybullet", help="default: pybullet"
    )


def run(options: argparse.Namespace) -> None:
    require_extras("sim")
    from marl_bringup.evaluation import evaluate
    from marl_bringup.job import Job
    from marl_bringup.report import show

    if options.backend != "ros" and (options.record or options.processes):
        raise InputError("--record and --processes need --backend ros")
    job = Job.from_options(options, DEFAULT_EPISODES[options.backend])
    result = evaluate(job, options.backend, options.record, options.processes)
    show(job, options.backend, result, options.json)
