"""Policy files from another tool: small graphs, built here with onnx.helper."""

import json
import multiprocessing
import time
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, external_data_helper, helper, numpy_helper

from marl_core.control import inference_timeout
from marl_core.control.policy_file import ROBOTS_PER_CALL, Policy
from marl_core.control.policy_graph import create_trial_observation
from marl_core.env.controllers import create_team_controller
from marl_core.errors import InputError, RunError
from marl_core.files import MAX_POLICY_BYTES
from marl_core.perception.observation import COLUMN, COLUMNS
from pipeline_harness import create_pipeline

INFO = {
    "format": 1,
    "task": "spread",
    "control_rate_hz": 10,
    "acts_for": ["agent"],
    "roles": ["agent", "landmark"],
    "columns": ["x", "y", "role"],
}
POSITION = np.eye(3, 2)


def create_sum_model(weights=POSITION, entities="E", mask="mask", output="action", **info):
    """Return a policy whose action is (its own row + the sum of its unmasked rows) @ weights."""
    nodes = [
        helper.make_node("Unsqueeze", [mask, "last"], ["live"]),
        helper.make_node("Where", ["live", "entities", "zero"], ["real"]),
        helper.make_node("ReduceSum", ["real", "rows"], ["others"], keepdims=0),
        helper.make_node("Add", ["self_state", "others"], ["all"]),
        helper.make_node("MatMul", ["all", "weights"], [output]),
    ]
    constants = {"last": [2], "rows": [1], "zero": np.float32(0), "weights": np.float32(weights)}
    graph = helper.make_graph(
        nodes,
        "summing",
        [
            helper.make_tensor_value_info("self_state", TensorProto.FLOAT, ["B", 3]),
            helper.make_tensor_value_info("entities", TensorProto.FLOAT, ["B", entities, 3]),
            helper.make_tensor_value_info(mask, TensorProto.BOOL, ["B", entities]),
        ],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["B", weights.shape[1]])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    keys = {key: value for key, value in (INFO | info).items() if value is not None}
    helper.set_model_props(model, {"marl_policy": json.dumps(keys)})
    return model


def load_policy(model):
    return Policy(model.SerializeToString(), "mine.onnx")


def test_six_metadata_keys_suffice_to_drive_a_team(tmp_path, spread, arranged):
    path = tmp_path / "mine.onnx"
    onnx.save(create_sum_model(), path)
    scenario = spread.with_robots(2)
    Policy.load(path).require_scenario(scenario, "agent")
    env = arranged(scenario, [(-1, 0), (2, 0)], [(0, 1), (5, 0)])  # the last is out of 5 m
    action = create_team_controller(scenario, {"uav": str(path), "rover": str(path)})(env)
    assert action.tolist() == [[[1, 1], [6, 1]]]


def test_other_keys_are_kept_as_provenance():
    assert load_policy(create_sum_model(seed=7)).info.model_dump()["seed"] == 7


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "format: 2 is newer"),
        ({"task": None}, "task: Field required"),
        ({"control_rate_hz": 0}, "control_rate_hz: .*got 0"),
        ({"columns": ["x", "y", "rol"]}, "'rol'. Did you mean 'role'"),
        ({"columns": ["x", "y"]}, "3 columns, but its metadata lists 2"),
        ({"entities": 3}, "axis E of its 'entities' is fixed at 3"),
        ({"acts_for": ["pilot"]}, "'pilot' is not among its roles"),
        ({"mask": "valid"}, "its inputs are .*'valid'"),
        ({"output": "logits"}, "logits.* is named 'action'"),
        ({"weights": np.eye(3)}, r"not finite \[1, 2\]"),
        ({"weights": POSITION * np.nan}, "nan.*not finite"),
    ],
)
def test_invalid_format_is_rejected(changes, message):
    with pytest.raises(InputError, match=f"(?s)policy mine.onnx: .*{message}"):
        load_policy(create_sum_model(**changes))


@pytest.mark.parametrize(
    ("properties", "message"),
    [({}, "no 'marl_policy' metadata"), ({"marl_policy": "{oops"}, "Invalid JSON")],
)
def test_a_file_without_readable_metadata_is_rejected(properties, message):
    model = create_sum_model()
    helper.set_model_props(model, properties)
    with pytest.raises(InputError, match=message):
        load_policy(model)


@given(st.integers(0, create_sum_model().ByteSize() - 1))
def test_truncated_file_is_rejected(length):
    with pytest.raises(InputError, match=r"policy cut\.onnx: "):
        Policy(create_sum_model().SerializeToString()[:length], "cut.onnx")


