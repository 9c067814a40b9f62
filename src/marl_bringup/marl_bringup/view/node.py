"""The viewer's node: subscribes to a fleet, and draws it for browsers and for RViz."""

import sys
import time
from pathlib import Path

import rclpy
from pydantic import Field
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from visualization_msgs.msg import MarkerArray

from marl_bringup.fleet_file import load_fleet
from marl_bringup.view.controls import Controls
from marl_bringup.view.fleet_state import Phase
from marl_bringup.view.layout import MARKERS_TOPIC
from marl_bringup.view.markers import Markers
from marl_bringup.view.page import Page
from marl_bringup.view.scene_builder import DrawingBuilder
from marl_bringup.view.shapes import Shapes
from marl_bringup.view.subscriber import SceneSubscriber
from marl_core.fleet.parameters import declare
from marl_core.fleet.process import run_node
from marl_core.fleet.visualization_messages import PUBLISH_INTERVAL, Scene
from marl_core.scenario_file import load_scenario
from marl_core.schema import Section
from marl_core.signals import StopRequest

IDLE_SECONDS = 0.1
MAX_CPU_FRACTION = 0.1  # of one core, for drawing: a large fleet gets fewer frames
LOCKSTEP_FRAME_INTERVAL = 0.3  # s; a fleet that runs faster than real time needs every core
FLEET_EXIT_TIMEOUT = 1.5  # s


class ViewSettings(Section):
    """Each field is a ROS parameter."""

    port: int | None = Field(default=None, ge=0, le=65535, description="of the page; none if unset")
    scenario: str | None = Field(default=None, description="path of the simulator's scenario file")
    fleet: str | None = Field(default=None, description="path of a real fleet's file")
    robot: str = Field(default="", description="whose attention is drawn; the first if empty")


class ViewerNode(Node):
    """It draws only while a browser is connected, or something subscribes to the markers."""

    def __init__(self) -> None:
        super().__init__("viewer")
        settings = declare(self, ViewSettings, ParameterDescriptor, live=("robot",))
        scenario = load_scenario(settings.scenario) if settings.scenario else None
        fleet = load_fleet(Path(settings.fleet)) if settings.fleet else None
        self._drawing_builder = DrawingBuilder(Shapes(scenario))
        self._subscriber = SceneSubscriber(
            self, fleet, bool(scenario), self._drawing_builder.trails.follow
        )
        self._state = self._subscriber.state
        self._state.requested_robot = settings.robot
        self._controls = Controls(self)
        self._markers = Markers(self._subscriber.odometry.frame)
        self._publisher = self.create_publisher(MarkerArray, MARKERS_TOPIC, 1)
        self._drawn_scene: Scene | None = None
        self._frame_time = self._next_frame_time = 0.0
        self.add_on_set_parameters_callback(self._on_parameters)
        self._page = None
        if settings.port is not None:
            self._page = Page(settings.port, self._state, self._controls)
            over_progress_bar = "\r\x1b[K" * sys.stdout.isatty()
            print(
                f"{over_progress_bar}Watch at {self._page.server.url} (Ctrl-C ends it)", flush=True
            )

    def run(self, stop: StopRequest) -> None:
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        try:
            while not stop:
                executor.spin_once(IDLE_SECONDS)
                self._update()
            # `ros2 launch` signals all nodes at once, so their exit messages may still be due.
            deadline = time.monotonic() + FLEET_EXIT_TIMEOUT * bool(self._get_open_page())
            while self._state.phase is Phase.RUNNING and time.monotonic() < deadline:
                executor.spin_once(IDLE_SECONDS)
                self._subscriber.update_scene()
        finally:
            self._controls.close()
            if self._page:
                self._page.close()

    def _get_open_page(self) -> Page | None:
        return self._page if self._page and self._page.has_clients else None

    def _update(self) -> None:
        state, page, pause = self._state, self._get_open_page(), self._controls.pause_request
        in_rviz = bool(self._publisher.get_subscription_count())
        self._subscriber.update_scene()
        if pause.active and state.phase is Phase.ENDED:  # or the next simulator would start paused
            pause.active = False
        # Paused robots publish no attention, so all of it is collected before the pause starts.
        selected = [state.selected_robot] if state.selected_robot and (page or in_rviz) else []
        self._subscriber.subscribe_attention(state.robot_names if pause.active else selected)
        pause.renew(bool(page), state.has_all_attention)
        scene = state.scene
        due = scene is not self._drawn_scene and time.monotonic() >= self._next_frame_time
        if scene and due and (page or in_rviz):
            self._draw_frame(scene, page, in_rviz)
        if page:
            page.refresh()

    def _draw_frame(self, scene: Scene, page: Page | None, in_rviz: bool) -> None:
        now, start_cpu_time = time.monotonic(), time.thread_time()
        selected = self._state.selected_robot
        attention = self._state.get_attention(selected)
        drawing = self._drawing_builder.build_drawing(
            scene, selected, (attention and attention.rows) or ()
        )
        if page:
            page.show(drawing)
        if in_rviz:
            self._publisher.publish(self._markers.message(drawing, scene))
        simulated_seconds = scene.seconds - (self._drawn_scene or scene).seconds
        faster_than_real_time = simulated_seconds - (now - self._frame_time) > PUBLISH_INTERVAL
        self._next_frame_time = now + max(
            LOCKSTEP_FRAME_INTERVAL * faster_than_real_time,
            (time.thread_time() - start_cpu_time) / MAX_CPU_FRACTION,
        )
        self._drawn_scene, self._frame_time = scene, now

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        for parameter in parameters:
            if parameter.name == "robot":
                self._state.requested_robot = str(parameter.value)
        return SetParametersResult(successful=True)


def main() -> int:
    return run_node(rclpy, ViewerNode)


if __name__ == "__main__":
    sys.exit(main())
