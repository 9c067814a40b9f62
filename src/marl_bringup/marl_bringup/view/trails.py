"""Where each robot has been lately."""

import math
from collections import deque

import numpy as np

from marl_core.arrays import Floats
from marl_core.fleet.visualization_messages import Scene

TRAIL_SECONDS = 4.0
STEP_SECONDS = 0.09  # between two points, at the least
JUMP_SPEED = 8.0  # m/s, which no robot reaches: its odometry has jumped


class Trails:
    """Times are the scene's, so a pause keeps the trails. A new episode or a reset ends them."""

    def __init__(self) -> None:
        self._paths: dict[str, deque[tuple[float, ...]]] = {}  # of (seconds, x, y, z)
        self._moment = 0, 0.0

    def follow(self, scene: Scene) -> None:
        episode, seconds = self._moment
        self._moment = scene.episode, scene.seconds
        before = self._paths if scene.episode == episode and scene.seconds >= seconds else {}
        self._paths = {robot.name: before.get(robot.name) or deque() for robot in scene.robots}
        for robot in scene.robots:
            path = self._paths[robot.name]
            if path:
                if (elapsed := scene.seconds - path[-1][0]) < STEP_SECONDS:
                    continue
                if math.dist(path[-1][1:], robot.pose[:3]) > JUMP_SPEED * elapsed:
                    path.clear()
            path.append((scene.seconds, *robot.pose[:3]))
            while path[0][0] < scene.seconds - TRAIL_SECONDS:
                path.popleft()

    def segments(self, name: str) -> tuple[Floats, Floats]:
        """[segment, 2, 3], and each one's age from 0 to 1."""
        path = np.array(self._paths.get(name, ())).reshape(-1, 4)
        ages = (self._moment[1] - path[1:, 0]) / TRAIL_SECONDS
        return np.stack([path[:-1, 1:], path[1:, 1:]], axis=1), ages.clip(0, 1)