def test_external_data_is_rejected_even_in_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = create_sum_model()
    model.graph.initializer[-1].CopyFrom(numpy_helper.from_array(np.ones((3, 500), "f"), "wide"))
    model.graph.initializer.append(numpy_helper.from_array(np.ones((500, 2), "f"), "narrow"))
    model.graph.node.insert(0, helper.make_node("MatMul", ["wide", "narrow"], ["weights"]))
    load_policy(model)
    external_data_helper.set_external_data(model.graph.initializer[-1], "m.data")
    onnx.save(model, "m.onnx")
    assert (tmp_path / "m.data").stat().st_size == 4000
    with pytest.raises(InputError, match="weights are in an external data file"):
        Policy.load("m.onnx")


def create_modified_model(change):
    model = create_sum_model()
    change(model)
    return model


def set_custom_domain(model):
    model.graph.node[3].domain = "lab"
    model.opset_import.add(domain="lab", version=1)


def mask_by_multiplication(model):
    model.graph.node[1].CopyFrom(helper.make_node("Mul", ["factor", "entities"], ["real"]))
    model.graph.node.insert(1, helper.make_node("Cast", ["live"], ["factor"], to=TensorProto.FLOAT))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (set_custom_domain, "custom operator lab:Add"),
        (lambda m: setattr(m.graph.node[3], "op_type", "Blend"), "custom operator Blend"),
        (lambda m: setattr(m, "ir_version", 99), "IR version 99 is newer"),
        (lambda m: setattr(m.opset_import[0], "version", 99), "opset 99 is newer"),
        (lambda m: m.graph.node[2].input.__setitem__(0, "entities"), "`mask` is false change"),
        (mask_by_multiplication, "contain nan; mask with `where`"),
    ],
)
def test_error_names_the_cause(change, message):
    with pytest.raises(InputError, match=message):
        load_policy(create_modified_model(change))


def test_metadata_in_another_encoding_is_rejected():
    with pytest.raises(InputError, match="not UTF-8"):
        Policy(
            create_sum_model(author="Rene").SerializeToString().replace(b"Rene", b"Ren\xe9"), "x"
        )


def test_high_latency_is_rejected():
    with pytest.raises(InputError, match=r"its control period is 1e-06 ms"):
        load_policy(create_sum_model(control_rate_hz=1e9)).check_latency()


def append_nodes(text):
    """Return a model whose action is the `action` that `text` computes from the usual `sum`."""
    model = create_sum_model(output="sum")
    graph = onnx.parser.parse_graph(f"g () => (float[B, A] action) {{ {text} }}")
    model.graph.node.extend(graph.node)
    model.graph.output[0].CopyFrom(graph.output[0])
    return model


def create_looping_model(iteration_count):
    """Return a model that loops `iteration_count` times if it has more than 5 entities."""
    return append_nodes(f"""
        row_count = Shape<start = 1>(mask)
        limit = Constant<value = int64[1] {{5}}>()
        is_large = Greater(row_count, limit)
        count = Constant<value = int64 {{{iteration_count}}}>()
        action = Loop(count, is_large, sum) <body = g (int64 i, bool[1] c, float[B, 2] x)
            => (bool[1] d, float[B, 2] y) {{ d = Identity(c)  y = Sin(x) }}>
    """)


def compute_trial_action(policy, entity_count, robot_count=1):
    observation = create_trial_observation(INFO["columns"], 2, robot_count, entity_count)
    return policy.compute_action(observation)


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(inference_timeout, "TIMEOUT", 0.3)
    monkeypatch.setattr(inference_timeout, "POLL_INTERVAL", 0.01)


def test_infinite_loop_times_out_and_leaves_the_policy_usable(short_timeout):
    policy = load_policy(create_looping_model(2**62))
    with pytest.raises(InputError, match=r"15 entities failed: inference timed out after 0\.3 s"):
        policy.check_latency()
    with pytest.raises(RunError, match=r"mine\.onnx failed: inference timed out"):
        compute_trial_action(policy, 6)
    assert compute_trial_action(policy, 0)[0] == pytest.approx([0.4, 0.4])


def test_timeout_applies_in_child_and_parent_after_fork(short_timeout):
    policy = load_policy(create_looping_model(2**62))

    def expect_timeout():
        with pytest.raises(RunError, match="timed out"):
            compute_trial_action(policy, 6)

    child = multiprocessing.get_context("fork").Process(target=expect_timeout, daemon=True)
    child.start()
    expect_timeout()
    child.join(60)
    assert child.exitcode == 0


def test_time_without_cpu_does_not_count_towards_the_timeout(short_timeout):
    """A sleeping call uses wall time but no CPU time, as a suspended or starved process does."""

    def run(outputs, inputs, options):
        time.sleep(1.0)
        return [options.terminate]

    inputs = {"mask": np.ones((1, 1), dtype=bool)}
    assert inference_timeout.run_with_timeout(SimpleNamespace(run=run), [], inputs) == [False]


