"""Uniform positions without overlap."""

import math
from collections.abc import Sequence

import numpy as np

from marl_core.arrays import Bools, Floats, Ints, Planar, as_planar, as_vectors
from marl_core.draws import Draws, uniform
from marl_core.errors import InputError

MAX_FILL = 0.35  # random placement jams when discs fill about 0.55 of the area
CANDIDATES = 8
MAX_ROUNDS = 2000


def require_room(what: str, radii: Sequence[float], half_width: float) -> None:
    """Refuse discs that are too many to place at random in the arena."""
    needed = math.sqrt(sum(math.pi * radius**2 for radius in radii) / MAX_FILL) / 2
    if needed > half_width:
        raise InputError(
            f"arena: {len(radii)} {what} do not fit a half-width of {half_width:.2f} m; "
            f"they need {needed:.2f} m"
        )


def scatter(draws: Draws, what: str, radii: Floats, present: Bools, half_width: Floats) -> Floats:
    """Place discs of `radii` [disc] one after another, each uniform over the room that is left.

    `present` is [world, disc] and `half_width` is [world], or [world, disc].
    Returns centres, [world, disc, 2].
    """
    room = np.broadcast_to(half_width.reshape(len(present), -1), present.shape)
    # Most discs keep their first candidate, so those are drawn together.
    worlds, keys = draws.episodes[:, None, None], np.arange(len(radii))[:, None] * MAX_ROUNDS
    unit = uniform(f"{draws.stream}/{what}", draws.seed, keys, worlds, np.arange(2))
    centres = as_planar(2 * unit - 1) * (room * present)
    for disc in range(len(radii) if radii.any() else 0):
        waiting = np.flatnonzero(present[:, disc])
        taken = _blocked(centres[waiting, disc, None], centres, present, waiting, radii, disc)
        waiting = waiting[taken[:, 0]]
        for attempt in range(MAX_ROUNDS):
            if not waiting.size:
                break
            pending = Draws(draws.seed, draws.episodes[waiting], draws.stream)
            unit = pending.uniform(what, 2 * CANDIDATES, -1, 1, key=disc * MAX_ROUNDS + attempt)
            tries = as_planar(unit.reshape(-1, CANDIDATES, 2)) * room[waiting, disc, None]
            free = ~_blocked(tries, centres, present, waiting, radii, disc)
            centres[waiting, disc] = tries[np.arange(len(waiting)), free.argmax(axis=1)]
            waiting = waiting[~free.any(axis=1)]
        else:
            raise InputError(
                f"arena: no room for {what} in a half-width of {half_width.min():.2f} m"
            )
    return as_vectors(centres)


def _blocked(
    tries: Planar, centres: Planar, present: Bools, worlds: Ints, radii: Floats, disc: int
) -> Bools:
    """Which of a disc's `tries` [worlds, try] overlap one of the discs before it."""
    distance = np.abs(tries[:, :, None] - centres[worlds, None, :disc])
    overlaps = (distance < radii[disc] + radii[:disc]) & present[worlds, None, :disc]
    return np.asarray(overlaps.any(axis=2))
