"""Loading a user's own task, and what its mistakes are met with."""

import json
import sys

import numpy as np
import pytest

from marl_core.draws import Draws
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.batched_env import BatchedEnv
from marl_core.env.controllers import create_random_controller, create_scripted_controller
from marl_core.errors import InputError
from marl_core.scenario_file import load_scenario

TASK = """\
import numpy as np
from marl_core.tasks import Outcome, Placed, Task

class East(Task):
    object_roles = ("flag",)

    def reset(self, robots, arena, draws):
        return self.objects(len(arena), flag=Placed(np.ones((len(arena), 1, 2)), 0.1))

    def score(self, state, touches):
        x = state.robots.position[..., 0]
        return Outcome(team=x[:, :1], own=0 * x, final={"east": x[:, 0]})
"""


@pytest.fixture
def load(tmp_path):
    def write(text=TASK, task="east.py", **keys):
        (tmp_path / "east.py").write_text(text)
        team = {"name": "r", "body": "puck", "role": "agent", "count": 2}
        data = {"format": 1, "task": task, "episode_seconds": 1, "teams": [team]} | keys
        (tmp_path / "east.yaml").write_text(json.dumps(data))
        return load_scenario(tmp_path / "east.yaml")

    return write


def play(scenario):
    episodes = BatchedEnv(scenario, FastPhysics(scenario), Draws(0, np.arange(3)))
    return episodes, episodes.run(create_random_controller(np.ones(2, dtype=bool)))


def test_a_file_is_found_beside_its_scenario_from_any_folder(load, monkeypatch):
    scenario = load()
    monkeypatch.chdir("/")
    episodes, scores = play(scenario.with_robots(2))
    assert (scenario.task_name, scenario.roles) == ("east", ("agent", "flag"))
    np.testing.assert_array_equal(scores["east"], episodes.state.robots.position[:, 0, 0])


def test_a_file_hides_no_module_of_its_name(load, tmp_path):
    (tmp_path / "json.py").write_text(TASK)
    assert load(task="json.py").task_name == "json"
    assert sys.modules["json"] is json


def test_a_file_may_build_on_a_shipped_task_or_a_base_of_its_own(load):
    text = "from marl_core.tasks import Spread\nclass Base(Spread): ...\nclass Mine(Base): ..."
    assert load(text).task_type.__name__ == "Mine"


def test_an_installed_package_registers_tasks_and_networks(load, tmp_path, monkeypatch):
    (tmp_path / "compass.py").write_text(TASK)
    (info := tmp_path / "compass-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: compass\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[marl_fleet.tasks]\neastward = compass:East\nlost = compass:West\n"
        "[marl_fleet.networks]\nneedle = never_imported:Needle\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    scenario = load(task="eastward", training={"arch": "needle"})
    assert scenario.task_name == "eastward" and "east" in play(scenario)[1]
    with pytest.raises(InputError, match=r"'eastwrd'.*eastward"):
        load(task="eastwrd")
    with pytest.raises(InputError, match=r"'nedle'.*needle"):
        load(training={"arch": "nedle"})
    with pytest.raises(InputError, match=r"task lost: AttributeError.*West"):
        load(task="lost")


def test_a_missing_task_is_named_and_a_missing_network_waits_for_training(load, tmp_path):
    with pytest.raises(InputError, match=r"west\.py does not exist"):
        load(task="west.py")
    assert load(training={"arch": "net.py"}).training.arch == str(tmp_path / "net.py")


MISTAKES = {
    "syntax": ("class East(Task):", "class East(Task)", r"SyntaxError.*line 4"),
    "import": ("import numpy", "import numpi", "line 1: ModuleNotFoundError"),
    "no task": ("East(Task)", "East", "one subclass of .*Task, not 0"),
    "two tasks": ("class East", "class West(Task): ...\nclass East", "one subclass .* not 2"),
    "no score": ("def score", "def judge", "East lacks score"),
    "a string for a tuple": ('("flag",)', '("flag")', "must be tuples"),
    "a role twice": ('("flag",)', '("agent",)', "named twice"),
    "a contest of one": ('("flag",)', '("flag",); contested = "east"', "two or more"),
    "plain settings": ('("flag",)', '("flag",); Settings = dict', "subclass of .*Section"),
    "an object's role": ("flag=", "flg=", "'flg'.*flag"),
    "an object's shape": ("(len(arena), 1, 2)", "(len(arena), 2)", r"not \(3, objects, 2\)"),
    "a reward's shape": ("team=x[:, :1]", "team=x[:, 0]", r"'team' .* \(3,\), not \(3, 1\)"),
    "a reward of NaN": ("own=0 * x", "own=np.nan * x", "'own' is not finite"),
    "a metric's name": ('"east"', '"return"', "'return' is the simulator's own"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named(load, mistake):
    right, wrong, message = MISTAKES[mistake]
    with pytest.raises(InputError, match=message):
        play(load(TASK.replace(right, wrong)))


def test_unknown_settings_and_a_missing_script_are_refused(load):
    with pytest.raises(InputError, match="key 'gain'"):
        load(settings={"gain": 1})
    with pytest.raises(InputError, match="east has no `scripted` method"):
        create_scripted_controller(load())


def create_task_with_error(outcome, attributes=""):
    """Return a task that returns `outcome` at its fifth tick only."""
    return f"""{TASK}
class Late(East):
    tick = 0
    {attributes}

    def score(self, state, touches):
        self.tick += 1
        x = state.robots.position[..., 0]
        team, nan = x[:, :1], np.nan * x[:, 0]
        return Outcome({outcome}) if self.tick == 5 else super().score(state, touches)
"""


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ("team * np.nan, x", r"'team' is not finite \(got nan\)"),
        ("team, x + np.inf", r"'own' is not finite \(got inf\)"),
        ("team, team", r"'own' has the shape \(3, 1\)"),
        ("team, x, {'ratio': nan}", "'ratio' is not finite"),
        ("team, x, final={'east': nan}", "'east' is not finite"),
        ("team, x, final={'ratio': x[:, 0] + np.inf}", "'ratio' is not finite"),
    ],
)
def test_invalid_outcome_in_mid_episode_is_rejected(load, outcome, message):
    with pytest.raises(InputError, match=f"task east: {message}"):
        play(load(create_task_with_error(outcome, "nullable_metrics = ('ratio',)")))


def test_nullable_metric_may_be_nan(load):
    text = create_task_with_error("team, x, final={'east': nan}", "nullable_metrics = ('east',)")
    _, scores = play(load(text, episode_seconds=0.5))
    assert np.isnan(scores["east"]).all()


@pytest.mark.parametrize(
    ("action", "message"),
    [("np.ones((3, 2, 1))", "has the shape"), ("np.full((3, 2, 2), np.nan)", "is not finite")],
)
def test_invalid_scripted_action_is_rejected(load, action, message):
    scenario = load(f"{TASK}\n    def scripted(self, state):\n        return {action}\n")
    env = BatchedEnv(scenario, FastPhysics(scenario), Draws(0, np.arange(3)))
    with pytest.raises(InputError, match=f"'scripted' {message}"):
        env.run(create_scripted_controller(scenario))
