"""Recording a fleet, and replaying bags."""

import json
import os
import shutil
import signal
import sys
import time
from itertools import pairwise
from pathlib import Path

import pytest
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from marl_bringup.cli import main
from marl_bringup.replay.bag import open_bag
from marl_core.fleet.cdr import SECOND, pack_odometry, pack_twist, unpack_twist_stamped
from ros_harness import SPREAD_LAUNCH, needs_launch, wait_until

# Two episodes of `scenario_file` in lockstep, driven by `probe_policy`.
FORMAT_1 = Path(__file__).with_name("data") / "bag_format_1"
TYPES = get_typestore(Stores.ROS2_JAZZY)
SHORT_PARTS = """
import sys
if "sim_bridge" in sys.orig_argv:
    from sim_bridge import bag_writer
    bag_writer.PART_SECONDS = bag_writer.FLUSH_SECONDS = 0.3
"""


def read_bag(bag):
    with AnyReader([bag]) as reader:
        return [(c.topic, c.msgtype, at, bytes(raw)) for c, at, raw in reader.messages()]


def write_bag(bag, messages, storage=StoragePlugin.SQLITE3):
    with Writer(bag, version=9, storage_plugin=storage) as writer:
        message_types = {topic: message_type for topic, message_type, _, _ in messages}
        topics = {
            t: writer.add_connection(t, message_type, typestore=TYPES)
            for t, message_type in message_types.items()
        }
        for topic, _, at, raw in messages:
            writer.write(topics[topic], at, raw)
    return bag


@pytest.fixture
def replay(tmp_path, capsys):
    def run(bag, policy, *options):
        out = tmp_path / "replay.json"
        status = main(["replay", *map(str, [bag, "--policy", policy, "--json", out, *options])])
        text = "".join(capsys.readouterr())
        return text if status else json.loads(out.read_text()) | {"text": text}

    return run


def is_identical(result):
    robots = result["robots"].values()
    return not result["gaps"] and not any(r["linear_max"] or r["angular_max"] for r in robots)


def test_lockstep_bag_replays_identically_with_recorded_policy(marl, tmp_path, replay):
    from marl_bringup.shipped import MODELS, SCENARIOS

    scenario = tmp_path / "rescue.yaml"
    scenario.write_text((SCENARIOS / "rescue.yaml").read_text().replace(": 60\n", ": 8\n"))
    faults = ["--fault", "food0:zero@1-3,medicine0:silence@2-4,food1:noise", "--loss", 0.3]
    options = [*faults, "--delay", 0.2, "--safety", "--episodes", 2, "--processes", 2]
    assert marl("sim", scenario, "--lockstep", "--record", "mes données", *options).wait() == 0
    result = replay(tmp_path / "mes données", MODELS / "rescue.onnx")
    assert is_identical(result) and "all 640 commands are the same\n" in result["text"]
    other = replay(tmp_path / "mes données", "food=random")
    assert other["robots"].keys() == {"food0", "food1"} and not is_identical(other)
    assert "no policy was given for information0, medicine0" in other["text"]


@pytest.mark.parametrize("by", ["marl", pytest.param("launch", marks=needs_launch)])
def test_a_bag_is_complete_after_ctrl_c(by, marl, spawn, peer, tmp_path, probe_policy, replay):
    from geometry_msgs.msg import TwistStamped

    policy = probe_policy()
    commands = peer.record(TwistStamped, "/uav0/cmd_vel")
    if by == "marl":
        fleet = marl("sim", "spread", "--robots", 2, "--policy", policy, "--record", "bag")
    else:
        fleet = spawn(*SPREAD_LAUNCH, "robots:=2", f"policy:={policy}", "record:=bag")
    peer.until(lambda: len(commands) > 20)
    fleet.signal(signal.SIGINT)
    fleet.wait()
    wait_until(lambda: not fleet.family())
    assert sorted(p.name for p in (tmp_path / "bag").iterdir()) == ["metadata.yaml", "part_0.mcap"]
    recorded = [raw for topic, _, _, raw in read_bag(tmp_path / "bag") if topic == "/uav0/cmd_vel"]
    assert len(recorded) > 10
    assert by == "launch" or unpack_twist_stamped(recorded[-1])[1] == (0, 0, 0)
    uav = replay(tmp_path / "bag", policy)["robots"]["uav0"]
    assert uav["commands"] > 10 and uav["linear_rms"] < 0.25  # neighbours' odometry may be late


