"""The panel's HTML blocks. viser does not sanitise HTML, so all text passes through `_escape`."""

from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from typing import NamedTuple

from marl_bringup.live.text import NO_ANSWER, printable
from marl_bringup.view.drawing import LegendEntry
from marl_bringup.view.fleet_state import ACTING_STATES, DRIVING, FleetState, Phase
from marl_bringup.view.scene_builder import select_strongest
from marl_bringup.view.score_labels import format_score, get_score_label
from marl_core.fleet.control import Status
from marl_core.fleet.visualization_messages import Scene

MAX_TEXT_LENGTH = 400
MAX_LINES = 12
MAX_ATTENTION_ROWS = 4


class CommandResult(NamedTuple):
    """`text` is displayed only while the robots run `policies`: SHA-256 by robot name."""

    text: str = ""
    failed: bool = False
    policies: Mapping[str, str] = {}


def render_heading(state: FleetState, domain: int) -> str:
    scene, phase, count = state.scene, state.phase, len(state.robot_names)
    title = f"{count} robot{'s' * (count != 1)}"
    subtitle, style = "positions from odometry", "dim"
    if scene and state.simulated:
        title = f"{scene.task}: {title}"
        subtitle = f"episode {scene.episode}, {scene.seconds:.1f} s{', paused' * scene.paused}"
    if phase is Phase.WAITING:
        title, subtitle = "Waiting for a fleet", f"in ROS domain {domain}"
    elif phase is Phase.ENDED:
        title, subtitle = "The fleet has ended", f"in ROS domain {domain}"
    elif phase is Phase.SIMULATOR_SILENT:
        subtitle, style = f"no data from the simulator for {state.scene_age:.0f} s", "error"
    parts = _render_text(title, tag="h3"), _render_text(subtitle, style, "p")
    return _render_block("heading" + " ended" * (phase is Phase.ENDED), *parts)


def render_legend(legend: Mapping[str, LegendEntry]) -> str:
    keys = (
        f'<span class="key"><i class="{symbol}" title="{symbol}" style="color: rgb{colour}"></i>'
        f"{_render_text(role)}</span>"
        for role, (colour, symbol) in legend.items()
    )
    return _render_block("legend", *keys)


def render_result(result: CommandResult, state: FleetState) -> str:
    statuses = {name: state.get_status(name) for name in result.policies}
    current = all(not s or s.policy == result.policies[name] for name, s in statuses.items())
    lines = result.text.splitlines()[:MAX_LINES] if current else []
    style = "error" if result.failed else "dim"
    return _render_block("result", *(_render_text(line, style, "p") for line in lines))


def render_scores(scene: Scene, names: Iterable[str], roles: Iterable[str]) -> str:
    """A row for each of `names`. A score that `scene` lacks is undefined."""
    roles = list(roles)
    rows = (
        (
            _render_text(get_score_label(name, scene.task, roles), tooltip=name),
            _render_text(format_score(scene.scores.get(name))),
        )
        for name in names
    )
    return _render_block("scores", _render_table(rows))


def render_details(state: FleetState) -> str:
    """The selected robot's policy, faults, problems and attention."""
    name = state.selected_robot
    if state.phase is Phase.ENDED or not name:
        return _render_block("details")
    status, attention, rows = state.get_status(name), state.get_attention(name), []
    if status:
        rows.append((_render_text("policy"), _render_policy(status)))
    if name in state.faults:
        faults = ", ".join(text.partition(":")[2] for text in state.faults[name])
        rows.append(
            (_render_text("faults"), _render_text(faults or "none", "error" * bool(faults)))
        )
    parts = [_render_table(rows)]
    if not status:
        return _render_block("details", *parts, _render_text(_get_state_text(state, name), tag="p"))
    problems = [status.state] * (status.state not in ACTING_STATES) + state.get_problems(status)
    parts += [_render_text(problem, "error", "p") for problem in problems[:MAX_LINES]]
    if attention and attention.rows is not None:
        rows = [
            (
                _render_text(row.name),
                f'<i class="bar" style="width: {7 * min(row.weight, 1):.1f}em"></i>'
                f"{row.weight:.0%}",
            )
            for row in select_strongest(attention.rows)[:MAX_ATTENTION_ROWS]
        ]
        parts += [_render_text("attends to", "dim", "p"), _render_table(rows)]
    elif attention:
        parts.append(_render_text("its policy has no attention output", "dim", "p"))
    elif status.state in ACTING_STATES:
        parts.append(_render_text("no attention received", "dim", "p"))
    return _render_block("details", *parts)


def render_fleet(state: FleetState) -> str:
    """A row for each robot, faulty ones first: name, policy, and faults and state."""
    faults = {robot.name: robot.faults for robot in state.scene.robots} if state.scene else {}
    names = [] if state.phase is Phase.ENDED else state.robot_names
    rows = []
    for name in sorted(names, key=lambda name: not faults.get(name)):
        status = state.get_status(name)
        healthy = status and status.state in ACTING_STATES and not faults.get(name)
        text = "; ".join([*faults.get(name, []), _get_state_text(state, name)])
        rows.append(
            (
                _render_text(name),
                _render_policy(status) if status else "",
                _render_text(text, "dim" if healthy else "error"),
            )
        )
    return _render_block("fleet", _render_table(rows))


def _get_state_text(state: FleetState, name: str) -> str:
    if not (status := state.get_status(name)):
        return "node exited" if state.has_exited(name) else NO_ANSWER
    return "paused" if state.paused and status.state == DRIVING else status.state


def _render_policy(status: Status) -> str:
    """The hash comes first, since a narrow column truncates and two files can share a name."""
    name = Path(status.policy_name).name
    text = name if name == status.policy else f"{status.policy[:6]} {name}"
    return _render_text(text, tooltip=f"{status.policy_name} ({status.policy[:12]})")


def _escape(text: str) -> str:
    return escape(printable(text[:MAX_TEXT_LENGTH]))


def _render_text(text: str, style: str = "", tag: str = "span", tooltip: str = "") -> str:
    return f'<{tag} class="{style}" title="{_escape(tooltip)}">{_escape(text)}</{tag}>'


def _render_table(rows: Iterable[Iterable[str]]) -> str:
    cells = ("".join(f"<td>{cell}</td>" for cell in row) for row in rows)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"


def _render_block(style: str, *parts: str) -> str:
    return f'<div class="marl {style}">{"".join(parts)}</div>'
