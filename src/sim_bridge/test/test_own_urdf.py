"""A custom URDF and drive limits, which override a built-in body."""

import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from marl_core.dynamics.fast import FastPhysics
from marl_core.errors import InputError
from marl_core.scenario_file import load_scenario
from sim_bridge.bodies.group import SPIN
from sim_bridge.engine import bullet
from sim_bridge.fit import Trial, fit_body

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[3] / "examples/own_robot"
CART = (EXAMPLE / "cart.urdf").read_text()
ASYMMETRIC = """<robot name="asymmetric">
  <link name="frame">
    <inertial>
      <origin xyz="0.01 0 0.02" rpy="0.3 0.1 1.0"/><mass value="1.2"/>
      <inertia ixx="0.01" iyy="0.012" izz="0.02" ixy="0.001" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><box size="0.4 0.4 0.1"/></geometry></collision>
  </link>
  <link name="camera">
    <inertial><mass value="0.3"/><inertia ixx="1e-4" iyy="1e-4" izz="1e-4"/></inertial>
  </link>
  <joint name="gimbal" type="continuous">
    <parent link="frame"/><child link="camera"/><origin xyz="0.1 0 -0.1"/>
  </joint>
</robot>"""
TETRAHEDRON = "v 0 0 0\nv .02 0 0\nv 0 .02 0\nv 0 0 .02\nf 1 2 3\nf 1 2 4\nf 1 3 4\nf 2 3 4\n"
WHEEL_MOMENTS = 'ixx="0.0001" iyy="0.0001" izz="0.0002"'
WHEEL_INERTIAL = re.compile('<inertial><mass value="0.15"/>.*</inertial>')
WHEEL_COLLISION = re.compile("<collision><geometry><cylinder.*</collision>")
CASTER = '<collision><geometry><sphere radius="0.02"/>'


@pytest.fixture
def create_team(tmp_path):
    def team(text=CART, body="rover", **keys):
        path = tmp_path / "modèle à moi" / "urdf" / "robot.urdf"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return {"body": body, "urdf": str(path), "radius": 0.3} | keys

    return team


@pytest.fixture
def example(tmp_path):
    return Path(shutil.copytree(EXAMPLE, tmp_path / "copy"))


def test_mass_matches_urdf_and_link_without_inertial_is_massless(stage, create_team):
    scene = stage(create_team())
    group = scene.group()
    handle, client = group.handles[0]
    masses = [bullet.getDynamicsInfo(handle, link, client)[0] for link in group.model.links]
    assert sum(masses) == pytest.approx(3.55, abs=1e-4)


def test_a_cart_drives_and_turns_about_its_root_link(stage, create_team):
    """Its wheels' axes point opposite ways, and its mass is 4 cm behind them."""
    scene = stage(create_team(at=(1, 2), yaw=math.pi / 2))
    assert np.abs(scene.hold(1, (0, 0, 1))[..., :2] - (1, 2)).max() < 0.01
    assert scene.robots.yaw[0, 0] == pytest.approx(math.pi / 2 + 0.975, abs=0.03)
    scene.hold(1, (0.4, 0, 0))
    heading = np.array([math.cos(scene.robots.yaw[0, 0]), math.sin(scene.robots.yaw[0, 0])])
    assert scene.robots.velocity[0, 0] == pytest.approx(0.4 * heading, abs=0.01)
    assert abs(scene.robots.z[0, 0]) < 0.002


@pytest.mark.parametrize(
    "text",
    [
        CART.replace(WHEEL_MOMENTS, 'ixx="0" iyy="0" izz="0"'),
        CART.replace(WHEEL_MOMENTS, 'ixx="1e-6" iyy="1e-6" izz="1e-6"'),
        WHEEL_INERTIAL.sub("", CART),
    ],
    ids=["zero", "tiny", "absent"],
)
def test_wheels_with_negligible_inertia_follow_commands(stage, create_team, text):
    scene = stage(create_team(text))
    scene.hold(1, (0.4, 0, 0))
    assert scene.robots.velocity[0, 0] == pytest.approx([0.4, 0], abs=0.01)
    scene.hold(1, (0, 0, 1))
    assert scene.robots.yaw[0, 0] == pytest.approx(0.975, abs=0.03)


