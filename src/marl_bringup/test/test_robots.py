"""Fleet files, `marl robot`, robot.launch.py and `marl doctor`."""

import json
import signal
import sys

import pytest

from marl_bringup.cli import main
from marl_bringup.robot_plan import plan_robots
from marl_bringup.shipped import FLEETS
from marl_policy_node.policy_store import PolicyStore
from ros_harness import SPREAD_LAUNCH, needs_launch, wait_until

SHIPPED = (FLEETS / "turtlebot3.yaml").read_text()
STARTS = {
    "marl": [sys.executable, "-m", "marl_bringup", "robot", "turtlebot3", "--robot", "all"],
    "launch": [
        *SPREAD_LAUNCH[:2],
        SPREAD_LAUNCH[2].with_name("robot.launch.py"),
        *("fleet:=turtlebot3", "robot:=tb0,tb1,tb2"),
    ],
}


@pytest.mark.parametrize("how", ["marl", pytest.param("launch", marks=needs_launch)])
def test_turtlebots_wait_to_be_armed_reach_their_goals_and_stop(
    how, spawn, toy_base, operator, tmp_path
):
    logs, run = [toy_base(f"tb{number}") for number in range(3)], operator()
    fleet = spawn(*STARTS[how], XDG_STATE_HOME=tmp_path)
    wait_until(lambda: list(run.survey("problems").values()) == [[], [], []])
    assert set(run.survey("state").values()) == {"not armed"} and not any(log() for log in logs)
    assert "tb0, tb1, tb2: armed" in run("arm")

    def places():
        """Each base faces +y from its mark."""
        return [(x - row[3], row[2] - 1) for x, log in enumerate(logs, -1) for row in log()[-1:]]

    goals = [(-0.8, 0.8), (0.0, 0.2), (0.8, 0.8)]
    wait_until(lambda: places() == [pytest.approx(goal, abs=0.1) for goal in goals])
    assert 0.2 < max(abs(row[0]) for log in logs for row in log()) < 0.2201
    assert (tmp_path / "marl-fleet/turtlebot3/tb1/policies.json").exists()
    again = spawn(*STARTS[how], XDG_STATE_HOME=tmp_path)
    assert again.wait() != 0 and "another node is using it" in again.output

    node = next(p for p in fleet.family() if {"marl_policy_node", "__ns:=/tb1"} <= {*p.cmdline()})
    node.send_signal(signal.SIGKILL)
    assert fleet.wait() != 0 and "node tb1 ended early" in fleet.output
    wait_until(lambda: not fleet.family() and [log()[-1][0] for log in logs] == [0, 0, 0])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("radius:", "raduis:", "Did you mean 'radius'"),
        ("tb2:", "2tb:", "robots.2tb"),
        ("tb2:", "tb1:", "duplicate key"),
        ("[1.0, -1.0, 1.5708]", "[1.0, -1.0]", "robots.tb2.origin"),
        ("odom: odom ", "odom: /odom ", "the topic /odom is used twice"),
        ("cmd_vel: cmd_vel", "cmd_vel: /cmd_vel", "the topic /cmd_vel is used twice"),
        ("policy: spread", "policy: gone.onnx", "gone.onnx: No such file"),
        ("policy: spread", "policy: rescue", "not 'agent'"),
        ("  policy: spread\n", "", "robots.tb0 has no policy"),
        ("landmark, x: 0.0", "landmrk, x: 0.0", "goals.1: unknown role 'landmrk'"),
        ("speed: 0.22", "geofence: [1, 1, 0, 2]", "geofence: should be"),
        ("format: 1", "format: 2", "format"),
        ("speed: 0.22", "speed: 22", "robots.tb0.speed: 22 m/s is implausible"),
        ("radius: 0.13", "radius: 13", "radius: 13 m is implausible"),
        ("rate: 2.84", "rate: 163", "max_turn_rate: 163 rad/s is implausible"),
        ("acceleration: 1.0", "acceleration: 100", "max_acceleration: 100 m/s²"),
        ("speed: 0.22", "geofence: [-150, -150, 150, 150]", "geofence: -150 m is implausible"),
        ("[1.0, -1.0, 1.5708]", "[1.0, -1.0, 90]", "robots.tb2.origin: 90 rad is implausible"),
        ("[1.0, -1.0, 1.5708]", "[100, -100, 0]", "robots.tb2.origin: 100 m is implausible"),
        ("[1.0, -1.0, 1.5708]", "[0.05, -1.0, 0]", "tb2 would start on top of tb1"),
        ("x: 0.8, y", "x: 80, y", "goals.2: x 80 m, y 0.8 m is outside the arena"),
        ("x: 0.8, y", "radius: 5, x: 0.8, y", "goals.2.radius: 5 m"),
        ("tb2:", "tb-2:", "a robot name may contain only the letters"),
        ("tb2:", "tb__2:", "two underscores"),
        ("tb2:", "/tb1:", "the name tb1 is used twice"),
        ("odom: odom ", "odom: mocap/1/pose ", "do not start with a digit"),
        ("format: 1", "format: 1\nframe: /", "frame: should be the name of a frame"),
    ],
)
def test_a_bad_fleet_file_is_named(tmp_path, capsys, old, new, cause):
    assert old in SHIPPED
    (tmp_path / "lab.yaml").write_text(SHIPPED.replace(old, new))
    assert main(["robot", str(tmp_path / "lab.yaml"), "--robot", "tb0"]) == 2
    assert cause in capsys.readouterr().err


