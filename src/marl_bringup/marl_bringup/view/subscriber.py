"""The viewer's subscriptions, which update a `FleetState`."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from rclpy.node import Node
from std_msgs.msg import String

from marl_bringup.fleet_file import Fleet
from marl_bringup.live.fleet_client import LATCHED, SILENT_SECONDS
from marl_bringup.view.fleet_state import FleetState
from marl_bringup.view.odometry_scene import OdometryScene
from marl_core.fleet.control import STATUS_TOPIC, Status
from marl_core.fleet.json_topic import subscribe_json
from marl_core.fleet.protocol import FAULT_STATUS_TOPIC, ROSTER_TOPIC, FaultStatus, Member
from marl_core.fleet.visualization_messages import (
    ATTENTION_TOPIC,
    PUBLISH_INTERVAL,
    TRUTH_TOPIC,
    Attention,
    Scene,
)
from marl_policy_node.inputs.subscriptions import ANY_PUBLISHER

SIMULATOR_CHECK_AGE = 0.5  # s without a scene, after which the ROS graph is checked for a simulator


class SceneSubscriber:
    """The scene is a simulator's ground truth if there is one, or else is built from odometry.

    A viewer that is `simulated` never reads odometry: the simulator counts its subscribers.
    """

    def __init__(
        self, node: Node, fleet: Fleet | None, simulated: bool, on_scene: Callable[[Scene], None]
    ) -> None:
        self.state = state = FleetState(simulated, SILENT_SECONDS)
        self.odometry = OdometryScene(node, fleet)
        self._node, self._on_scene, self._truth_only = node, on_scene, simulated
        self._attention_subscriptions: dict[str, Any] = {}
        self._subscribe(TRUTH_TOPIC, Scene, self._on_truth, ANY_PUBLISHER)
        self._subscribe(ROSTER_TOPIC, Member, state.receive_member, LATCHED)
        self._subscribe(STATUS_TOPIC, Status, state.receive_status, LATCHED)
        self._subscribe(FAULT_STATUS_TOPIC, FaultStatus, state.receive_faults, LATCHED)

    def update_scene(self) -> None:
        """Call periodically. Detects a simulator's exit, and then builds scenes from odometry."""
        state = self.state
        if state.scene_age < (SIMULATOR_CHECK_AGE if state.simulated else PUBLISH_INTERVAL):
            return
        if self._node.count_publishers(TRUTH_TOPIC):
            return
        state.receive_simulator_exit()
        if not self._truth_only:
            self._set_scene(self.odometry.build_scene(state.faults), simulated=False)

    def subscribe_attention(self, names: Collection[str]) -> None:
        """Subscribe for exactly these robots. Each one then runs its policy twice per tick."""
        subscriptions = self._attention_subscriptions
        for name in subscriptions.keys() - names:
            self._node.destroy_subscription(subscriptions.pop(name))
        for name in set(names) - subscriptions.keys():
            callback = partial(self.state.receive_attention, name)
            topic = f"/{name}/{ATTENTION_TOPIC}"
            subscriptions[name] = self._subscribe(topic, Attention, callback, ANY_PUBLISHER)

    def _subscribe(self, topic: str, model: Any, callback: Callable[[Any], None], qos: Any) -> Any:
        return subscribe_json(self._node, String, topic, model, callback, qos)

    def _set_scene(self, scene: Scene, simulated: bool) -> None:
        self.state.receive_scene(scene, simulated)
        self._on_scene(scene)

    def _on_truth(self, scene: Scene) -> None:
        self.odometry.close()
        self._set_scene(scene, simulated=True)
