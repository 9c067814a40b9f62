"""Metrics that are NaN in some or all episodes, or absent, in training and in reports."""

import json
import math

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from marl_core.control.policy_file import Policy
from marl_core.env.episode_metrics import MetricsAccumulator
from trainer.curve import draw_curve
from trainer.experiments import verdicts
from trainer.experiments.jobs import Pool, run_jobs
from trainer.experiments.report import estimate, shown
from trainer.experiments.rescue.results import distances
from trainer.run import Run


@pytest.fixture
def replace_scores(monkeypatch):
    """Makes every batch's scores include `name=values`, repeated over its episodes."""

    def replace(**metrics):
        compute_scores = MetricsAccumulator.compute_scores

        def compute_replaced_scores(accumulator, returns, *arguments):
            extra = {name: np.resize(values, len(returns)) for name, values in metrics.items()}
            return compute_scores(accumulator, returns, *arguments) | extra

        monkeypatch.setattr(MetricsAccumulator, "compute_scores", compute_replaced_scores)

    return replace


def read_log(directory):
    log = EventAccumulator(str(directory / "tensorboard")).Reload()
    return {tag: [event.value for event in log.Scalars(tag)] for tag in log.Tags()["scalars"]}


def test_history_log_and_metadata_average_defined_episodes(shipped, replace_scores, tmp_path):
    replace_scores(partial=[math.nan, 3.0], undefined=[math.nan])
    scenario = shipped("rescue_paper", steps=1, worlds=4).changed(episode_seconds=1.0)
    run = Run.start(scenario, 0)
    run.learn("run", tmp_path, quiet=True)
    (entry,), log = run.record.history, read_log(tmp_path)
    assert entry["partial"] == 3 and "undefined" not in entry
    assert log["score/partial"] == [3] and "score/undefined" not in log
    scores = Policy.load(run.export("run", tmp_path)[0]).info.scores
    assert (scores["partial"], scores["undefined"]) == (3, None)


def test_undefined_contested_metric_is_null_in_crossplay(shipped, replace_scores, tmp_path):
    replace_scores(catches=[math.nan])
    self_play = {"milestones": 1, "crossplay_episodes": 2}
    scenario = shipped("tag", steps=1, worlds=2, episode_seconds=None, self_play=self_play)
    Run.start(scenario.changed(episode_seconds=0.3), 0).learn("run", tmp_path, quiet=True)
    table = json.loads((tmp_path / "crossplay.json").read_text())
    assert {value for row in table.values() for value in row.values()} == {None}
    assert not [tag for tag in read_log(tmp_path) if "catches" in tag]


def test_curve_has_panel_for_metric_absent_from_first_batch():
    first, second = {"steps": 1, "return": 0.0}, {"steps": 2, "return": 1.0}
    assert draw_curve([first, second | {"late": 2.0}], "") != draw_curve([first, second], "")


def test_job_result_has_null_for_non_finite_numbers(tmp_path):
    result = {"values": [math.nan, math.inf, -math.inf, 0.1], "text": "NaN"}
    expected = {"values": [None, None, None, 0.1], "text": "NaN"}
    assert run_jobs({"job": lambda _: result}, tmp_path, Pool(1)) == {"job": expected}


def test_report_estimate_excludes_undefined_values():
    assert shown(estimate([1.0, None, 3.0, math.nan]), 1) == "2.0 ± 12.7"
    assert shown(estimate([None, math.nan])) == "undefined"
    assert verdicts.positive([math.nan] * 3) == "not shown"


def test_distance_per_rescue_is_undefined_before_first_rescue():
    measures = {"early": {"distance": [0.5, 1.5], "rescues": [[[0]], [[4]]]}}
    actual = distances({("uniform", True): [measures]}, "uniform", "early", (1, 2))
    np.testing.assert_array_equal(actual, [[math.nan, 0.5]])