def test_a_stored_bag_replays_and_shows_a_known_difference(probe_policy, replay):
    result = replay(FORMAT_1, probe_policy())
    assert [(r["commands"], r["differing"]) for r in result["robots"].values()] == [(40, 0)] * 2
    uav = replay(FORMAT_1, probe_policy("other.onnx", bias=(0.5, 0.01)))["robots"]["uav0"]
    assert uav["differing"] == 40 and uav["linear_max"] == pytest.approx(0.01, abs=2e-3)


@pytest.mark.parametrize("storage", StoragePlugin)
def test_another_recorders_bag_may_start_late_and_be_out_of_order(
    storage, tmp_path, probe_policy, replay
):
    messages = read_bag(FORMAT_1)
    start = [at for topic, _, at, _ in messages if topic == "/world/tick"][5]
    latched = ("/fleet/roster", "/world/entities")
    late = [
        (topic, message_type, at + SECOND // 20 * (topic == "/rover0/odom"), raw)
        for topic, message_type, at, raw in messages
        if at >= start or topic in latched
    ]
    result = replay(write_bag(tmp_path / "bag", late, storage), probe_policy())
    assert result["gaps"] == 1 and "1 incomplete ticks were skipped" in result["text"]
    assert [(r["commands"], r["differing"]) for r in result["robots"].values()] == [(34, 0)] * 2


def test_a_bag_with_no_roster_needs_its_scenario(tmp_path, probe_policy, scenario_file, replay):
    bag = write_bag(tmp_path / "bag", [m for m in read_bag(FORMAT_1) if m[0] != "/fleet/roster"])
    assert "--scenario or --fleet" in replay(bag, probe_policy())
    result = replay(bag, probe_policy(), "--scenario", scenario_file())
    assert [(r["commands"], r["differing"]) for r in result["robots"].values()] == [(40, 0)] * 2


def test_real_robots_bag_replays_by_its_fleet_file(tmp_path, probe_policy, replay):
    """Odometry at 50 Hz from an origin of its own, and plain Twists at 10 Hz."""
    robot = {"body": "uav", "origin": [1.0, 0.0, 0.0], "stamped": False, "safety": False}
    fleet = {"format": 1, "arena": 5, "robots": {"one": robot}}
    goals = [{"role": "landmark", "x": 1.0, "y": 2.0}]
    (tmp_path / "fleet.yaml").write_text(json.dumps(fleet | {"goals": goals}))
    vx, vy = 2 / 3, 2 / 9  # the velocity at which the policy commands that same velocity
    messages = []
    for step in range(100):
        at = step * SECOND // 50
        motion = [0.1 + vx * step / 50, vy * step / 50, 1, 0, 0, 0, 1, vx, vy, 0, 0, 0, 0]
        odometry = pack_odometry(at, "one/odom", "one/base", motion)
        messages.append(("/one/odom", "nav_msgs/msg/Odometry", at, odometry))
        if step % 5 == 0:
            twist = pack_twist((vx, vy if step < 50 else vy + 0.05, 0.0), None)
            messages.append(("/one/cmd_vel", "geometry_msgs/msg/Twist", at + 1000, twist))
    bag = write_bag(tmp_path / "bag", messages)
    one = replay(bag, probe_policy(), "--fleet", tmp_path / "fleet.yaml")["robots"]["one"]
    assert (one["commands"], one["differing"]) == (20, 10)
    assert (one["first_at"], one["linear_max"]) == pytest.approx((1.0, 0.05), abs=1e-4)


def test_errors_name_invalid_bag_or_policy(tmp_path, probe_policy, replay):
    policy, cut = probe_policy(), Path(shutil.copytree(FORMAT_1, tmp_path / "cut"))
    (cut / "part_0.mcap").write_bytes((FORMAT_1 / "part_0.mcap").read_bytes()[:100])
    silent = write_bag(
        tmp_path / "silent", [m for m in read_bag(FORMAT_1) if "cmd_vel" not in m[0]]
    )
    short = write_bag(
        tmp_path / "short",
        [(*m[:3], m[3][:40] if "odom" in m[0] else m[3]) for m in read_bag(FORMAT_1)],
    )
    assert "absent cannot be read" in replay(tmp_path / "absent", policy)
    assert "has no MCAP or SQLite messages" in replay(tmp_path, policy)
    assert "part_0.mcap is truncated" in replay(cut, policy)
    assert "no message on /rover0/cmd_vel, /uav0/cmd_vel" in replay(silent, policy)
    assert "a message is cut short" in replay(short, policy)
    assert "unknown role 'agnet'" in replay(FORMAT_1, f"agnet={policy}")
    other = probe_policy("tag.onnx", acts_for=["evader"], roles=["evader"])
    assert "acts for none of agent" in replay(FORMAT_1, other)


def test_record_rejects_non_empty_directory(marl, tmp_path):
    (tmp_path / "bag").mkdir()
    (tmp_path / "bag/notes.txt").write_text("mine")
    run = marl("sim", "spread", "--record", "bag")
    assert run.wait() == 2 and "not a new or empty folder" in run.output
    assert [p.name for p in (tmp_path / "bag").iterdir()] == ["notes.txt"]


def test_replay_reads_topic_whose_qos_differs_in_metadata(tmp_path, probe_policy, replay):
    metadata = Path(shutil.copytree(FORMAT_1, tmp_path / "bag"), "metadata.yaml")
    edited = metadata.read_text().replace("reliability: 1", "reliability: 2")
    assert edited != metadata.read_text()
    metadata.write_text(edited)
    assert replay(metadata.parent, probe_policy())["robots"]["uav0"]["commands"] == 40


def test_replay_compares_halt_and_ignores_shutdown_command(tmp_path, probe_policy, replay):
    def restamp_command(raw):
        stamp = unpack_twist_stamped(raw)[0]
        offset = {SECOND: SECOND // 100, 2 * SECOND: 1}.get(stamp)
        return pack_twist((0, 0, 0), (stamp + offset, "base")) if offset else raw

    messages = [
        (*m[:3], restamp_command(m[3]) if m[0] == "/uav0/cmd_vel" else m[3])
        for m in read_bag(FORMAT_1)
    ]
    uav = replay(write_bag(tmp_path / "bag", messages), probe_policy())["robots"]["uav0"]
    assert (uav["commands"], uav["differing"]) == (39, 1)


def pack_json(**fields):
    message = TYPES.types["std_msgs/msg/String"](json.dumps(fields))
    return bytes(TYPES.serialize_cdr(message, "std_msgs/msg/String"))


def count_commands(result):
    return [(robot["commands"], robot["differing"]) for robot in result["robots"].values()]


@pytest.mark.parametrize("topic", ["/fleet/status", "/fleet/stop", None])
def test_operator_stop_is_not_a_difference(topic, tmp_path, probe_policy, replay):
    """Commands 10 to 29 of uav0 are zeros. The stop is recorded two commands after the first."""
    messages = [message for message in read_bag(FORMAT_1) if message[0] != "/fleet/status"]
    indices = [index for index, message in enumerate(messages) if message[0] == "/uav0/cmd_vel"]
    for index in indices[10:30]:
        stamp = unpack_twist_stamped(messages[index][3])[0]
        messages[index] = *messages[index][:3], pack_twist((0, 0, 0), (stamp, "base"))
    for index, stopped in ((0, False), (12, True), (29, False)) if topic else ():
        released = ["a"] * (index == 29)
        raw = pack_json(name="uav0", armed=not stopped, stops=["a"] * stopped, released=released)
        messages.append((topic, "std_msgs/msg/String", messages[indices[index]][2], raw))
    result = replay(write_bag(tmp_path / "bag", messages), probe_policy())
    assert count_commands(result)[1] == ((20, 0) if topic else (40, 20))
    assert ("an operator had stopped" in result["text"]) == bool(topic)


def test_killed_simulator_loses_at_most_two_seconds_and_stop_is_excluded(
    marl, scenario_file, tmp_path, probe_policy, replay
):
    options = ["--policy", probe_policy(), "--record", "bag", "--lockstep", "--processes", 1]
    fleet = marl("sim", scenario_file(), "--episodes", 10_000, *options)
    fleet.wait_for_output("running")
    assert marl("stop").wait() == 0
    simulator = fleet.member("sim_bridge")
    time.sleep(3)
    kill_time = time.time_ns()
    simulator.kill()
    assert fleet.wait() == 1
    with open_bag(tmp_path / "bag") as bag:
        *_, last = bag.read_records(["/world/tick"])
        lost_seconds = (kill_time - bag.start_time) / SECOND - last.seconds
    assert lost_seconds < 2
    result = replay(tmp_path / "bag", probe_policy())
    assert all(count and not differing for count, differing in count_commands(result))
    assert "an operator had stopped" in result["text"]


@pytest.mark.parametrize("storage", StoragePlugin)
def test_part_takes_roster_and_entities_from_earlier_parts(storage, tmp_path, probe_policy, replay):
    messages, parts = read_bag(FORMAT_1), []
    tick_indices = [index for index, message in enumerate(messages) if message[0] == "/world/tick"]
    bounds = [0, tick_indices[5], tick_indices[10], len(messages)]
    for index, (start, end) in enumerate(pairwise(bounds)):
        (file,) = write_bag(tmp_path / f"{index}", messages[start:end], storage).glob(f"{index}.*")
        parts.append(file.rename(tmp_path / f"run_{index}{file.suffix}"))
    counts = [count_commands(replay(part, probe_policy())) for part in parts]
    assert [sum(map(sum, robot)) for robot in zip(*counts, strict=True)] == [40, 40]
    assert not any(differing for part in counts for _, differing in part)
    assert count_commands(replay(tmp_path, probe_policy())) == [(40, 0)] * 2


def test_part_of_own_recording_replays_alone(spawn, tmp_path, scenario_file, probe_policy, replay):
    """The link's delay makes a part's first commands depend on the previous part."""
    (tmp_path / "sitecustomize.py").write_text(SHORT_PARTS)
    scenario = scenario_file(episode_seconds=60, link={"delay": 0.1})
    options = ["--policy", probe_policy(), "--lockstep", "--processes", 1, "--record", "bag"]
    path = f"{tmp_path}:{os.environ.get('PYTHONPATH', tmp_path)}"
    command = [sys.executable, "-m", "marl_bringup", "sim", scenario, *options]
    assert spawn(*command, PYTHONPATH=path).wait() == 0
    largest = max(tmp_path.glob("bag/part_[1-9]*"), key=lambda part: part.stat().st_size)
    in_bag = replay(largest, probe_policy())
    alone = replay(shutil.copy(largest, tmp_path / "copy.mcap"), probe_policy())
    assert is_identical(in_bag) and "mid-episode" not in in_bag["text"]
    assert all(count and not differing for count, differing in count_commands(alone))
    assert "mid-episode" in alone["text"]
    assert count_commands(replay(tmp_path / "bag", probe_policy())) == [(600, 0)] * 2
