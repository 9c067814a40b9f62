import numpy as np
import pytest

from marl_core.draws import Draws
from marl_core.env.batched_env import BatchedEnv
from marl_core.initial_state import sample_initial_state
from marl_core.scenario import parse_scenario
from sim_bridge.world import BulletPhysics


class Stage:
    """One episode, with each robot given as the keys of its own team plus `at` and `yaw`."""

    def __init__(self, *robots, backend=BulletPhysics):
        teams = [
            {"name": f"team{number}_", "role": "agent", "count": 1}
            | {key: value for key, value in robot.items() if key not in ("at", "yaw")}
            for number, robot in enumerate(robots)
        ]
        scenario = parse_scenario({"format": 1, "task": "spread", "teams": teams}, "test")
        draws = Draws(0, np.arange(1))
        start = sample_initial_state(scenario, draws)
        self.robots = start.robots
        self.robots.position[0] = [robot.get("at", (0, 0)) for robot in robots]
        self.robots.yaw[0] = [robot.get("yaw", 0) for robot in robots]
        self.physics = backend(scenario)
        self.episodes = BatchedEnv(scenario, self.physics, draws, start)

    def hold(self, seconds, *twists):
        """Send each robot one `cmd_vel` for a while. Returns (x, y, z) as [tick, robot, 3]."""
        path = []
        for _ in range(round(10 * seconds)):
            self.episodes.step_twist(np.array([twists], dtype=float))
            path.append(np.column_stack([self.robots.position[0], self.robots.z[0]]))
        return np.array(path)

    def score(self, name):
        return self.episodes.compute_scores()[name][0]

    def group(self, robot=0):
        return self.physics.groups[robot][0]


@pytest.fixture
def stage():
    return Stage
