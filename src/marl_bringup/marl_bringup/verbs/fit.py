"""Fit the fast backend's reduced models to the PyBullet bodies, or to a scenario's own."""

import argparse
import json
from pathlib import Path

from marl_bringup.extras import require_extras
from marl_bringup.verbs.options import output_file
from marl_core.errors import InputError
from marl_core.files import write_atomically

MOTION_KEYS = {"speed", "mass", "radius", "altitude", "urdf", "drive"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "scenario",
        nargs="?",
        metavar="SCENARIO",
        help="fit its teams that have a urdf or a drive, into reduced_models.json beside it",
    )
    what.add_argument(
        "--out", type=output_file, metavar="FILE", help="write the shipped bodies' parameters here"
    )


def run(options: argparse.Namespace) -> None:
    require_extras("sim")
    if options.scenario:
        _fit_scenario(options.scenario)
    else:
        _fit_shipped(options.out)


def _fit_shipped(out: Path | None) -> None:
    from marl_core.config.body_types import BODIES
    from marl_core.config.fitted_parameters import load_builtin_parameters
    from sim_bridge.fit import FIRST_GUESS, HEADING, Trial, fit_body

    fitted = {body: fit_body(body) for body in FIRST_GUESS}
    print(HEADING)
    for body in BODIES:
        trial = Trial(body, seed=1)
        errors = (
            trial.error(parameters) * 1e3 for parameters in (fitted, load_builtin_parameters())
        )
        print("  {:6}{:5.1f} mm (in use: {:.1f} mm)".format(body, *errors), fitted.get(body, ""))
    if out:
        _write(out, fitted)


def _fit_scenario(name: str) -> None:
    from marl_bringup.shipped import find_scenario
    from marl_core.config.fitted_parameters import (
        FITTED_FILE,
        load_fitted_parameters,
    )
    from marl_core.scenario_file import load_scenario
    from sim_bridge.fit import HEADING, Trial, fit_body

    path = find_scenario(name)
    teams = {key: team for team in load_scenario(path).teams if (key := team.fit_key)}
    if not teams:
        raise InputError(f"scenario {path}: no team has a urdf or a drive, so none needs a fit")
    file = path.with_name(FITTED_FILE.name)
    fits = load_fitted_parameters(file) if file.exists() else {}
    print(HEADING)
    for key, team in teams.items():
        keys = team.model_dump(include=MOTION_KEYS)
        try:
            fits[key] = fit_body(team.body, **keys)
            error = Trial(team.body, seed=1, **keys).error({team.body: fits[key]})
        except InputError as cause:
            raise InputError(f"scenario {path}: team {team.name}: {cause}") from None
        print(f"  {team.name}: {error * 1e3:.1f} mm", fits[key])
    _write(file, fits)
    print(f"Written to {file}")


def _write(file: Path, fits: dict[str, dict[str, float]]) -> None:
    try:
        write_atomically(file, json.dumps(fits, indent=2).encode() + b"\n")
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
