"""What each robot knows of the others' motion: odometry, after the guard and the link."""

from collections.abc import Sequence
from functools import cache
from typing import override

import numpy as np

from marl_core.arrays import Bools, Floats, Ints, Planar, all_finite, as_planar
from marl_core.config.link import Link
from marl_core.draws import Draws, name_keys
from marl_core.perception.guard import Guard, get_stale_timeout
from marl_core.perception.link import HISTORY_LENGTH, Channel
from marl_core.perception.observation import Observation
from marl_core.perception.robot_arrays import RobotArrays
from marl_core.perception.sensors import READING

# A packet is a reading, the time at which it was sent, and 1 if it is valid.
SENT_AT, VALID = len(READING), len(READING) + 1
NO_PACKET = np.array([0.0] * len(READING) + [-np.inf, 0.0])
MAX_AGE = 1e6  # s
TIMEOUT_INTERVALS = 5  # a neighbour is stale after this many mean intervals between its packets


class Perception(RobotArrays):
    """The received odometry of a batch of fleets. A robot's own does not cross the link."""

    _latest: Floats  # [world, robot, packet]
    _latest_valid: Floats
    _mean_interval: Floats  # s between a sender's packets

    def __init__(
        self, names: Sequence[str], link: Link, guard: bool, period: float, draws: Draws
    ) -> None:
        world_count = len(draws.episodes)
        super().__init__(
            world_count, _latest=NO_PACKET, _latest_valid=NO_PACKET, _mean_interval=period
        )
        self.draws = draws
        self._link, self._period = link, period
        self._stale_timeout = get_stale_timeout(period)
        self._now = 0.0
        self._guard = Guard(world_count) if guard else None
        self._channel = Channel(link, period, world_count, len(NO_PACKET))
        self.set_robots(names)

    def set_robots(self, names: Sequence[str]) -> None:
        """`names` are the known robots in the same order, followed by any new ones."""
        self._robot_keys = name_keys(names)
        for arrays in filter(None, (self, self._channel, self._guard)):
            arrays.resize(len(names))

    @override
    def reset(self, worlds: Bools) -> None:
        super().reset(worlds)
        for arrays in filter(None, (self._channel, self._guard)):
            arrays.reset(worlds)

    def receive(
        self, now: float, readings: Floats, sent: Bools, speed: Floats, age: Floats | float = 0.0
    ) -> None:
        """Process one tick's `readings` [world, robot, READING], where `sent` is true.

        `now` is the time in s, `speed` each robot's command speed, and `age` the time in s from a
        reading's arrival to this tick.
        """
        self._now = now
        valid = all_finite(readings)
        packets = self._latest.copy()
        np.copyto(packets[..., :SENT_AT], readings, where=(valid & sent)[..., None])
        if self._guard:
            is_new, plausible = self._guard.validate_readings(packets, sent & valid, now, speed)
            sent, valid = is_new | (sent & ~valid), valid & plausible
        packets[..., SENT_AT], packets[..., VALID] = now - age, valid
        interval = packets[..., SENT_AT] - np.maximum(self._latest[..., SENT_AT], -MAX_AGE)
        counts = sent & (interval < HISTORY_LENGTH * self._period)
        self._mean_interval += 0.1 * (interval - self._mean_interval) * counts
        np.copyto(self._latest, packets, where=sent[..., None])
        np.copyto(self._latest_valid, packets, where=(sent & valid)[..., None])
        if not self._link.perfect:
            self._channel.send(round(now / self._period), packets, sent)

    @property
    def readings(self) -> Floats:
        """Each robot's latest finite reading, [world, robot, READING]."""
        return self._latest[..., :SENT_AT]

    @property
    def odometry_valid(self) -> Bools:
        """The robots that may drive. Without the guard, odometry must still be fresh and finite."""
        fresh = self._now - self._latest[..., SENT_AT] < self._stale_timeout
        return (self._latest[..., VALID] > 0) & fresh

    def find_masked_robots(self) -> Bools:
        """Return the robots that the guard masks, but whose last valid position is known."""
        known = np.isfinite(self._latest_valid[..., SENT_AT]) & bool(self._guard)
        return known & ~self._is_usable(self._latest, self._mean_interval)

    def apply_readings(
        self,
        values: Floats,
        positions: Planar,
        present: Bools,
        columns: Sequence[str],
        keep_invalid: bool,
    ) -> None:
        """Overwrite the robots' motion and presence in an entity table with what they reported.

        With `keep_invalid`, a robot that the guard rejects stays at its last valid reading. A row
        that is not finite becomes absent, since a network can turn NaN into a finite action.
        """
        packets = self._latest_valid if keep_invalid else self._latest
        robots = np.s_[:, : packets.shape[1]]
        self._write_packets(values[robots], packets, columns)
        positions[robots] = as_planar(packets[..., :2])
        if self._link.perfect and not keep_invalid:
            present[robots] = self._is_usable(packets, self._mean_interval)
        else:
            present[robots] = np.isfinite(packets[..., SENT_AT])
        present &= all_finite(values)

    def apply_link(
        self, observation: Observation, sources: Ints, columns: Sequence[str], keep_invalid: bool
    ) -> None:
        """Overwrite each robot row of `observation` with its viewer's latest received packet."""
        if self._link.perfect:
            return
        sources = np.broadcast_to(sources, observation.mask.shape)
        world, viewer, _ = pairs = np.nonzero(observation.mask & (sources < len(self._robot_keys)))
        sender = sources[pairs]
        packets, found = self._channel.receive_latest(
            self.draws, self._robot_keys, world, viewer, sender
        )
        if keep_invalid:
            invalid = packets[:, VALID] == 0
            packets[invalid] = self._latest_valid[world, sender][invalid]
        else:
            found &= self._is_usable(
                packets,
                self._mean_interval[world, sender] * self._channel.thinning,
                self._channel.delay_ticks * self._period,
            )
        rows = observation.entities[pairs]
        self._write_packets(rows, packets, columns)
        observation.entities[pairs], observation.mask[pairs] = rows, found

    def _write_packets(self, rows: Floats, packets: Floats, columns: Sequence[str]) -> None:
        fields = packets[..., :VALID].copy()
        fields[..., SENT_AT] = np.minimum(self._now - fields[..., SENT_AT], MAX_AGE).round(9)
        column_indices, field_indices = _map_columns(tuple(columns))
        rows[..., column_indices] = fields[..., field_indices]

    def _is_usable(self, packets: Floats, interval: Floats, delay: float = 0.0) -> Bools:
        """The timeout grows with the expected `interval` between packets, and with `delay`."""
        valid = packets[..., VALID] > 0
        if not self._guard:
            return valid
        timeout = np.minimum(TIMEOUT_INTERVALS * interval, HISTORY_LENGTH * self._period) - 1e-6
        age = self._now - packets[..., SENT_AT] - delay
        return valid & (age < np.maximum(timeout, self._stale_timeout))


@cache
def _map_columns(columns: tuple[str, ...]) -> tuple[Ints, Ints]:
    """Return the indices of the `columns` that come from a packet, and each one's field."""
    fields = (*READING, "age")
    pairs = [(index, fields.index(name)) for index, name in enumerate(columns) if name in fields]
    column_indices, field_indices = np.array(pairs, dtype=int).reshape(-1, 2).T
    return column_indices, field_indices
