"""What the page displays for a sequence of fleet messages, without ROS or a browser."""

import re

import pytest

from marl_bringup.view import readouts
from marl_bringup.view.fleet_state import RESUME_SETTLING_TIME, FleetState, Phase
from marl_bringup.view.pause import READY_TIMEOUT, RECONNECT_TIMEOUT, PauseRequest
from marl_bringup.view.score_labels import get_score_label
from marl_core.fleet.control import Status
from marl_core.fleet.protocol import FaultStatus, Member
from marl_core.fleet.visualization_messages import Attention, AttentionEntry, RobotState, Scene

NAMES = "rover0", "rover1"
POSE = [0, 0, 0, 0, 0, 0, 1]
TIMEOUT = 5.0
HALTED = {"state": "its own odometry has stopped", "problems": ["/rover1/odom is silent"]}
ATTENTION = Attention(rows=[AttentionEntry(name="landmark 3", position=(0, 0, 0), weight=1)])


class Clock:
    now = 100.0

    def __call__(self):
        return self.now


def create_scene(seconds=5.0, paused=False, faults=(), scores=None):
    """`faults` are rover0's."""
    common = {"role": "agent", "body": "rover", "radius": 0.1, "pose": POSE}
    robots = [
        RobotState(name="rover0", faults=faults, claim=POSE if faults else None, **common),
        RobotState(name="rover1", **common),
    ]
    fields = {"task": "rescue", "episode": 0, "arena": 2, "objects": [], "scores": scores or {}}
    return Scene(seconds=seconds, paused=paused, robots=robots, **fields)


def create_status(name="rover0", **overrides):
    fields = {"node": "n", "role": "agent", "state": "driving", "armed": True, "simulated": True}
    fields |= {"stops": (), "policy": "abcdef0123", "policy_name": "a.onnx", "generation": 0}
    fields |= {"peers": [], "neighbors": 0, "own_age": 0, "neighbor_age": 0, "latency_ms": 0}
    return Status(name=name, **fields | {"problems": [], "answers": {}} | overrides)


def create_member(name, left=False):
    return Member(name=name, role="agent", index=0, body="rover", radius=1, speed=1, left=left)


def set_faults(state, *faults):
    state.receive_faults(FaultStatus(faults={"rover0": [f"rover0:{f}" for f in faults]}, kinds=[]))


def strip_tags(html):
    return " ".join(re.sub("<[^>]*>", " ", html).split())


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def state(clock):
    """A running simulation of two healthy robots."""
    state = FleetState(True, TIMEOUT, clock)
    for name in NAMES:
        state.receive_member(create_member(name))
        state.receive_status(create_status(name))
    state.receive_scene(create_scene(), True)
    return state


def test_the_fleet_ends_when_its_last_node_exits(state):
    state.receive_member(create_member("rover0", left=True))
    assert state.phase is Phase.RUNNING
    assert strip_tags(readouts.render_fleet(state)) == (
        "rover0 node exited rover1 abcdef a.onnx driving"
    )
    state.receive_member(create_member("rover1", left=True))
    assert "The fleet has ended" in readouts.render_heading(state, 0)
    assert not strip_tags(readouts.render_fleet(state) + readouts.render_details(state))
    state.receive_member(create_member("rover1"))
    assert state.phase is Phase.RUNNING


def test_silence_is_not_reported_as_an_end_but_a_simulator_exit_is(state, clock):
    clock.now += TIMEOUT + 1
    assert "no data from the simulator for 6 s" in readouts.render_heading(state, 0)
    assert strip_tags(readouts.render_fleet(state)) == "rover0 no answer rover1 no answer"
    state.receive_simulator_exit()
    assert state.phase is Phase.ENDED
    state.receive_scene(create_scene(0.0), True)
    assert state.phase is Phase.RUNNING


def test_a_real_robot_without_odometry_is_listed(clock):
    state = FleetState(False, TIMEOUT, clock)
    state.receive_scene(create_scene().model_copy(update={"robots": []}), False)
    assert state.phase is Phase.WAITING
    state.receive_member(create_member("rover0"))
    state.receive_status(create_status(state="waiting for its own odometry"))
    assert "waiting for its own odometry" in readouts.render_fleet(state)


def test_alarms_caused_by_a_pause_are_hidden_until_nodes_have_settled(state, clock):
    def get_panel_text():
        return strip_tags(readouts.render_fleet(state) + readouts.render_details(state))

    for paused, elapsed in ((True, 3.0), (False, 0.1), (False, RESUME_SETTLING_TIME - 0.2)):
        clock.now += elapsed
        state.receive_status(create_status(**HALTED))  # it can arrive before the scene
        if not paused:
            state.receive_status(create_status("rover1"))
        state.receive_scene(create_scene(paused=paused), True)
        assert "odom" not in get_panel_text()
        assert ("paused" if paused else "driving") in get_panel_text()
    clock.now += 0.3
    assert "odom" not in get_panel_text()  # that status is from before the settling time
    state.receive_status(create_status(**HALTED))
    assert "/rover1/odom is silent" in get_panel_text()


