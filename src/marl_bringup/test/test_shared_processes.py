"""Several policy nodes in one process."""

import json
import signal

import pytest
from geometry_msgs.msg import Twist, TwistStamped
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter

from marl_bringup.job import Job
from marl_bringup.plan import plan_fleet
from marl_core.errors import InputError
from ros_harness import SPREAD_LAUNCH, needs_launch, wait_until

NAMES = ["uav0", "uav1", "rover0", "rover1"]


@pytest.mark.parametrize(("robots", "asked"), [(4, None), (4, 9), (7, 3), (64, None), (100, 31)])
def test_a_plan_has_each_robots_node_once(robots, asked):
    job = Job.create("spread", robots=robots)
    simulator, *processes = plan_fleet(job, lockstep=True, processes=asked)
    names = [n for p in processes for n in json.loads(p.parameters.get("nodes", "0")) or [p.label]]
    assert sorted(names) == sorted(robot.name for robot in job.scenario.robots)
    assert simulator.parameters["processes"] == len(processes) <= 31
    assert len(processes) == min(asked or robots, robots) or (robots, asked) == (64, None)


def test_more_processes_than_discovery_finds_are_refused():
    with pytest.raises(InputError, match="at most 31, not 40"):
        plan_fleet(Job.create("spread", robots=64), lockstep=True, processes=40)


@pytest.mark.parametrize("by", ["marl", pytest.param("launch", marks=needs_launch)])
def test_each_is_still_a_robot_of_its_own(by, marl, spawn, peer, probe_policy):
    commands = {name: peer.record(TwistStamped, f"/{name}/cmd_vel") for name in NAMES}
    if by == "marl":
        fleet = marl("sim", "spread", "--processes", 1, "--episodes", 99, "--policy", "random")
    else:
        fleet = spawn(*SPREAD_LAUNCH, "processes:=1", "policy:=random")
    peer.until(lambda: all(len(each) > 5 for each in commands.values()))
    heard = peer.node.get_subscriber_names_and_types_by_node("policy_node", "/uav0")
    assert {topic for topic, _ in heard if not topic.startswith("/fleet/")} == {
        *(f"/{name}/odom" for name in NAMES),
        *("/world/entities", "/world/tick"),
    }

    assert marl("swap", probe_policy(), "--robot", "uav1", "--robot", "rover0").wait() == 0
    disarm = [Parameter("armed", value=False).to_parameter_msg()]
    answer = peer.call(SetParameters, "/rover1/policy_node/set_parameters", parameters=disarm)
    assert answer.results[0].successful
    status = marl("status", "--json")
    assert status.wait() == 0
    robots = json.loads(status.output)
    assert [robots[name]["policy"] == "random" for name in NAMES] == [True, False, False, True]
    assert [robots[name]["armed"] for name in NAMES] == [True, True, True, False]
    assert robots["uav0"]["peers"] == sorted(NAMES[1:])

    fleet.signal(signal.SIGINT)
    peer.until(lambda: fleet.process.poll() is not None)
    wait_until(lambda: not fleet.family())
    peer.until(lambda: all(each[-1].twist == Twist() for each in commands.values()))
