"""How a candidate's commands differ from those that were recorded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

ROUNDING = 1e-4  # m/s or rad/s: another CPU may round a policy's sums differently by this much


@dataclass
class Differences:
    """One robot's. Each pair is of the linear velocity, in m/s, and the yaw rate, in rad/s."""

    commands: int = 0
    differing: int = 0
    first_at: float | None = None  # s into the bag
    squares: list[float] = field(default_factory=lambda: [0.0, 0.0])
    most: list[float] = field(default_factory=lambda: [0.0, 0.0])

    def add(self, candidate: Sequence[float], recorded: Sequence[float], seconds: float) -> None:
        """A recorded command that is not finite counts as a stop, as it does in the simulator."""
        recorded = recorded if math.isfinite(sum(recorded)) else (0.0, 0.0, 0.0)
        gaps = math.dist(candidate[:2], recorded[:2]), abs(candidate[2] - recorded[2])
        self.commands += 1
        for kind, gap in enumerate(gaps):
            self.squares[kind] += gap * gap
            self.most[kind] = max(self.most[kind], gap)
        if max(gaps) > ROUNDING:
            self.differing += 1
            self.first_at = seconds if self.first_at is None else self.first_at

    def summary(self) -> dict[str, Any]:
        rms = [math.sqrt(total / max(self.commands, 1)) for total in self.squares]
        return {
            "commands": self.commands,
            "differing": self.differing,
            "linear_rms": rms[0],
            "linear_max": self.most[0],
            "angular_rms": rms[1],
            "angular_max": self.most[1],
            "first_at": self.first_at,
        }


def tabulated(robots: dict[str, dict[str, Any]]) -> str:
    """A line for each robot's summary, and a verdict."""
    width = max(len("robot"), *map(len, robots))
    lines = [
        f"{'robot':{width}}  commands  differing   m/s: RMS    most   rad/s: RMS    most  first at"
    ]
    for name, its in robots.items():
        first = "" if its["first_at"] is None else f"{its['first_at']:8.2f} s"
        lines.append(
            f"{name:{width}}{its['commands']:10}{its['differing']:11}{its['linear_rms']:11.4f}"
            f"{its['linear_max']:8.4f}{its['angular_rms']:13.4f}{its['angular_max']:8.4f}{first}"
        )
    total, differing = (sum(r[key] for r in robots.values()) for key in ("commands", "differing"))
    if differing:
        return "\n".join([*lines, f"{differing:,} of {total:,} commands differ"])
    exact = not any(its["linear_max"] or its["angular_max"] for its in robots.values())
    return "\n".join(
        [*lines, f"all {total:,} commands are the same" + ", to rounding" * (not exact)]
    )
