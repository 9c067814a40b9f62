"""What a fleet sends to the network, counted in a namespace whose one route leads nowhere."""

import os
import re
import subprocess
import sys

import pytest

from marl_core.errors import InputError
from marl_core.fleet.loopback import OVERRIDE, RANGE, confine_discovery
from ros_harness import SPREAD_LAUNCH, needs_launch

UNSHARE = ["unshare", "--map-root-user", "--net"]
# Without IPv6 and snooping the kernel sends nothing itself. An empty bridge is as good as a dummy.
NETWORK = """
set -e
PATH=$PATH:/usr/sbin:/sbin
[ ! -d /proc/sys/net/ipv6 ] || echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6
ip link set lo up
ip link add lab type dummy 2>/dev/null || ip link add lab type bridge mcast_snooping 0
ip link set lab up multicast on
ip address add 192.0.2.2/24 dev lab
ip route add default via 192.0.2.1
"$@"
cat /proc/net/dev
"""
UNSET = dict.fromkeys(
    [RANGE, OVERRIDE, "ROS_DISTRO", "ROS_LOCALHOST_ONLY", "ORT_DISABLE_TELEMETRY"]
)
SOURCED = {"ROS_DISTRO": "jazzy", RANGE: "SUBNET"}  # what a distribution's setup.bash sets
REMOTE_PEER_PROFILE = """<profiles xmlns="http://www.eprosima.com">
<participant profile_name="remote" is_default_profile="true"><rtps><builtin><initialPeersList>
<locator><udpv4><address>192.0.2.1</address></udpv4></locator>
</initialPeersList></builtin></rtps></participant></profiles>"""


@pytest.fixture
def packets_sent(spawn, scenario_file):
    try:
        trial = [*UNSHARE, "sh", "-c", NETWORK, "sh", "true"]
        subprocess.run(trial, check=True, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"cannot make a network namespace: {getattr(error, 'stderr', error)}")

    def count(environment, fleet=None):
        fleet = fleet or [sys.executable, "-m", "marl_bringup", "sim", scenario_file()]
        child = spawn(*UNSHARE, "sh", "-c", NETWORK, "sh", *fleet, **UNSET | environment)
        assert child.wait() == 0
        counters = re.search(r"lab:(.*)", child.output)[1].split()
        return int(counters[9])

    return count


@pytest.mark.parametrize("environment", [{}, SOURCED], ids=["unset", "sourced"])
def test_by_default_nothing_leaves_loopback(packets_sent, environment):
    assert packets_sent(environment) == 0


@needs_launch
def test_nothing_leaves_loopback_from_a_launch_file(packets_sent, scenario_file):
    assert (
        packets_sent(SOURCED, [*SPREAD_LAUNCH, f"scenario:={scenario_file()}", "episodes:=1"]) == 0
    )


@pytest.mark.parametrize(
    "environment", [{RANGE: "SUBNET"}, SOURCED | {OVERRIDE: "SUBNET"}], ids=["plain", "sourced"]
)
def test_asking_for_the_subnet_does_send(packets_sent, environment):
    assert packets_sent(environment) > 0


def test_profile_in_working_directory_is_not_loaded(packets_sent, tmp_path):
    for name in ("DEFAULT_FASTDDS_PROFILES.xml", "DEFAULT_FASTRTPS_PROFILES.xml"):
        (tmp_path / name).write_text(REMOTE_PEER_PROFILE)
    assert packets_sent({"SKIP_DEFAULT_XML_FILE": None}) == 0


@pytest.mark.parametrize("discovery_range", ["", "LOCALHOST", "OFF", "subnet"])
@pytest.mark.parametrize("middleware", ["rmw_zenoh_cpp", "rmw_unknown"])
def test_unconfinable_middleware_needs_network_range(middleware, discovery_range, monkeypatch):
    monkeypatch.setattr(os, "environ", {OVERRIDE: discovery_range} | SOURCED)
    assert confine_discovery("rmw_cyclonedds_cpp") == (discovery_range or "LOCALHOST")
    with pytest.raises(InputError, match=f"{middleware} cannot be confined"):
        confine_discovery(middleware)
    os.environ[OVERRIDE] = "SUBNET"
    assert confine_discovery(middleware) == "SUBNET"


@pytest.mark.parametrize("command", [["sim", "spread"], ["status"]], ids=["sim", "status"])
def test_commands_do_not_start_under_zenoh(marl, command):
    child = marl(*command, RMW_IMPLEMENTATION="rmw_zenoh_cpp")
    assert child.wait() == 2
    assert "error: middleware rmw_zenoh_cpp cannot be confined" in child.output
