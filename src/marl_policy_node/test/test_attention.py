"""What a node says of its policy's attention."""

import json

import onnx
import pytest
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from onnx import helper
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import String

GOALS = [
    {"role": "landmark", "x": 0.75, "y": 1.0},
    {"role": "unknown", "x": 0.5, "y": 0.0},
    {"role": "landmark", "x": 0.25, "y": -1.0},
]


@pytest.fixture
def attending(probe_policy):
    """Writes a probe whose attention is each row's x, or else NaN."""

    def write(finite):
        path = probe_policy()
        graph = (model := onnx.load(path)).graph
        graph.initializer.append(helper.make_tensor("first", onnx.TensorProto.INT64, [], [0]))
        graph.initializer.append(
            helper.make_tensor("gain", onnx.TensorProto.FLOAT, [], [1 if finite else float("nan")])
        )
        graph.node.append(helper.make_node("Gather", ["entities", "first"], ["x"], axis=2))
        graph.node.append(helper.make_node("Mul", ["x", "gain"], ["attention"]))
        graph.output.append(
            helper.make_tensor_value_info("attention", onnx.TensorProto.FLOAT, ["B", "E"])
        )
        onnx.save(model, path)
        return path

    return write


@pytest.mark.parametrize("finite", [True, False])
def test_each_weight_goes_with_its_row_and_a_bad_one_stops_nothing(
    peer, start_node, attending, finite
):
    given = {"body": "puck", "armed": True, "goals": json.dumps(GOALS)}
    start_node("marl_policy_node", "/puck0", policy=attending(finite), **given)
    peer.repeat(Odometry, "/puck0/odom", Odometry)
    said = peer.record(String, "/puck0/attention", qos_profile_sensor_data)
    peer.until(lambda: said)
    rows = [
        {"name": "landmark 0", "position": [0.75, 1.0, 0.0], "weight": 0.75},
        {"name": "landmark 1", "position": [0.25, -1.0, 0.0], "weight": 0.25},
    ]
    assert json.loads(said[-1].data) == {"rows": rows if finite else None}
    commands = peer.record(TwistStamped, "/puck0/cmd_vel")
    peer.until(lambda: commands and commands[-1].twist.linear.x > 0)
