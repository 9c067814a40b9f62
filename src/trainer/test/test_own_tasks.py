"""Training users' own tasks, with the general actor."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from marl_core import plugins
from marl_core.control.policy_file import Policy
from marl_core.dynamics.fast import FastPhysics
from marl_core.env.controllers import combine_sides
from marl_core.errors import InputError
from marl_core.scenario_file import load_scenario
from trainer.checkpoint import load_checkpoint
from trainer.crossplay import fixed_episodes
from trainer.examples import example_rows, with_rows
from trainer.experiments.sweep.grid import make_grid
from trainer.experiments.sweep.run import sweep
from trainer.experiments.sweep.scoring import Scoring
from trainer.method import FROM_SCRATCH, Method
from trainer.networks.general import GeneralActor
from trainer.opponents import Opponent, actor_controller
from trainer.run import Run, train

EXAMPLE = Path(__file__).parents[3] / "examples/formation"
HEAD = "import numpy as np\nfrom marl_core.tasks import Outcome, Placed, Task\n"
# No objects, and a reward that depends on the shared frame.
EAST = """
class East(Task):
    def reset(self, robots, arena, draws):
        return self.objects(len(arena))

    def score(self, state, touches):
        return Outcome(np.zeros((len(touches), 1)), state.robots.velocity[..., 0] - 0.1 * touches)
"""
# Each robot has the goal of its own index, which circles.
PAIRS = """
class Pairs(Task):
    object_roles = ("goal",)

    def reset(self, robots, arena, draws):
        places = draws.uniform("goals", robots.present.shape[1] * 2, -1, 1)
        return self.objects(len(arena), goal=Placed(places.reshape(len(arena), -1, 2), 0.1))

    def score(self, state, touches):
        state.objects.position[...] = state.objects.position @ [[1, 0.01], [-0.01, 1]]
        away = np.linalg.norm(state.robots.position - state.objects.position, axis=2)
        return Outcome(np.zeros((len(away), 1)), -away * state.robots.present)
"""
# Three sides, each of which wants to be nearer the middle than the others.
HILL = """
class Hill(Task):
    robot_roles = ("red", "green", "blue")
    contested = "red_lead"

    def reset(self, robots, arena, draws):
        return self.objects(len(arena))

    def score(self, state, touches):
        away = np.linalg.norm(state.robots.position, axis=2)
        lead = away.mean(axis=1, keepdims=True) - away
        return Outcome(lead, 0 * away, averaged={"red_lead": lead[:, 0]})