def test_a_rover_respects_drive_limits(stage, create_team):
    scene = stage(create_team(drive={"acceleration": 0.5, "turn_rate": 0.7}))
    scene.hold(0.4, (0.4, 0, 0))
    assert scene.robots.velocity[0, 0, 0] == pytest.approx(0.2, abs=0.01)
    scene.hold(1, (0, 0, 3))
    assert scene.physics.motion[0, 0, SPIN][2] == pytest.approx(0.7, abs=0.02)


def test_asymmetric_uav_hovers_level_and_follows_commands(stage, create_team):
    scene = stage(create_team(ASYMMETRIC, "uav", yaw=1.0))
    assert np.abs(scene.hold(2, (0, 0, 0)) - (0, 0, 1)).max() < 1e-3
    assert scene.robots.yaw[0, 0] == pytest.approx(1.0, abs=1e-3)
    scene.hold(2, (0.5, 0, 0))
    expected = 0.5 * math.cos(1), 0.5 * math.sin(1)
    assert scene.robots.velocity[0, 0] == pytest.approx(expected, abs=0.02)


def test_a_package_mesh_is_found_in_a_parent_directory(stage, create_team, tmp_path):
    mesh = '<collision><geometry><mesh filename="package://modèle à moi/caster.obj"/>'
    team = create_team(CART.replace(CASTER, mesh))
    with pytest.raises(InputError, match=r"caster\.obj is not found"):
        stage(team)
    (tmp_path / "modèle à moi/caster.obj").write_text(TETRAHEDRON)
    assert stage(team).hold(1, (0.3, 0, 0))[-1, 0, 0] > 0.2


def test_a_refit_follows_the_new_body_and_the_builtin_fit_does_not(create_team):
    team = create_team(drive={"acceleration": 0.6})
    trial = Trial(seed=1, **team)
    assert trial.error({"rover": fit_body(**team)}) < 0.01
    assert trial.error({"rover": fit_body("rover")}) > 0.05


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (CART[:500], {}, "not valid XML"),
        (CART.replace('"cart"', '"${name}"'), {}, "xacro"),
        (CART.replace('"3.0"', '"heavy"'), {}, "invalid <mass>"),
        (CART.replace('"0.2"', '"-0.2"'), {}, "'lidar': invalid <mass>: value=-0.2 is negative"),
        (CART.replace('"0.027"', '"nan"'), {}, "invalid <inertia>: izz=nan is not finite"),
        (CART.replace(WHEEL_MOMENTS, 'ixx="1" iyy="1" izz="1"'), {}, "inertia of 1 kg m²"),
        (WHEEL_COLLISION.sub("", CART), {}, "'left_wheel' has no <collision>"),
        (re.sub(r'(i..)="[0-9.e-]+"', r'\1="0"', ASYMMETRIC), {"body": "uav"}, "has no inertia"),
        (CART.replace('child link="lidar"', 'child link="x"'), {}, "PyBullet cannot load it"),
        (CART.replace("continuous", "fixed"), {}, "continuous joints along y on both sides"),
        (CART, {"drive": {"wheels": ["left_wheel", "rigth_wheel"]}}, "mean 'right_wheel'"),
        (CART, {"radius": None}, "radius is required"),
        (CART, {"drive": {"motor_lag": 0.01}}, "motor_lag does not apply to a rover"),
        (CART, {"body": "puck"}, "do not apply to a puck"),
        (CART, {"reduced": {"lag": 1}}, "has the keys acceleration"),
        (CART, {"urdf": "absent.urdf"}, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_invalid_body_is_rejected_with_its_cause(stage, create_team, text, keys, message):
    with pytest.raises(InputError, match=message):
        stage(create_team(text, **keys))


def test_fit_key_is_independent_of_directory_and_line_endings(example):
    (example / "cart.urdf").write_text(CART, newline="\r\n")
    scenario = load_scenario(example / "carts.yaml", robots=8)
    assert scenario.teams[0].reduced["acceleration"] == pytest.approx(1.0, abs=0.05)
    assert scenario.teams[1].reduced["acceleration"] == pytest.approx(2.0, abs=0.2)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("cart.urdf", '"0.26 0.2', '"0.3 0.2'), ("carts.yaml", "turn_rate: 2.0", "turn_rate: 1.0")],
)
def test_a_changed_body_needs_a_new_fit(example, file, old, new):
    (example / file).write_text((example / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=r"team cart .* `marl fit`"):
        FastPhysics(load_scenario(example / "carts.yaml"))
