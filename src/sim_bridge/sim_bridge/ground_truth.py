"""The ground truth of an episode, for visualization. Imports no ROS."""

import math

import numpy as np

from marl_core.arrays import Floats
from marl_core.env.batched_env import BatchedEnv
from marl_core.fleet.visualization_messages import ObjectState, RobotState, Scene

DECIMALS = 4


def build_scene(env: BatchedEnv, poses: Floats, reported: Floats, paused: bool) -> Scene:
    """`poses` and `reported` are [robot, 7]. A robot absent from the episode has a zero pose."""
    scenario, state = env.scenario, env.state
    true_poses, reported_poses = (
        np.nan_to_num(array).round(DECIMALS).tolist() for array in (poses, reported)
    )
    fault_levels = {kind: level[0].tolist() for kind, level in env.active_faults.items()}
    robots = []
    for index, robot in enumerate(scenario.robots):
        if not any(true_poses[index]):
            continue
        faults = [kind for kind, level in fault_levels.items() if level[index]]
        crashed = not state.robots.present[0, index] and "remove" not in faults
        robots.append(
            RobotState(
                name=robot.name,
                role=robot.team.role,
                body=robot.team.body,
                radius=robot.team.radius,
                pose=true_poses[index],
                claim=None
                if reported_poses[index][:3] == true_poses[index][:3]
                else reported_poses[index],
                faults=faults + ["crashed"] * crashed,
            )
        )
    objects, roles = state.objects, scenario.roles
    visible = objects.present[0] & np.isfinite(objects.position[0]).all(axis=1)
    object_rows = zip(
        objects.role[visible], objects.position[0, visible], objects.radius[visible], strict=True
    )
    scores = env.compute_scores() if env.tick else {}
    return Scene(
        task=scenario.task_name,
        episode=int(env.draws.episodes[0]),
        seconds=env.tick / scenario.control_rate_hz,
        paused=paused,
        arena=float(state.arena[0]),
        robots=robots,
        objects=[
            ObjectState(role=roles[role], x=x, y=y, radius=radius)
            for role, (x, y), radius in object_rows
        ],
        scores={name: float(value) for name, (value,) in scores.items() if math.isfinite(value)},
    )
