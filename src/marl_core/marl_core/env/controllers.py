"""Controllers, which supply a batched environment's actions."""

from collections.abc import Mapping, Sequence

import numpy as np

from marl_core.arrays import Bools, Floats
from marl_core.control.policy_file import Policy
from marl_core.control.policy_options import RANDOM, SCRIPTED
from marl_core.draws import Draws, uniform
from marl_core.env.batched_env import BatchedEnv, Controller
from marl_core.errors import InputError
from marl_core.scenario import Scenario
from marl_core.tasks.task import Task, validate_array


def sample_random_actions(draws: Draws, tick: int, names: Sequence[str]) -> Floats:
    """Return each robot's uniform action in each world, [world, robot, 2]."""
    purposes = [f"{draws.stream}/action/{name}" for name in names]
    unit = uniform(purposes, draws.seed, tick, draws.episodes[:, None, None], np.c_[:2])
    return 2 * unit.transpose(0, 2, 1) - 1


def create_policy_controller(policy: Policy, robots: Bools, unbatched: bool = False) -> Controller:
    """Run `policy` for the masked `robots`, each on the observation that its node would have."""

    def compute_action(env: BatchedEnv) -> Floats:
        pipeline = env.receive_odometry(robots)
        return pipeline.compute_action(policy, env.state.robots.present & robots, unbatched)

    return compute_action


def create_random_controller(robots: Bools) -> Controller:
    """Sample random actions, which pass the guard and the drive adapter as a policy's do."""

    def compute_action(env: BatchedEnv) -> Floats:
        env.receive_odometry(robots)
        return sample_random_actions(env.draws, env.tick, env.names)

    return compute_action


def has_scripted_team(scenario: Scenario) -> bool:
    return scenario.task_type.scripted is not Task.scripted


def create_scripted_controller(scenario: Scenario) -> Controller:
    """Raises InputError if the scenario's task has no scripted team."""
    if not has_scripted_team(scenario):
        raise InputError(f"policy 'scripted': task {scenario.task_name} has no `scripted` method")
    task_name = scenario.task_name

    def compute_action(env: BatchedEnv) -> Floats:
        action = env.task.scripted(env.state)
        validate_array(task_name, "scripted", action, env.state.robots.position.shape)
        return action

    return compute_action


def create_team_controller(
    scenario: Scenario, sources: Mapping[str, str | Policy], unbatched: bool = False
) -> Controller:
    """`sources` maps each team's name to a policy, a policy file's path, SCRIPTED or RANDOM."""
    robot_sources = [sources[robot.team.name] for robot in scenario.robots]
    parts = []
    for source in dict.fromkeys(robot_sources):
        robots = np.array([robot_source == source for robot_source in robot_sources])
        if source == RANDOM:
            controller = create_random_controller(robots)
        elif source == SCRIPTED:
            controller = create_scripted_controller(scenario)
        else:
            policy = source if isinstance(source, Policy) else Policy.load(source)
            controller = create_policy_controller(policy, robots, unbatched)
        parts.append((robots, controller))
    return lambda env: _merge_actions(env, parts)


def combine_sides(controllers: Mapping[str, Controller]) -> Controller:
    """Drive each side with its entry of `controllers`."""
    return lambda env: _merge_actions(env, [(env.sides[s], c) for s, c in controllers.items()])


def _merge_actions(env: BatchedEnv, parts: Sequence[tuple[Bools, Controller]]) -> Floats:
    action = np.zeros_like(env.state.robots.position)
    for robots, controller in parts:
        action[:, robots] = controller(env)[:, robots]
    return action
