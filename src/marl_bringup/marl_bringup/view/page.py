"""The live page: the 3D canvas, and the panel of readouts and controls."""

import time
from functools import partial
from typing import Any

from viser import Icon

from marl_bringup.view import readouts
from marl_bringup.view.canvas import Canvas
from marl_bringup.view.controls import Controls
from marl_bringup.view.drawing import Drawing, LegendEntry
from marl_bringup.view.fleet_state import FleetState, Phase
from marl_bringup.view.page_style import STYLE
from marl_bringup.view.server import LocalServer
from marl_core.config.faults import CLEAR, KINDS
from marl_core.fleet.domains import current_domain

REFRESH_INTERVAL = 0.3  # s
FLUSH_SECONDS = 0.3  # for the server's thread to send the last update
NO_ROBOT = "-"  # not a valid robot name
ALL_ROBOTS, SELECTED_ROBOT = "every robot", "this robot"


class Page:
    """All browsers share one page, and so the selected robot."""

    def __init__(self, port: int, state: FleetState, controls: Controls) -> None:
        self.server = LocalServer(port)
        self._state, self._controls = state, controls
        self._canvas = Canvas(self.server, partial(setattr, state, "requested_robot"))
        # These two only grow while a fleet runs, so that rows keep their positions.
        self._legend_entries: dict[str, LegendEntry] = {}
        self._score_names: dict[str, None] = {}
        self._phase, self._displayed_robot, self._next_refresh_time = state.phase, NO_ROBOT, 0.0
        self._build_panel()

    @property
    def has_clients(self) -> bool:
        return bool(self.server.get_clients())

    def show(self, drawing: Drawing) -> None:
        self._legend_entries |= drawing.legend
        self._canvas.show(drawing)

    def refresh(self) -> None:
        """Call periodically. Reads the selection, and updates the panel each REFRESH_INTERVAL."""
        if self._robot_dropdown.value != self._displayed_robot:
            self._state.requested_robot = self._displayed_robot = self._robot_dropdown.value
        if time.monotonic() >= self._next_refresh_time:
            self._next_refresh_time = time.monotonic() + REFRESH_INTERVAL
            self._update_panel()

    def close(self) -> None:
        """Send the final state, which a browser keeps displaying, and stop the server."""
        if self.has_clients:
            self._update_panel()
            self.server.flush()
            time.sleep(FLUSH_SECONDS)
        self.server.stop()

    def _build_panel(self) -> None:
        gui, controls = self.server.gui, self._controls
        gui.configure_theme(show_logo=False, show_share_button=False, brand_color=(37, 120, 235))
        gui.main_panel.dock_right()
        gui.add_html(STYLE)
        self._heading, self._legend = gui.add_html(""), gui.add_html("")
        self._pause = gui.add_button("Pause", icon=Icon.PLAYER_PAUSE, visible=False)
        self._resume = gui.add_button("Resume", icon=Icon.PLAYER_PLAY, visible=False)
        self._reset = gui.add_button("Reset", icon=Icon.REFRESH, color="gray", visible=False)
        self._pause.on_click(lambda _: controls.pause_request.pause())
        self._resume.on_click(lambda _: controls.pause_request.resume())
        self._reset.on_click(lambda _: controls.reset_episode())
        with gui.add_folder("Robot"):
            self._robot_dropdown: Any = gui.add_dropdown("Selected", [NO_ROBOT])
            self._details = gui.add_html("")
            self._fault_dropdown = gui.add_dropdown("Fault", KINDS)
            self._fault_buttons = gui.add_button_group("", ["Inject", "Clear"])
            self._fault_buttons.on_click(lambda event: self._request_fault(event.target.value))
        with gui.add_folder("Policy"):
            self._scope_dropdown = gui.add_dropdown("For", [ALL_ROBOTS, SELECTED_ROBOT])
            self._upload = gui.add_upload_button("Swap", icon=Icon.UPLOAD, mime_type=".onnx")
            self._rollback = gui.add_button("Roll back", icon=Icon.ARROW_BACK_UP, color="gray")
            self._upload.on_upload(
                lambda _: self._request_swap(self._upload.value.name, self._upload.value.content)
            )
            self._rollback.on_click(lambda _: self._request_swap(None, b""))
        self._result = gui.add_html("")
        self._score_section = gui.add_folder("Scores of this episode", visible=False)
        with self._score_section:
            self._scores = gui.add_html("")
        with gui.add_folder("Fleet"):
            self._fleet = gui.add_html("")

    def _request_fault(self, button: str) -> None:
        robot = self._state.selected_robot
        if robot in self._state.faults:
            kind = self._fault_dropdown.value
            self._controls.set_fault(robot, kind if button == "Inject" else CLEAR)
        else:
            self._controls.result = readouts.CommandResult(f"{robot} has no fault relay", True)

    def _request_swap(self, file: str | None, content: bytes) -> None:
        selected_only = self._scope_dropdown.value == SELECTED_ROBOT
        self._controls.swap_policy(file, content, [self._state.selected_robot] * selected_only)

    def _update_panel(self) -> None:
        state, phase = self._state, self._state.phase
        if phase is not self._phase and Phase.ENDED in (phase, self._phase):
            self._legend_entries, self._score_names = {}, {}
            self._controls.result = readouts.CommandResult()
        self._phase = phase
        active = phase in (Phase.RUNNING, Phase.SIMULATOR_SILENT)
        simulating = active and state.simulated
        names = tuple(state.robot_names) if active else (NO_ROBOT,)
        with self.server.atomic():
            self._upload.disabled = self._rollback.disabled = self._controls.busy or not active
            self._fault_buttons.visible = active and bool(state.faults)
            self._score_section.visible = self._reset.visible = simulating
            self._pause.visible = simulating and not state.paused
            self._resume.visible = simulating and state.paused
            if names != self._robot_dropdown.options:
                self._robot_dropdown.options = names
            self._displayed_robot = state.selected_robot if active else NO_ROBOT
            self._robot_dropdown.value = self._displayed_robot
            self._heading.content = readouts.render_heading(state, current_domain())
            self._legend.content = readouts.render_legend(self._legend_entries)
            self._details.content = readouts.render_details(state)
            self._result.content = readouts.render_result(self._controls.result, state)
            self._fleet.content = readouts.render_fleet(state)
            if simulating and state.scene:
                self._score_names |= dict.fromkeys(state.scene.scores)
                self._scores.content = readouts.render_scores(
                    state.scene, self._score_names, self._legend_entries
                )