def test_the_robots_of_this_machine_must_be_named(capsys):
    assert main(["robot", "turtlebot3"]) == main(["robot", "turtlebot3", "--robot", "tb"]) == 2
    assert "tb0, tb1, tb2, all" in capsys.readouterr().err


def test_a_fleet_file_as_people_save_it_gives_the_same_plan(tmp_path):
    text = SHIPPED.replace("1.0", "1").replace("0.13", "13e-2").replace("\n", "\r\n")
    (tmp_path / "é b.yaml").write_text(text, encoding="utf-8-sig")
    plans = [plan_robots(str(f), ["tb1"], None, "s") for f in (tmp_path / "é b.yaml", "turtlebot3")]
    assert plans[0] == plans[1]
    watchdog, node = plans[0]
    assert node.parameters["safety"] and "armed" not in node.parameters
    assert [member["name"] for member in json.loads(node.parameters["members"])] == ["tb0", "tb2"]
    assert watchdog.namespace == "/tb1"


def test_names_and_frames_are_accepted_as_drivers_spell_them(tmp_path):
    tracked = {"odom_type": "pose", "origin": [0, 0, 1.57]}
    robots = {
        "/tb0/": tracked | {"odom": "/vrpn_mocap/Rigid__1/pose"},
        "_cf1": tracked | {"odom": "/vicon/_cf1/_cf1/"},
    }
    fleet = {"format": 1, "arena": 2, "frame": "/world", "robots": robots}
    (path := tmp_path / "lab.yaml").write_text(json.dumps(fleet | {"defaults": {"body": "uav"}}))
    _, node = plan_robots(str(path), ["/tb0"], "spread", None)
    (other,) = json.loads(node.parameters["members"])
    assert (node.namespace, node.parameters["frame"]) == ("/tb0", "world")
    assert node.parameters["odom"] == "/vrpn_mocap/Rigid__1/pose"
    assert (other["name"], other["source"]["odom"]) == ("_cf1", "/vicon/_cf1/_cf1")


def test_fleet_files_with_the_same_name_get_separate_state_directories(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))

    def claim_directory(lab):
        (path := tmp_path / lab / "fleet.yaml").parent.mkdir(exist_ok=True)
        path.write_text(SHIPPED)
        parameters = plan_robots(str(path), ["tb0"], None, None)[1].parameters
        PolicyStore(parameters["state_dir"], parameters["state_owner"]).close()
        return parameters["state_dir"]

    directories = [claim_directory(lab) for lab in ("lab1", "lab2", "lab3")]
    assert directories[0] == str(tmp_path / "marl-fleet/fleet/tb0")
    assert len(set(directories)) == 3
    assert [claim_directory(lab) for lab in ("lab3", "lab2", "lab1")] == directories[::-1]
    for policy in (None, "spread"):
        parameters = plan_robots("turtlebot3", ["tb0"], policy, None)[1].parameters
        assert parameters["restore_policy"] == (policy is None)


def test_the_doctor_passes_here_and_names_what_is_broken(operator, tmp_path):
    assert operator()("doctor").count("ok ") == 5
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('built for another CPU')")
    output = operator(PYTHONPATH=tmp_path, ROS_DOMAIN_ID="x")("doctor", status=1)
    assert "built for another CPU" in output and "pip install" in output
    assert "ROS_DOMAIN_ID must be" in output and "mend discovery, onnxruntime, models" in output
