"""`marl bench` works. How fast anything is, is no test's business."""

import json
import math

import pytest

from marl_bringup.bench.figures import Figure


def test_a_quick_run_measures_every_row_that_has_a_quick_form(marl, tmp_path):
    results = {}
    for rows in (
        ["pettingzoo", "pybullet", "scale"],
        ["lockstep", "commands"],
        ["processes", "latency"],
    ):
        run = marl("bench", *rows, "--quick", "--json", "bench.json")
        assert run.wait() == 0 and not run.family()
        results |= json.loads((tmp_path / "bench.json").read_text())
    assert len(results) == 7
    for figures in results.values():
        assert figures and all(0 < figure["ours"] < math.inf for figure in figures)
    lockstep = results["lockstep"][0]
    assert lockstep["ratio"] == pytest.approx(lockstep["ours"] / lockstep["theirs"])
    assert not lockstep["quoted"] and results["pybullet"][0]["quoted"]


@pytest.mark.parametrize(
    ("figure", "text"),
    [
        (
            Figure("s", 10, 20, True, "it", 51, True),
            "s: 10 | it, quoted: 51 | ratio 5.1 | target 20 met",
        ),
        (Figure("rate", 1500, 2000, peer="it", theirs=1000), "ratio 1.5 | target 2,000 MISSED"),
        (Figure("return", -5, peer="it", theirs=-7), "return: -5 | it: -7"),
        (
            Figure("coverage", None, 0.9, peer="it", theirs=1),
            "undefined | it: 1 | target 0.9 MISSED",
        ),
    ],
)
def test_a_figure_says_how_it_compares(figure, text):
    assert str(figure).endswith(text)


@pytest.mark.parametrize(
    ("words", "message"), [(["pybulet"], "mean 'pybullet'"), (["fast", "--quick"], "no quick form")]
)
def test_a_bad_row_is_refused(marl, words, message):
    run = marl("bench", *words)
    assert run.wait() == 2 and message in run.output
