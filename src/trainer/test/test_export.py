"""The exported file, alone in an empty folder, against torch."""

import re
import shutil

import numpy as np
import onnx
import pytest
import torch

from marl_core.control.policy_file import Policy
from marl_core.errors import RunError
from marl_core.perception.observation import COLUMN, Observation
from pipeline_harness import create_pipeline, run_graph
from trainer.checkpoint import load_checkpoint
from trainer.examples import example_rows
from trainer.export import check_export
from trainer.poca.summarised import SummarisedPoca

ROBOTS = 9
any_count = pytest.mark.parametrize("count", [0, 1, 2, 7, 64])


@pytest.fixture(scope="module")
def policy(finished, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    shutil.copy(finished / "tiny.onnx", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return Policy.load("tiny.onnx")


@pytest.fixture(scope="module")
def actor(finished, tiny):
    learner = SummarisedPoca(tiny, seed=0)
    learner.load_state_dict(load_checkpoint(finished)["learner"])
    return learner.actor


def random_rows(policy, count, robots=ROBOTS):
    """Robots of every body among `count` rows, half of them landmarks and a fifth masked."""
    random, shape = np.random.default_rng(count), (robots, count + 1)
    landmark = (random.random(shape) < 0.5) & (np.arange(count + 1) > 0)
    body = random.integers(1, 4, shape) * ~landmark
    columns = {name: random.uniform(-2, 2, shape) for name in ("x", "y", "yaw")}
    columns |= {name: random.uniform(-0.5, 0.5, shape) * ~landmark for name in ("vx", "vy")}
    columns |= {"z": body == 3, "radius": 0.15, "max_speed": ~landmark}
    columns |= {"body": body, "role": landmark}
    table = np.zeros((*shape, len(policy.info.columns)), np.float32)
    for number, name in enumerate(policy.info.columns):
        table[..., number] = columns.get(name, 0)
    return Observation(table[:, 0], table[:, 1:], random.random((robots, count)) < 0.8)


def assert_close(actual, expected):
    assert np.isfinite(actual).all()
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@any_count
@pytest.mark.parametrize("robots", [1, ROBOTS])
def test_the_file_acts_and_attends_as_torch_does(policy, actor, count, robots):
    rows = random_rows(policy, count, robots)
    with torch.no_grad():
        action, attention = actor(*map(torch.from_numpy, rows))
    assert_close(run_graph(policy, rows), action)
    assert_close(run_graph(policy, rows, "attention"), attention)
    assert np.abs(run_graph(policy, rows)).max() <= 1


@pytest.mark.parametrize("count", [2, 7, 64])
def test_output_is_invariant_to_row_order(policy, count):
    rows, order = random_rows(policy, count), np.roll(np.arange(count), count // 2)
    shuffled = Observation(rows.self_state, rows.entities[:, order], rows.mask[:, order])
    attention = run_graph(policy, rows, "attention")
    assert np.abs(attention - attention[:, order]).max() > 0.1
    assert_close(run_graph(policy, shuffled), run_graph(policy, rows))
    assert_close(run_graph(policy, shuffled, "attention"), attention[:, order])


@any_count
def test_a_robot_acts_the_same_alone_and_in_a_batch(policy, count):
    rows = random_rows(policy, count)
    alone = [run_graph(policy, rows.select([robot]))[0] for robot in range(ROBOTS)]
    assert_close(alone, run_graph(policy, rows))


@any_count
def test_all_rows_masked_is_the_same_as_no_rows(policy, count):
    own, entities, mask = random_rows(policy, count)
    none = Observation(own, entities[:, :0], mask[:, :0])
    assert_close(
        run_graph(policy, Observation(own, entities, np.zeros_like(mask))), run_graph(policy, none)
    )


@any_count
@pytest.mark.parametrize("junk", [np.nan, np.inf])
def test_a_masked_row_has_no_effect_whatever_it_holds(policy, count, junk):
    own, entities, mask = rows = random_rows(policy, count)
    spoilt = Observation(own, np.where(mask[..., None], entities, np.float32(junk)), mask)
    np.testing.assert_array_equal(run_graph(policy, spoilt), run_graph(policy, rows))
    assert not run_graph(policy, spoilt, "attention")[~mask].any()


@pytest.mark.parametrize("column", ["x", "vy"])
def test_the_caller_masks_a_live_row_that_holds_nan(policy, tiny, column):
    table = np.zeros((1, 3, len(COLUMN)))
    table[0, :, :2], table[0, 2, COLUMN["role"]] = [(0.5, 0), (0.9, 0.1), (1.5, 0)], 1
    for name, value in {"radius": 0.15, "max_speed": 1, "body": 1}.items():
        table[0, :2, COLUMN[name]] = value

    def compute_action(rows):
        pipeline = create_pipeline(table[:, rows], tiny.roles, len(rows) - 1)
        return pipeline.compute_action(policy, unbatched=True)

    with_neighbour = compute_action([0, 1, 2])
    table[:, 1, COLUMN[column]] = np.nan
    np.testing.assert_array_equal(compute_action([0, 1, 2]), compute_action([0, 2]))
    assert (compute_action([0, 2]) != with_neighbour).any()


def test_the_file_is_standard_whole_and_free_of_source_paths(finished):
    content = (finished / "tiny.onnx").read_bytes()
    model = onnx.load_from_string(content)
    onnx.checker.check_model(model)
    assert [opset.version for opset in model.opset_import] == [20]
    assert {node.domain for node in model.graph.node} == {""}
    assert not any(tensor.external_data for tensor in model.graph.initializer)
    assert not re.search(rb"\w\.py\b|site-packages|/trainer/", content)


def test_the_file_says_where_it_came_from(policy, tiny, finished):
    policy.require_scenario(tiny, "agent")
    info = policy.info.model_dump()
    assert (info["scenario"], info["algorithm"], info["seed"]) == ("tiny", "poca", 3)
    assert info["task_id"] == tiny.task_id
    assert info["steps"] == load_checkpoint(finished)["record"]["steps"]
    assert 0 < info["scores"]["coverage"] <= 1


def test_the_export_check_notices_other_weights(policy, actor, tiny):
    check_export(policy, actor, example_rows(tiny, actor.columns))
    with pytest.raises(RunError, match="differs from torch"):
        check_export(policy, SummarisedPoca(tiny, seed=1).actor, example_rows(tiny, actor.columns))