def test_a_pause_hides_neither_earlier_problems_nor_operator_commands(state):
    state.receive_status(create_status(state="pose is frozen", problems=["no subscriber"]))
    state.receive_scene(create_scene(), True)
    state.receive_scene(create_scene(paused=True), True)
    state.receive_status(create_status(state=HALTED["state"], problems=["no subscriber", "new"]))
    status = state.get_status("rover0")
    assert (status.state, status.problems) == ("pose is frozen", ["no subscriber"])
    state.receive_status(create_status("rover1", armed=False, **HALTED))
    assert state.get_status("rover1").state == "not armed"
    state.receive_status(create_status("rover1", stops=("a",), state="emergency stop"))
    assert "emergency stop" in readouts.render_fleet(state)


def test_a_robot_that_is_not_in_the_episode_raises_no_alarm(state):
    state.receive_member(create_member("rover2"))
    state.receive_status(create_status(problems=[f"/rover{n}/odom is silent" for n in (1, 2)]))
    details = readouts.render_details(state)
    assert "/rover1/odom" in details and "/rover2/odom" not in details


def test_attention_is_kept_for_each_robot_during_a_pause_until_a_reset(state, clock):
    state.receive_attention("rover0", ATTENTION)
    assert not state.has_all_attention()
    state.receive_attention("rover1", ATTENTION)
    assert state.has_all_attention()
    for _ in range(2):
        state.receive_scene(create_scene(paused=True), True)
        clock.now += 2
    state.requested_robot = "rover1"
    assert "landmark 3" in readouts.render_details(state)
    state.receive_attention("rover0", ATTENTION)  # for the new first tick
    state.receive_scene(create_scene(0.0, paused=True), True)
    assert [state.get_attention(name) for name in NAMES] == [ATTENTION, None]


@pytest.mark.parametrize(
    ("seconds", "before", "active", "after", "expected"),
    [
        (5.0, [], [], ["zero"], ["zero"]),
        (0.0, [], [], ["motor=0.5"], ["motor"]),
        (5.0, ["zero"], ["zero"], [], []),
        (5.0, ["zero@2-9"], ["zero", "crashed"], [], ["crashed"]),
        (5.0, ["zero@2-9", "bias@7"], ["zero"], ["zero@2-9", "bias@7"], ["zero"]),
        (0.5, ["zero"], [], ["zero"], []),
    ],
    ids=["inject", "inject_at_start", "clear", "crash_stays", "scheduled", "before_default_start"],
)
def test_markers_follow_fault_requests_in_a_pause(state, seconds, before, active, after, expected):
    set_faults(state, *before)
    paused_scene = create_scene(seconds, paused=True, faults=active)
    state.receive_scene(paused_scene, True)
    set_faults(state, *after)
    state.receive_scene(paused_scene, True)
    robot = state.scene.robots[0]
    assert robot.faults == expected
    assert bool(robot.claim) == ("zero" in active and "zero" in expected)


def test_a_swap_result_disappears_when_another_swap_replaces_the_policy(state):
    result = readouts.CommandResult("now on a.onnx", policies={"rover0": "abcdef0123"})
    assert "now on a.onnx" in readouts.render_result(result, state)
    state.receive_status(create_status(policy="9876543210"))
    assert not strip_tags(readouts.render_result(result, state))


def test_an_undefined_score_is_displayed_as_undefined():
    html = readouts.render_scores(create_scene(scores={"rescues": 0}), ["rescues", "awkward"], [])
    assert strip_tags(html) == "Rescues 0 Reassigned rescues n/a"


@pytest.mark.parametrize(
    ("name", "task", "expected"),
    [
        ("awkward_rematched", "rescue", "Reassigned after rematch"),
        ("out_of_bounds_evader", "tag", "Outside arena (evader)"),
        ("distance", "herding", "Distance"),
        ("sheep_in_pen", "herding", "Sheep in pen"),
    ],
)
def test_score_labels(name, task, expected):
    assert get_score_label(name, task, ["evader"]) == expected


def test_a_pause_outlasts_a_reload_but_not_a_closed_browser(clock):
    holds = []
    request = PauseRequest(holds.append, clock)
    request.pause()
    for elapsed, has_clients, expected_count in (
        (0, True, 1),
        (RECONNECT_TIMEOUT - 1, False, 2),
        (1, True, 3),
        (RECONNECT_TIMEOUT + 1, False, 3),
        (1, True, 3),
    ):
        clock.now += elapsed
        request.renew(has_clients, lambda: True)
        assert holds == [True] * expected_count


def test_a_pause_waits_for_attention_for_a_limited_time(clock):
    holds = []
    request = PauseRequest(holds.append, clock)
    request.pause()
    request.renew(True, lambda: False)
    assert not holds
    clock.now += READY_TIMEOUT
    request.renew(True, lambda: False)
    request.resume()
    clock.now += 1
    request.renew(True, lambda: True)
    assert holds == [True, False]
