"""The link model: which of a sender's packets have reached each receiver."""

from collections import deque

import numpy as np

from marl_core.arrays import Bools, Floats, Ints
from marl_core.config.link import Link
from marl_core.draws import Draws
from marl_core.perception.robot_arrays import RobotArrays

HISTORY_LENGTH = 32  # a receiver forgets a sender after this many consecutive losses


class Channel(RobotArrays):
    """Delays each sender's packets, and stores the latest ones. A packet is `width` numbers.

    Loss is a function of (seed, episode, step, sender, receiver), so it is computed only for the
    pairs in range, and is identical on every backend.
    """

    _packets: Floats  # [world, sender, ring buffer index, width]
    _steps: Ints  # at which each was sent
    _packet_count: Ints

    def __init__(self, link: Link, period: float, world_count: int, width: int) -> None:
        self.delay_ticks = int(np.ceil(round(link.delay / period, 6)))
        self._loss = link.loss
        self._burst_ticks = max(round(link.burst / period), 1)
        # How many times longer the interval between packets is at a receiver than at the sender.
        self.thinning = self._burst_ticks / max(1 - link.loss, 1e-3) if link.loss else 1.0
        self._depth = HISTORY_LENGTH if link.loss else 1
        self._in_flight: deque[tuple[int, Floats, Bools]] = deque()
        super().__init__(
            world_count,
            _packets=np.zeros((self._depth, width)),
            _steps=np.zeros(self._depth, dtype=np.int64),
            _packet_count=0,
        )

    def reset(self, worlds: Bools) -> None:
        super().reset(worlds)
        self._in_flight = deque(
            (step, packets, remaining)
            for step, packets, sent in self._in_flight
            if (remaining := sent & ~worlds[:, None]).any()
        )

    def send(self, step: int, packets: Floats, sent: Bools) -> None:
        """Queue one tick's `packets` [world, sender, width], and deliver those that are due."""
        self._in_flight.append((step, packets, sent))
        while self._in_flight and self._in_flight[0][0] <= step - self.delay_ticks:
            sent_step, packets, sent = self._in_flight.popleft()
            world, sender = np.nonzero(sent)
            index = world, sender, self._packet_count[world, sender] % self._depth
            self._packets[index], self._steps[index] = packets[world, sender], sent_step
            self._packet_count[world, sender] += 1

    def receive_latest(
        self, draws: Draws, robot_keys: Ints, world: Ints, receiver: Ints, sender: Ints
    ) -> tuple[Floats, Bools]:
        """Return each pair's latest delivered packet, and whether there is one."""
        depth, count = self._depth, self._packet_count[world, sender]
        index, found = (count - 1) % depth, count > 0
        pending = np.flatnonzero(found) if self._loss else np.arange(0)
        for lost_count in range(1, depth + 1):
            if not pending.size:
                break
            w, r, s = world[pending], receiver[pending], sender[pending]
            step = self._steps[w, s, index[pending]]
            pending = pending[self._is_lost(draws, w, step, robot_keys[s], robot_keys[r])]
            index[pending] = (index[pending] - 1) % depth
            found[pending] = (count[pending] > lost_count) & (lost_count < depth)
            pending = pending[found[pending]]
        return self._packets[world, sender, index], found

    def _is_lost(self, draws: Draws, world: Ints, step: Ints, *pair_keys: Ints) -> Bools:
        """Each pair's steps are grouped into bursts, at a random offset, that are lost whole."""
        if self._burst_ticks > 1:
            offset = draws.keyed("link/offset", world, *pair_keys) * self._burst_ticks
            step = (step + offset.astype(np.int64)) // self._burst_ticks
        return draws.keyed("link/loss", world, step, *pair_keys) < self._loss
