"""Run a policy on a bag's topics, and report how its commands differ from those recorded."""

import argparse
from pathlib import Path

from marl_bringup.extras import require_extras
from marl_bringup.verbs.options import add_json
from marl_core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, metavar="BAG", help="a rosbag2, in MCAP or sqlite3")
    parser.add_argument(
        "--policy",
        action="append",
        required=True,
        metavar="P",
        help="an ONNX file, a training folder or 'random'; ROLE=P sets one role; may be repeated",
    )
    add_json(parser)
    robots = parser.add_argument_group("the robots (default: as the bag's /fleet/roster has them)")
    file = robots.add_mutually_exclusive_group()
    file.add_argument("--fleet", help="a fleet file's name or path")
    file.add_argument("--scenario", help="a scenario's name or path")
    robots.add_argument("--robots", type=int, metavar="N", help="resizes the scenario")


def run(options: argparse.Namespace) -> None:
    require_extras("bags")
    from marl_bringup.live.text import printable
    from marl_bringup.replay import offline_nodes
    from marl_bringup.replay.bag import open_bag
    from marl_bringup.replay.differences import tabulated
    from marl_bringup.replay.run import replay_bag
    from marl_bringup.report import write_json

    if options.robots is not None and not options.scenario:
        raise InputError("--robots needs --scenario")
    with open_bag(options.bag) as bag:
        if options.scenario:
            parameters = offline_nodes.read_scenario_parameters(options.scenario, options.robots)
        elif options.fleet:
            parameters = offline_nodes.read_fleet_parameters(options.fleet)
        else:
            parameters = offline_nodes.read_bag_parameters(bag)
        result = replay_bag(bag, *offline_nodes.create_offline_nodes(parameters, options.policy))
    if skipped := sorted(parameters.keys() - result.robots.keys()):
        result.notes.append(f"no policy was given for {', '.join(skipped)}")
    robots = {name: differences.summary() for name, differences in result.robots.items()}
    print(tabulated(robots), *map(printable, result.notes), sep="\n")
    write_json(options.json, {"robots": robots, "gaps": result.gap_count})
