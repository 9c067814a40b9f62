import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.initial_state import sample_initial_state
from marl_core.scenario_file import load_scenario

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[3]


@pytest.fixture(scope="session")
def spread(repository):
    return load_scenario(repository / "scenarios/spread.yaml")


@pytest.fixture(scope="session")
def mpe_spread(repository):
    return load_scenario(repository / "scenarios/mpe_spread.yaml")


@pytest.fixture(scope="session")
def in_mpe2(repository):
    """The benchmark's adapter to mpe2, which needs only marl_core."""
    path = repository / "src/marl_bringup/marl_bringup/bench/in_mpe2.py"
    return SimpleNamespace(**runpy.run_path(str(path)))


@pytest.fixture(scope="session")
def arranged():
    """Makes one episode on the fast backend, with robots and landmarks at given places."""

    def arrange(scenario, robots, landmarks):
        draws = Draws(0, np.arange(1))
        start = sample_initial_state(scenario, draws)
        start.robots.position[0], start.objects.position[0] = robots, landmarks
        return BatchedEnv(scenario, FastPhysics(scenario), draws, start)

    return arrange
