"""From a scene to a drawing, read-outs, markers and a GIF, with no fleet."""

import math
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from ruamel.yaml import YAML
from visualization_msgs.msg import Marker

from marl_bringup.shipped import find_scenario
from marl_bringup.view.drawing import ALARM
from marl_bringup.view.gif_recorder import GifRecorder
from marl_bringup.view.layout import LAYOUT, MARKERS_TOPIC
from marl_bringup.view.markers import Markers
from marl_bringup.view.scene_builder import MAX_LABELS, DrawingBuilder
from marl_bringup.view.shapes import Shapes, read_shape
from marl_core.errors import InputError
from marl_core.fleet.visualization_messages import (
    MAX_GIF_FRAMES,
    AttentionEntry,
    ObjectState,
    RobotState,
    Scene,
    get_gif_stride,
)
from marl_core.scenario_file import load_scenario

CARTS = Path(__file__).parents[3] / "examples/own_robot/carts.yaml"
MESHED = """<robot name="r"><link name="base"/><link name="arm"><visual>
  <origin xyz="0 0 1"/><geometry><mesh filename="{}" scale="2 2 2"/></geometry>
  <material name="m"><color rgba="1 0 0 1"/></material></visual></link>
  <joint name="j" type="fixed"><parent link="base"/><child link="arm"/><origin xyz="3 0 0"/></joint>
</robot>"""


def robot(name="rover0", x=1.0, yaw=0.0, **keys):
    pose = [x, 0.5, 0.0, 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2)]
    usual = {"role": "agent", "body": "rover", "radius": 0.15}
    return RobotState(name=name, pose=pose, **usual | keys)


def scene(*robots, **keys):
    usual = {"task": "t", "episode": 0, "seconds": 0, "paused": False, "arena": 2}
    return Scene(robots=list(robots), **usual | {"objects": [], "scores": {}} | keys)


def layer(drawing, name):
    return [lines for lines in drawing.lines if lines.layer == name]


def test_a_faulty_robot_is_marked_where_it_is_and_a_ghost_stands_where_it_claims():
    faulty = robot("rover1", faults=["zero"], claim=[0, 0, 0, 0, 0, 0, 1])
    drawing = DrawingBuilder(Shapes()).build_drawing(scene(robot(), faulty))
    figures = [(f.name, f.pose[0], f.colour == ALARM, f.ghost) for f in drawing.figures]
    assert figures == [
        ("rover0", 1, False, False),
        ("rover1", 1, True, False),
        ("rover1", 0, True, True),
    ]
    assert [label.text for label in drawing.labels] == ["rover0", "rover1: zero"]


def test_a_large_fleet_names_only_the_chosen_and_the_faulty():
    fleet = [robot(f"r{n}", faults=["motor"] * (n == 5)) for n in range(MAX_LABELS + 1)]
    drawing = DrawingBuilder(Shapes()).build_drawing(scene(*fleet), "r2")
    assert [label.text for label in drawing.labels] == ["r2", "r5: motor"]


def test_attention_lines_leave_the_chosen_robot_and_widen_with_weight():
    rows = [
        AttentionEntry(name="a", position=(x, 0, 1), weight=w)
        for x, w in enumerate((0.1, 0.89, 0.01))
    ]
    drawing = DrawingBuilder(Shapes()).build_drawing(
        scene(robot(), robot("rover1", x=-1)), "rover1", rows
    )
    widths = {
        end[0]: lines.width
        for lines in layer(drawing, "attention")
        for start, end in lines.points.tolist()
        if start == [-1, 0.5, 0]
    }
    assert widths.keys() == {0, 1}
    assert widths[1] > widths[0]


def test_any_roles_get_colours_of_their_own_and_an_obstacle_is_a_pillar():
    things = [ObjectState(role=role, x=0, y=0, radius=0.4) for role in ("sheep", "pen", "obstacle")]
    builder = DrawingBuilder(Shapes())
    drawing = builder.build_drawing(scene(robot(role="dog"), objects=things))
    assert len({entry.colour for entry in drawing.legend.values()}) == 4
    assert [entry.symbol for entry in drawing.legend.values()] == [
        "robot",
        "goal",
        "goal",
        "pillar",
    ]
    assert [cylinder.height > 1 for cylinder in drawing.cylinders] == [False, False, True]
    assert builder.build_drawing(scene(objects=things[1:])).legend["pen"] == drawing.legend["pen"]


@pytest.mark.parametrize(
    ("then", "segments"),
    [
        (scene(robot(x=9.9), seconds=99), 0),
        (scene(robot(x=1.0), seconds=10.0), 40),
        (scene(robot(x=1.0), seconds=0.0), 0),
        (scene(robot(x=1.0), seconds=10.1, episode=1), 0),
        (scene(robot(x=-1.0), seconds=10.1), 0),
    ],
    ids=["old", "paused", "reset", "next_episode", "jump"],
)
def test_a_trail_is_short_and_never_spans_a_jump(then, segments):
    trails = DrawingBuilder(Shapes()).trails
    for tick in range(101):
        trails.follow(scene(robot(x=tick / 100), seconds=tick / 10))
    trails.follow(then)
    assert len(trails.segments("rover0")[0]) == segments