"""
SIDES = dict.fromkeys(("red", "green", "blue"), 1)


@pytest.fixture
def own(tmp_path):
    """Writes a task and its scenario in `project`, and loads them as `marl train` does."""

    def load(text, roles=None, **training):
        (folder := tmp_path / "project").mkdir(exist_ok=True)
        (folder / "mine.py").write_text(HEAD + text)
        teams = [
            {"name": role, "body": "puck", "role": role, "count": count, "speed": 1}
            for role, count in (roles or {"agent": 2}).items()
        ]
        data = {"format": 1, "task": "mine.py", "episode_seconds": 2.5, "teams": teams}
        training = {"worlds": 8, "steps": 1200, "buffer_steps": 200} | training
        (folder / "mine.yaml").write_text(json.dumps(data | {"training": training}))
        return Method().applied_to(load_scenario(folder / "mine.yaml"))

    return load


def learn(run, folder):
    while run.record.progress < 1:
        run.learn_batch(folder)
    return run


def played(run):
    players = {side: actor_controller(actor, side) for side, actor in run.learner.actors.items()}
    return fixed_episodes(run.scenario, 64).run(combine_sides(players))["return"].mean()


@pytest.mark.parametrize("algo", ["poca", "iaac"])
@pytest.mark.parametrize(("task", "good"), [(EAST, 17), (PAIRS, -21)], ids=["east", "pairs"])
def test_it_learns_from_nothing(own, tmp_path, task, good, algo):
    iaac = {"minibatch": 128, "steps_per_update": 200}
    keys = {"steps": 90_000, "worlds": 64, "buffer_steps": 3200, "discount": 0.9}
    run = Run.start(own(task, algo=algo, iaac=iaac, **keys), seed=0)
    assert played(run) < good - 5
    assert played(learn(run, tmp_path)) > good


@pytest.mark.parametrize("robots", [1, 3])
@pytest.mark.parametrize(
    "method",
    [("poca", arch) for arch in ("attention", "cnn", "mlp", str(EXAMPLE / "force_field.py"))]
    + [("iaac", arch) for arch in ("attention", "separate", str(EXAMPLE / "force_field.py"))],
    ids=lambda method: f"{method[0]}-{Path(method[1]).stem}",
)
def test_every_method_trains_with_no_objects_and_with_faults(own, tmp_path, method, robots):
    iaac = {"minibatch": 32, "steps_per_update": 10}
    keys = {"fault_probability": 0.6, "leave_probability": 0.3, "steps": 800, "iaac": iaac}
    run = Run.start(Method(*method).applied_to(own(EAST, {"agent": robots}, **keys)), seed=0)
    losses = learn(run, tmp_path).record.losses[-1]
    assert losses["value"] > 0 and np.isfinite(list(losses.values())).all()


def test_three_sides_with_no_script_all_learn_by_self_play(own, tmp_path):
    play = {"turn_steps": 1600, "milestones": 1, "crossplay_episodes": 16}
    scenario = own(HILL, SIDES, steps=72_000, worlds=64, buffer_steps=800, self_play=play)
    run = Run.start(scenario, seed=0)
    run.learn("hill", tmp_path, quiet=True)
    scores = run.record.losses[-1]
    lead = {side: scores[f"crossplay/red_lead_of_{side}_against_random"] for side in SIDES}
    assert lead["red"] > 0.2 and lead["green"] < -0.2
    assert (tmp_path / "crossplay.png").exists()

    (red,) = (path for path in run.export("hill", tmp_path) if path.name == "hill_red.onnx")
    rest = Run.start(scenario, 0, Opponent.parse(str(red), scenario))
    rest.record.step_budget = 3200
    assert learn(rest, tmp_path).learner.actors.keys() == {"green", "blue"}
    assert list(rest.crossplay.table) == ["random", "opponent"]


@pytest.mark.parametrize(
    ("task", "training", "message"),
    [
        (HILL, {"imitation_steps": 5}, "imitation_steps: task mine has no `scripted`"),
        (HILL, {"self_play": {"scripted_probability": 0.5}}, "scripted_probability: task mine"),
        (HILL.replace('= "red_lead"', '= "red_led"'), {}, "'red_led'.*red_lead"),
        (HILL.replace("Outcome(lead,", "Outcome(lead[:, :1],"), {}, "'team' has the shape"),
    ],
    ids=["imitation", "scripted opponent", "contested", "reward"],
)
def test_what_a_task_lacks_is_said_before_a_folder_is_made(own, tmp_path, task, training, message):
    with pytest.raises(InputError, match=message):
        train(own(task, SIDES, **training), "mine", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_defaults_suit_the_actor_and_yield_to_the_scenario(own, shipped):
    training = own(EAST, learning_rate=0.003).training
    assert (training.learning_rate, training.trace_decay) == (0.003, FROM_SCRATCH["trace_decay"])
    assert Method().applied_to(shipped("spread")) == shipped("spread")


def test_a_moved_project_resumes_to_the_same_result_and_starts_others(own, train_until, tmp_path):
    project, moved = tmp_path / "project", tmp_path / "moved"
    scenario = own(PAIRS)
    shutil.copy(EXAMPLE / "force_field.py", project)
    method = Method(arch=str(project / "force_field.py"))
    unbroken = learn(Run.start(method.applied_to(scenario), seed=0), tmp_path).learner.actor
    train_until(1, load_scenario(project / "mine.yaml"), project / "run", method=method)
    project.rename(moved)
    plugins._load.cache_clear()  # as in a new process

    scenario, method = load_scenario(moved / "mine.yaml"), Method(arch=f"{moved}/force_field.py")
    with pytest.raises(InputError, match=r"network file 'force_field\.py'.*--arch"):
        train(scenario, "mine", moved / "run", resume=True)
    (path,) = train(scenario, "mine", moved / "run", method=method, resume=True)
    weights = load_checkpoint(moved / "run")["learner"]["actor of all"]
    torch.testing.assert_close(weights, unbroken.state_dict(), rtol=0, atol=0)
    assert Policy.load(path).info.arch == "force_field.py"
    assert Policy.load(path).info.task_id is not None
    assert str(tmp_path).encode() not in path.read_bytes()

    larger = method.applied_to(scenario.with_robots(5))
    started = Run.start(larger, seed=1, init=moved / "run").learner.actor
    torch.testing.assert_close(started.state_dict(), weights, rtol=0, atol=0)

    (other := tmp_path / "force_field.py").write_text(
        (moved / "force_field.py").read_text().replace("32", "16")
    )
    with pytest.raises(InputError, match="does not fit its task and network as they are now"):
        train(scenario, "mine", moved / "run", method=Method(arch=str(other)), resume=True)


def test_a_sweep_carries_its_files_and_notices_an_edit_but_not_a_move(own, tmp_path):
    own(EAST)
    project, moved = tmp_path / "project", tmp_path / "moved"
    grid = make_grid(project / "mine.yaml", seeds=1)
    (point,) = grid.points
    project.rename(moved)
    assert b"marl_plugin" not in pickle.dumps(point.packed)  # another machine has no such module
    report = sweep(grid, Scoring("fast", FastPhysics, 4), tmp_path / "sweep")
    assert "failed" not in report.read_text()
    assert load_scenario(tmp_path / "sweep" / point.job(0) / "mine.yaml").task_name == "mine"
    assert make_grid(moved / "mine.yaml", seeds=1).points[0].digest == point.digest
    (moved / "mine.py").write_text(HEAD + EAST.replace("0.1", "0.2"))
    assert make_grid(moved / "mine.yaml", seeds=1).points[0].digest != point.digest


def test_the_general_actor_sees_a_lone_goal_past_a_crowd_and_its_own_goal_past_others(own):
    actor = GeneralActor(own(PAIRS))
    own_row, entities, mask = with_rows(example_rows(own(PAIRS), actor.columns), 40, actor.columns)
    x, role, index = (actor.columns.index(name) for name in ("x", "role", "index"))
    entities[..., index], mask[:] = 9, True
    entities[:, 0, [x, role, index]] = np.c_[np.full((len(mask), 2), [30, 1]), own_row[:, index]]
    attention = actor(*map(torch.from_numpy, (own_row, entities, mask)))[1]
    assert (attention[:, 0] > 0).all()
    assert ((attention > 0).sum(dim=1) == 3).all()  # one teammate and two goals, as in training


def test_the_tutorials_task_and_network_learn_together(own, tmp_path):
    page = (EXAMPLE.parents[1] / "docs/own-task.md").read_text()
    task, network = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "pull.py").write_text(network)
    keys = {"steps": 40_000, "worlds": 64, "buffer_steps": 1600, "discount": 0.9}
    run = Run.start(own(task, {"agent": 1}, arch=str(tmp_path / "pull.py"), **keys), seed=0)
    before = played(run)
    assert played(learn(run, tmp_path)) > 0.6 * before  # returns are negative
