"""How fast the backends step, inside one process."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from marl_bringup.batch import Batch
from marl_bringup.bench import peer_steps
from marl_bringup.bench.figures import Figure, Figures, Setting
from marl_core.errors import RunError

PEERS = {"VMAS": "vmas==1.5.2", "JaxMARL": "jaxmarl==0.2.0"}
PEERS_TORCH = "torch==2.13.0"
DRONES = 3.1  # times real time: gym-pybullet-drones, 16 UAVs under velocity control


def fast(setting: Setting) -> Figures:
    python = _peers_python(setting.peers)
    for agents in (3, 8):
        rates = {}
        for peer in PEERS:
            script = python, "-I", peer_steps.__file__, peer.lower(), str(agents)
            rates[peer] = float(_as_peer(*script).split()[-1]) / 1e6
        ours, best = peer_steps.best_rate(_our_episodes, agents) / 1e6, max(rates.values())
        for peer, theirs in rates.items():
            name, target = f"{agents} agents, million agent-steps a CPU second", 3 * best
            yield Figure(name, ours, target if theirs == best else None, peer=peer, theirs=theirs)


def _our_episodes(worlds: int, agents: int) -> Callable[[], None]:
    """The arena stays 2 x 2 m, as the peers' does."""
    batch = Batch("mpe_spread", worlds, robots=agents, arena=1.0)
    return partial(_play, batch, _actions(batch))


def _actions(batch: Batch) -> Any:
    shape = batch.scenario.ticks, batch.worlds, len(batch.names), 2
    return np.random.default_rng(0).uniform(-1, 1, shape)


def _play(batch: Batch, actions: Any) -> None:
    batch.reset()
    for action in actions:
        batch.step(action)


def _peers_python(folder: Path) -> str:
    python, pins = str(folder / "bin/python"), [*PEERS.values(), PEERS_TORCH]
    done = folder / " ".join(pins)
    if not done.exists():
        print(f"installing {', '.join(PEERS)} into {folder}, once", file=sys.stderr)
        _as_peer(sys.executable, "-m", "venv", str(folder))
        _as_peer(python, "-m", "pip", "install", *pins)
        done.touch()
    return python


def _as_peer(*command: str) -> str:
    """Without what the ROS wheels, or a sourced workspace, add to the environment."""
    ours = ("_ROS_WHEELS_BOOTSTRAP_COMPLETE", "LD_LIBRARY_PATH", "PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    if ended.returncode:
        raise RunError(f"{' '.join(command)} failed:\n{ended.stderr[-2000:]}")
    return ended.stdout


def pybullet(setting: Setting) -> Figures:
    """Random velocity commands, a new one each tick, with rewards and rows."""
    for body, count, target in (("uav", 16, 30), ("rover", 16, 10), ("uav", 256, 2)):
        team = {"name": body, "body": body, "role": "agent", "count": count}
        seconds = 1 if setting.quick else 30
        batch = Batch("spread", backend="pybullet", teams=[team], episode_seconds=seconds)
        actions = _actions(batch)
        batch.reset()
        started = time.perf_counter()
        for action in actions:
            batch.step(action)
        ours = seconds / (time.perf_counter() - started)
        theirs = DRONES if (body, count) == ("uav", 16) else None
        name = f"{count} of body {body}, times real time"
        yield Figure(name, ours, target, peer="gym-pybullet-drones", theirs=theirs, quoted=True)


def pettingzoo(setting: Setting) -> Figures:
    from mpe2 import simple_spread_v4

    from marl_bringup.pettingzoo_env import parallel_env

    def rate(env: Any) -> float:
        actions = {name: env.action_space(name).sample() for name in env.possible_agents}
        env.reset(seed=0)
        env.step({name: actions[name] for name in env.agents})
        started, steps = time.process_time(), 0
        while (spent := time.process_time() - started) < (0.1 if setting.quick else 2.0):
            env.reset()
            while env.agents:
                env.step({name: actions[name] for name in env.agents})
                steps += 1
        return steps / spent

    for agents in (3, 8, 32):
        ours = rate(parallel_env("mpe_spread", robots=agents, arena=1.0))
        theirs = rate(simple_spread_v4.parallel_env(N=agents, continuous_actions=True))
        name = f"mpe_spread, {agents} agents, steps a CPU second"
        yield Figure(name, ours, 2 * theirs, peer="mpe2", theirs=theirs)
    fault = {"robot": "food0", "kind": "zero"}
    for name, env in {
        "tag": parallel_env("tag"),
        "rescue": parallel_env("rescue"),
        "rescue with a fault and loss": parallel_env("rescue", faults=[fault], link={"loss": 0.3}),
    }.items():
        yield Figure(f"{name}, steps a CPU second", rate(env))
