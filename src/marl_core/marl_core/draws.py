"""Random numbers that are a function of what they are for, not of a stream's position.

An episode therefore gets the same numbers alone or in a batch, in any backend and any process.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from marl_core.arrays import Floats, Ints


def uniform(purpose: str | Sequence[str], *keys: int | Ints) -> Floats:
    """Hash `keys`, which broadcast together, to [0, 1) with one SplitMix64 round each.

    Several purposes lie along the last axis.
    """
    bits = name_keys([purpose] if isinstance(purpose, str) else purpose).astype(np.uint64)
    for key in keys:
        bits = bits + np.asarray(key).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        bits ^= bits >> np.uint64(31)
    return (bits >> np.uint64(11)) * 2.0**-53


def name_keys(names: Sequence[str]) -> Ints:
    """Keys for robots, by name: a node does not know its neighbours' places in the scenario."""
    return np.array([zlib.crc32(name.encode()) for name in names], dtype=np.int64)


@dataclass(frozen=True)
class Draws:
    """The random numbers of a batch of episodes, one episode to a world.

    Training has its own `stream`, so no evaluation seed repeats an episode that training saw.
    """

    seed: int
    episodes: Ints  # [world]
    stream: str = "evaluation"

    def uniform(
        self, purpose: str, count: int, low: float = 0.0, high: float = 1.0, key: int = 0
    ) -> Floats:
        """Draw [world, count] numbers in [low, high). Another `key` gives other numbers."""
        unit = uniform(
            f"{self.stream}/{purpose}", self.seed, key, self.episodes[:, None], np.arange(count)
        )
        return low + (high - low) * unit

    def keyed(self, purpose: str, world: Ints, *keys: int | Ints) -> Floats:
        """One number in [0, 1) for each entry of `world` and `keys`, which broadcast together."""
        return uniform(f"{self.stream}/{purpose}", self.seed, self.episodes[world], *keys)
