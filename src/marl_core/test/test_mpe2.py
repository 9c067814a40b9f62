"""`mpe_spread` against mpe2 itself."""

import numpy as np
import pytest

from marl_core.control.policy_file import Policy
from marl_core.perception.observation import COLUMN, COLUMNS

pytestmark = pytest.mark.slow


@pytest.fixture
def twins(in_mpe2, mpe_spread, arranged):
    """Makes mpe2's episode of a seed, and ours from the same start."""

    def start(seed):
        env = in_mpe2.make_env()
        env.reset(seed=seed)
        world = env.unwrapped.world
        places = ([e.state.p_pos for e in group] for group in (world.agents, world.landmarks))
        return env, arranged(mpe_spread, *places)

    return start


@pytest.mark.parametrize("huddle", [0, 3], ids=["wandering", "huddling"])
def test_mpe_spread_matches_mpe2_step_for_step(in_mpe2, twins, huddle):
    random, contacts = np.random.default_rng(0), 0
    for seed in range(10):
        env, ours = twins(seed)
        robots, agents = ours.state.robots, env.unwrapped.world.agents
        while env.agents:
            wanted = random.uniform(-1, 1, (3, 2)) - huddle * robots.position[0]
            action = np.round(wanted * 64) / 64  # exact in mpe2's float32
            forces = dict(zip(env.agents, map(in_mpe2.to_mpe2, action), strict=True))
            rewards = env.step(forces)[1]
            outcome = ours.step(action[None]).outcome
            for mine, theirs in [
                (robots.position[0], [agent.state.p_pos for agent in agents]),
                (robots.velocity[0], [agent.state.p_vel for agent in agents]),
                (outcome.team[0] + outcome.own[0], list(rewards.values())),
            ]:
                np.testing.assert_allclose(mine, theirs, rtol=0, atol=1e-7)
            assert ours.truncated == (not env.agents)
        contacts += ours.compute_scores()["collisions"][0]
    assert contacts > (50 if huddle else 0)


def test_rows_from_mpe2s_observation_are_ours_without_neighbours_velocities(in_mpe2, twins):
    env, ours = twins(0)
    action = np.array([(1, 0), (0, -1), (-0.5, 0.5)])
    for _ in range(3):
        observations = env.step(dict(zip(env.agents, map(in_mpe2.to_mpe2, action), strict=True)))[0]
        ours.step(action[None])
    rows = ours.observe(COLUMNS)[0].select(0)
    rows.entities[..., [COLUMN["vx"], COLUMN["vy"]]] = 0
    known = [number for name, number in COLUMN.items() if name != "yaw"]  # mpe2 has no headings
    for agent, observation in enumerate(observations.values()):
        expected = np.vstack([rows.self_state[agent], np.roll(rows.entities[agent], -2, axis=0)])
        table = in_mpe2.table_of(agent, observation)
        np.testing.assert_allclose(table[:, known], expected[:, known], atol=1e-6)


def test_the_shipped_policy_scores_well_in_mpe2_itself(in_mpe2, repository):
    policy = Policy.load(repository / "models/mpe_spread.onnx")
    assert in_mpe2.score(policy, episodes=200)["mean"] >= -6.5
