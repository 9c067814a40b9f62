"""`--view`, `--gif` and `marl view` on real processes, with no browser."""

import json
import os
import re
import signal
import socket
import sys
from urllib.request import urlopen

import pytest
from PIL import Image
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Bool, String
from visualization_msgs.msg import Marker, MarkerArray

from ros_harness import SPREAD_LAUNCH, needs_launch, wait_until

WITHOUT_VISER = """
import sys
from marl_bringup import cli
sys.modules["viser"] = None
sys.exit(cli.main())
"""


def newest(messages, ns):
    return [
        m for each in messages[-1:] for m in each.markers if (m.ns, m.action) == (ns, Marker.ADD)
    ]


def test_a_watched_lockstep_run_shows_the_truth_and_keeps_its_scores(
    peer, marl, scenario_file, tmp_path
):
    job = scenario_file(), "--fault", "uav0:zero@0.2"
    run = marl("sim", *job, "--lockstep", "--view", "--port", 0, "--json", "watched.json")
    markers = peer.record(MarkerArray, "/fleet/markers", 1)
    truths = peer.record(String, "/world/truth", qos_profile_sensor_data)
    attention = peer.record(String, "/rover0/attention", qos_profile_sensor_data)
    peer.until(lambda: newest(markers, "claims"))
    assert abs(newest(markers, "claims")[0].pose.position.z) < 0.1
    assert newest(markers, "robots")[0].pose.position.z > 0.8
    assert "uav0: zero" in [marker.text for marker in newest(markers, "names")]

    chosen = Parameter("robot", value="rover0").to_parameter_msg()
    peer.call(SetParameters, "/viewer/set_parameters", parameters=[chosen])
    peer.until(lambda: peer.node.count_subscribers("/rover0/attention") == 2)
    peer.until(lambda: len(newest(markers, "attention")) > 1 and newest(markers, "scores"))

    peer.until(lambda: attention and truths and json.loads(truths[-1].data)["episode"] > 1)
    rows = json.loads(attention[-1].data)["rows"]
    assert {"landmark 0", "landmark 1"} <= {row["name"] for row in rows}
    run.signal(signal.SIGINT)
    assert run.wait() == 0
    episodes = re.search(r"(\d+) episodes", run.output)[1]
    assert marl("eval", *job, "--episodes", episodes, "--json", "plain.json").wait() == 0
    watched, plain = (
        json.loads((tmp_path / f"{n}.json").read_text()) for n in ("watched", "plain")
    )
    for name, estimate in plain["metrics"].items():
        assert watched["metrics"][name]["mean"] == pytest.approx(estimate["mean"], abs=1e-6)


def test_a_hold_lapses_and_a_viewer_that_dies_ends_the_run(peer, marl, scenario_file):
    run = marl("sim", scenario_file(episode_seconds=600), "--view", "--port", 0)
    truths = peer.record(String, "/world/truth", qos_profile_sensor_data)

    def last(key):
        return truths and json.loads(truths[-1].data)[key]

    peer.until(lambda: last("seconds"))
    holder = peer.repeat(Bool, "/world/hold", lambda: Bool(data=True))
    peer.until(lambda: last("paused"))
    held = last("seconds")
    holder.cancel()
    peer.until(lambda: last("seconds") > held)
    run.member("marl_bringup.view.node").kill()
    assert run.wait() == 1
    assert "node viewer ended early" in run.output
    wait_until(lambda: not run.family())


def test_a_gif_has_a_frame_for_each_tick(marl, scenario_file, tmp_path):
    assert marl("sim", scenario_file(), "--lockstep", "--gif", "run.gif", DISPLAY=None).wait() == 0
    with Image.open(tmp_path / "run.gif") as gif:
        assert gif.n_frames == 20


def test_a_gif_is_written_after_ctrl_c(peer, marl, scenario_file, tmp_path):
    run = marl("sim", scenario_file(episode_seconds=600), "--gif", "run.gif")
    ticks = peer.record(String, "/world/tick", 1)
    peer.until(lambda: ticks and json.loads(ticks[-1].data)["step"] > 10)
    run.signal(signal.SIGINT)
    assert run.wait() == 130
    with Image.open(tmp_path / "run.gif") as gif:
        assert gif.n_frames > 5


@pytest.mark.parametrize("words", [("view",), ("sim", "spread", "--view")])
def test_a_taken_port_and_a_missing_extra_are_named(marl, spawn, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        children = {
            f"error: port {port}: Address already in use": marl(*words, "--port", port),
            "install the `view` extra": spawn(sys.executable, "-c", WITHOUT_VISER, *words),
        }
        for message, child in children.items():
            assert child.wait() == 2
            assert message in child.output
            assert "starting" not in child.output


def test_a_wrong_fault_is_refused_before_any_fleet_is_sought(spawn):
    program = WITHOUT_VISER.replace("viser", "rclpy")
    child = spawn(sys.executable, "-c", program, "fault", "uav0", "zer")
    assert child.wait() == 2
    assert "Did you mean 'zero'?" in child.output


@needs_launch
def test_the_launch_file_serves_the_page_and_outlasts_rviz(peer, spawn, tmp_path):
    stand_in = tmp_path / "rviz2"
    stand_in.write_text('#!/bin/sh\ncp "$2" opened.rviz\n')
    stand_in.chmod(0o755)
    words = "robots:=2", "view:=true", "port:=0", "rviz:=true"
    child = spawn(*SPREAD_LAUNCH, *words, PATH=f"{tmp_path}:{os.environ['PATH']}")
    child.wait_for_output("Watch at")
    with urlopen(re.search(r"http://\S+", child.output)[0]) as page:
        assert page.status == 200
    markers = peer.record(MarkerArray, "/fleet/markers", 1)
    peer.until(lambda: newest(markers, "scores"))
    assert "/fleet/markers" in (tmp_path / "opened.rviz").read_text()
