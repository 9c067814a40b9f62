"""One measured figure, beside its peer's and its target."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple


class Setting(NamedTuple):
    """What each row of the benchmark is given."""

    directory: Path  # empty, and its own
    peers: Path  # the peers' environment
    quick: bool


@dataclass(frozen=True)
class Figure:
    """`less` says that less is better. A peer's figure is `quoted` if it was not measured here."""

    name: str
    ours: float | None  # None if the metric is undefined
    target: float | None = None
    less: bool = False
    peer: str = ""
    theirs: float | None = None
    quoted: bool = False

    @property
    def ratio(self) -> float | None:
        """How many times better ours is. Returns, which are negative, have none."""
        if self.ours is None or self.theirs is None or min(self.ours, self.theirs) <= 0:
            return None
        return self.theirs / self.ours if self.less else self.ours / self.theirs

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        if self.ours is None:
            return False
        return bool(self.ours <= self.target if self.less else self.ours >= self.target)

    def as_data(self) -> dict[str, Any]:
        return asdict(self) | {"ratio": self.ratio, "met": self.met}

    def __str__(self) -> str:
        parts = [f"{self.name}: {_number(self.ours)}"]
        if self.theirs is not None:
            parts += [f"{self.peer}{', quoted' * self.quoted}: {_number(self.theirs)}"]
        if self.ratio:
            parts += [f"ratio {self.ratio:.1f}"]
        if self.target is not None:
            parts += [f"target {_number(self.target)} {'met' if self.met else 'MISSED'}"]
        return " | ".join(parts)


def _number(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


type Figures = Iterable[Figure]