def test_a_teams_own_urdf_is_drawn_unscaled_and_a_shipped_one_at_the_robots_size():
    shapes = Shapes(load_scenario(CARTS))
    own = read_shape(CARTS.with_name("cart.urdf"))
    assert own
    assert shapes.of(robot("cart12", radius=0.19)) == (own, 1.0)
    shape, scale = shapes.of(robot("carter0", radius=0.3))
    assert max(abs(part.vertices[:, :2]).max() for part in shape) * scale == pytest.approx(0.3)


def test_a_mesh_is_placed_by_its_joints_and_a_missing_or_damaged_one_is_named(tmp_path):
    trimesh.creation.box().export(tmp_path / "box.stl")
    (tmp_path / "bad.dae").write_text("no mesh")
    for name in ("box.stl", "gone.stl", "bad.dae"):
        (tmp_path / f"{name}.urdf").write_text(MESHED.format(name))
    (part,) = read_shape(tmp_path / "box.stl.urdf")
    assert part.colour == (255, 0, 0)
    np.testing.assert_allclose(
        [part.vertices.min(0), part.vertices.max(0)], [[2, -1, 0], [4, 1, 2]]
    )
    for name in ("gone.stl", "bad.dae"):
        with pytest.raises(InputError, match=name):
            read_shape(tmp_path / f"{name}.urdf")


def test_markers_turn_with_the_robot_and_those_that_are_gone_are_deleted():
    builder, markers = DrawingBuilder(Shapes()), Markers("world")
    faulty = scene(robot(yaw=math.pi / 2, radius=0.3, faults=["motor"]), scores={"catches": 2})
    first = markers.message(builder.build_drawing(faulty), faulty).markers
    (nose,) = [marker for marker in first if marker.type == Marker.CUBE]
    place = nose.pose.position
    assert (place.x, place.y, nose.scale.x) == pytest.approx((1.0, 0.7, 0.08))
    assert abs(nose.pose.orientation.z) == pytest.approx(math.sqrt(0.5))
    assert {marker.text for marker in first} == {"", "rover0: motor", "catches=2"}
    assert {marker.header.frame_id for marker in first} == {"world"}
    assert len({(marker.ns, marker.id) for marker in first}) == len(first)
    second = markers.message(builder.build_drawing(scene(robot())), scene(robot())).markers
    assert {m.ns for m in second if m.action == Marker.DELETE} == {"faults", "scores"}


def test_the_layout_shows_the_markers_in_the_shared_frame():
    manager = YAML(typ="safe").load(LAYOUT)["Visualization Manager"]
    assert [display["Topic"]["Value"] for display in manager["Displays"]] == [MARKERS_TOPIC]
    assert manager["Global Options"]["Fixed Frame"] == "map"


@pytest.mark.parametrize("ticks", [1, 300, 301, 600, 601, 100_000])
def test_a_gif_of_any_length_keeps_few_frames_evenly_spread(ticks):
    recorder, still = GifRecorder(load_scenario(find_scenario("spread"))), scene(robot())
    for frame in range(ticks):
        if not frame % get_gif_stride(frame):
            recorder.add(frame, still)
    assert list(recorder.scenes) == list(range(0, ticks, get_gif_stride(ticks - 1)))
    assert min(ticks, MAX_GIF_FRAMES // 2) <= len(recorder.scenes) <= MAX_GIF_FRAMES


def test_a_gif_shows_a_fault_and_survives_odd_names_and_places(tmp_path):
    recorder = GifRecorder(load_scenario(find_scenario("spread")))
    recorder.add(0, scene(robot(role="\x1b<b>\n\u4e2d" * 99)))
    recorder.add(1, scene(robot(faults=["zero"]), robot("far", x=1e9), seconds=0.1))
    recorder.save(tmp_path / "run.gif")
    with Image.open(tmp_path / "run.gif") as gif:
        red = []
        for frame in range(gif.n_frames):
            gif.seek(frame)
            red.append((abs(np.asarray(gif.convert("RGB"), int) - ALARM).max(axis=2) < 25).sum())
    assert red[0] == 0
    assert red[1] > 100


def test_an_undefined_score_keeps_its_gif_row(tmp_path):
    recorder = GifRecorder(load_scenario(find_scenario("spread")))
    recorder.add(0, scene(robot(), scores={"first": 1, "second": 2}))
    recorder.add(1, scene(robot(), scores={"second": 2}))
    recorder.save(tmp_path / "run.gif")
    with Image.open(tmp_path / "run.gif") as gif:
        first_frame = np.asarray(gif.convert("RGB"))
        gif.seek(1)
        rows, columns = np.nonzero((np.asarray(gif.convert("RGB")) != first_frame).any(axis=2))
    assert np.ptp(rows) < 18 and np.ptp(columns) < 30  # only one value changes
