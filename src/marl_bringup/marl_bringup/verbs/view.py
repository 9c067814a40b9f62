"""Serve a live 3D view of a running fleet, real or simulated, and publish markers for RViz."""

import argparse

from marl_bringup.extras import require_extras
from marl_bringup.shipped import FLEETS, find_scenario, find_shipped
from marl_bringup.verbs.options import add_port
from marl_bringup.view.layout import LAYOUT
from marl_core.signals import Interrupted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_port(parser)
    file = parser.add_mutually_exclusive_group()
    file.add_argument("--fleet", help="a real fleet's name or file, for its goals and arena")
    file.add_argument("--scenario", help="a simulated fleet's name or file, for its own URDFs")
    parser.add_argument("--layout", action="store_true", help="only print the RViz layout's path")


def run(options: argparse.Namespace) -> None:
    if options.layout:
        print(LAYOUT)
        return
    require_extras("ros", "view")
    from marl_bringup.fleet_file import load_fleet
    from marl_bringup.plan import plan_viewer
    from marl_bringup.processes import run_until_stopped
    from marl_core.fleet.domains import current_domain
    from marl_core.scenario_file import load_scenario

    files = {}
    if options.fleet:
        load_fleet(path := find_shipped(options.fleet, FLEETS, "fleet"))
        files["fleet"] = str(path)
    if options.scenario:
        load_scenario(path := find_scenario(options.scenario))
        files["scenario"] = str(path)
    try:
        run_until_stopped([plan_viewer(options.port, **files)], current_domain())
    except Interrupted as interruption:
        interruption.args = ("stopped watching: the fleet goes on",)
        raise