@pytest.mark.parametrize("axis", [0, 1])
def test_action_of_wrong_shape_is_rejected_at_any_row_count(axis):
    policy = load_policy(
        append_nodes(f"""
            row_count = Shape<start = 1>(mask)
            limit = Constant<value = int64[1] {{5}}>()
            zeros = Constant<value = int64[1] {{0}}>()
            one = Constant<value = int64[1] {{1}}>()
            many = Constant<value = int64[1] {{99}}>()
            axes = Constant<value = int64[1] {{{axis}}}>()
            is_large = Greater(row_count, limit)
            end = Where(is_large, one, many)
            action = Slice(sum, zeros, end, axes)
        """)
    )
    assert compute_trial_action(policy, 5, robot_count=3).shape == (3, 2)
    with pytest.raises(RunError, match=r"action of shape .* for 6 entities, not \[3, 2\]"):
        compute_trial_action(policy, 6, robot_count=3)


@pytest.mark.parametrize(
    "noise",
    [
        "noise = RandomNormalLike<scale = 0.1, seed = 1.0>(sum)",
        "noise = RandomUniform<shape = [2]>()",
        "sample = RandomUniformLike(sum)  noise = Round(sample)",
    ],
)
def test_sampled_action_is_rejected_with_its_cause(noise):
    with pytest.raises(InputError, match="it samples its action"):
        load_policy(append_nodes(f"{noise}  action = Add(sum, noise)"))


def test_missing_file_directory_and_oversized_file_are_rejected(tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(MAX_POLICY_BYTES + 1)
    for name, message in [("gone", "No such file"), (".", "directory"), ("huge", "limit of 64 MB")]:
        with pytest.raises(InputError, match=message):
            Policy.load(tmp_path / name)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task": "tag"}, "task 'tag', not 'spread'"),
        ({"control_rate_hz": 20}, "20 Hz, not 10 Hz"),
        ({"acts_for": ["landmark"]}, "acts for landmark, not 'agent'"),
        ({"roles": ["agent"]}, "lack the task's 'landmark'"),
    ],
)
def test_incompatible_policy_is_rejected(spread, changes, message):
    with pytest.raises(InputError, match=message):
        load_policy(create_sum_model(**changes)).require_scenario(spread, "agent")


def test_task_id_distinguishes_tasks_with_the_same_file_name(tmp_path, spread):
    code = "from marl_core.tasks import Spread\nclass Mine(Spread):\n    walled = True\n"

    def create_scenario(directory, text):
        path = tmp_path / directory / "spread.py"
        path.parent.mkdir()
        path.write_text(text)
        return spread.changed(task=str(path))

    task_id = create_scenario("original", code).task_id
    assert task_id == "9f7376d170ce"  # stored in policy files, so the same in every Python version
    policy = load_policy(create_sum_model(task_id=task_id))
    reformatted = '"""Docstring."""\n\n' + code.replace("True", "(True)  # comment")
    policy.require_scenario(create_scenario("moved", reformatted), "agent")
    edited = code.replace("True", "False")
    for other in (create_scenario("other", edited), spread):
        with pytest.raises(InputError, match=f"another task named 'spread'.*task_id = '{task_id}'"):
            policy.require_scenario(other, "agent")
        load_policy(create_sum_model()).require_scenario(other, "agent")  # a file with no task_id
    policy.require_scenario(
        create_scenario("pinned", f"{edited}    task_id = '{task_id}'"), "agent"
    )


def compute_actions(model, roles=("agent", "landmark"), **columns):
    """Return the first row's action in each world, given columns as [world, row]."""
    table = np.zeros((*np.shape(columns["x"]), len(COLUMNS)))
    for name, values in columns.items():
        table[..., COLUMN[name]] = values
    return create_pipeline(table, roles).compute_action(load_policy(model))[:, 0].tolist()


def test_roles_are_translated_to_the_files_order_and_unknown_ones_masked():
    model = create_sum_model(np.eye(3)[:, ::2], roles=["landmark", "obstacle", "agent"])
    roles = ["agent", "landmark", "victim"]
    assert compute_actions(model, roles, x=[[1, 10, 100]], role=[0, 1, 2]) == [[11, 2]]


def test_nan_in_an_unmasked_row_never_reaches_the_graph():
    assert compute_actions(create_sum_model(), x=[[1, 10, 100]], y=[0, np.nan, 0]) == [[101, 0]]


def test_an_action_that_is_not_finite_stops_the_run():
    with pytest.raises(RunError, match="not finite"):
        compute_actions(create_sum_model(POSITION * 1e30), x=[[1e30]])


def test_a_batch_larger_than_one_call_keeps_its_order():
    x = np.arange(2 * ROBOTS_PER_CALL + 3)
    assert compute_actions(create_sum_model(), x=x[:, None]) == [[value, 0] for value in x]
