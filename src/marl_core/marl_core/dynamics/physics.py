"""The interface between the environment and a physics backend."""

from typing import Protocol

from marl_core.arrays import Floats, Ints
from marl_core.config.team import Team
from marl_core.state import Objects, Robots


class PhysicsConfig(Protocol):
    """The scenario keys that the `fast` backend reads."""

    @property
    def teams(self) -> list[Team]: ...

    @property
    def control_rate_hz(self) -> float: ...

    @property
    def fast_rate_hz(self) -> float: ...


class Physics(Protocol):
    """Moves robots, and clears `present` for one that crashes. A removed robot has no contacts."""

    def reset(
        self, robots: Robots, walls: Floats | None = None, pillars: Objects | None = None
    ) -> None:
        """Start from `robots`, which each step updates in place. `walls` are half-widths."""

    def step(self, twist: Floats) -> Ints:
        """Follow `twist` [world, robot, 3] for a tick. Returns each robot's contact count."""
