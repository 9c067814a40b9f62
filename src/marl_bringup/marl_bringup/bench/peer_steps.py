"""A peer's agent-steps per CPU second on simple_spread: python peer_steps.py PEER AGENTS.

It runs in the peers' own environment, so it imports nothing of ours. Each peer plays whole
episodes with observations and rewards, at the best of several batch sizes. Compiling is free.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

TICKS = 25
WORLDS = (256, 1024, 4096, 16384)
SECONDS = 1.0


def best_rate(prepare: Callable[[int, int], Callable[[], Any]], agents: int) -> float:
    """`prepare(worlds, agents)` gives a function that plays one episode in each world."""
    rates = []
    for worlds in WORLDS:
        play = prepare(worlds, agents)
        play()
        started, episodes = time.process_time(), 0
        while (spent := time.process_time() - started) < SECONDS:
            play()
            episodes += worlds
        rates.append(episodes * TICKS * agents / spent)
    return max(rates)


def vmas_episodes(worlds: int, agents: int) -> Callable[[], Any]:
    import torch
    import vmas

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    env = vmas.make_env("simple_spread", num_envs=worlds, n_agents=agents, seed=0)
    actions = torch.rand(TICKS, agents, worlds, 2) * 2 - 1

    def play() -> None:
        env.reset()
        for action in actions:
            env.step(list(action))

    return play


def jaxmarl_episodes(worlds: int, agents: int) -> Callable[[], Any]:
    import jax
    from jaxmarl.environments.mpe import SimpleSpreadMPE

    env = SimpleSpreadMPE(num_agents=agents, num_landmarks=agents, action_type="Continuous")
    keys = jax.random.split(jax.random.key(0), worlds)
    actions = jax.random.uniform(keys[0], (TICKS, agents, worlds, 5))

    def step(state: Any, action: Any) -> Any:
        by_agent = dict(zip(env.agents, action, strict=True))
        # Not `step`, which also works out a reset at each tick.
        seen, state, reward, *_ = jax.vmap(env.step_env)(keys, state, by_agent)
        return state, (seen, reward)

    @jax.jit
    def episode(keys: Any, actions: Any) -> Any:
        return jax.lax.scan(step, jax.vmap(env.reset)(keys)[1], actions)[1]

    return lambda: jax.block_until_ready(episode(keys, actions))


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # idle threads would spin on others
    peers = {"vmas": vmas_episodes, "jaxmarl": jaxmarl_episodes}
    print(best_rate(peers[sys.argv[1]], int(sys.argv[2])))
