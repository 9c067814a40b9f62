"""What robots say, as text for a terminal."""

from typing import TYPE_CHECKING, Any

from marl_core.errors import RunError

if TYPE_CHECKING:  # pydantic would slow the start of every operator command
    from marl_core.fleet.control import Status

NO_ANSWER = "no answer"
HEADER = (
    "robot",
    "role",
    "policy",
    "state",
    "neighbours",
    "own age",
    "oldest",
    "latency",
    "faults",
)


def printable(text: str) -> str:
    """Words from the network, as one line that cannot drive a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def grouped(texts: dict[str, str]) -> str:
    """One line for each text, after the robots that it is about."""
    lines = (
        f"{', '.join(name for name in texts if texts[name] == text)}: {text}"
        for text in dict.fromkeys(texts.values())
    )
    return "\n".join(f"  {printable(line)}" for line in lines)


def describe_policy(status: "Status") -> str:
    return f"{status.policy_name} ({status.policy[:12]})"


def tabulated(robots: dict[str, dict[str, Any] | None]) -> str:
    """A line a robot, then each policy's name, and each robot's problems."""
    rows: list[tuple[str, ...]] = [HEADER]
    names, problems = {}, []
    for name, status in robots.items():
        if status is None:
            rows.append((name, "?", "?", NO_ANSWER, *[""] * 5))
            continue
        names[status["policy"][:12]] = status["policy_name"]
        healthy = status["state"] in ("driving", "not armed", "emergency stop")
        problems += [
            (name, text) for text in [status["state"]] * (not healthy) + status["problems"]
        ]
        rows.append(
            (
                *(name, status["role"], status["policy"][:12]),
                status["state"] if healthy else "halted" if status["armed"] else "not armed",
                str(status["neighbors"]),
                *(_age(status[key]) for key in ("own_age", "neighbor_age")),
                f"{status['latency_ms']:.1f} ms",
                ", ".join(status["faults"]) or "none",
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines += ["", *(f"{key} is {name}" for key, name in names.items())]
    for text in dict.fromkeys(text for _, text in problems):
        lines.append(grouped({name: its for name, its in problems if its == text}).strip())
    return "\n".join(map(printable, lines))


def _age(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds:.2f} s"


def reject_duplicate_nodes(duplicate_nodes: list[str], outcome: str = "") -> None:
    """`outcome` describes what the command has already done."""
    if duplicate_nodes:
        error = f"more than one policy node runs for {printable(', '.join(duplicate_nodes))}"
        raise RunError(f"{error}\n{outcome}".strip())
