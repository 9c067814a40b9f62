"""Run policy nodes and their watchdogs for the real robots of a fleet file, until stopped."""

import argparse

from marl_bringup.verbs.options import add_fleet_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_fleet_options(parser)


def run(options: argparse.Namespace) -> None:
    from marl_bringup.processes import run_until_stopped
    from marl_bringup.robot_plan import plan_robots
    from marl_core.fleet.domains import current_domain

    plan = plan_robots(options.fleet, options.robot, options.policy, options.state_dir)
    run_until_stopped(plan, current_domain())
