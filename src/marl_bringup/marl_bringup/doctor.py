"""The checks of `marl doctor`. Each runs in a process of its own, where it may crash or hang."""

import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec

from marl_core.fleet.domains import current_domain
from marl_core.fleet.loopback import confine_discovery
from marl_core.signals import StopRequest

SECONDS = 30
DISCOVERY_SECONDS = 15
OLDEST, NEWEST = (3, 12), (3, 14)
MESSAGES = "diagnostic_msgs geometry_msgs nav_msgs rcl_interfaces std_msgs visualization_msgs"


def _python() -> str:
    found = f"{platform.python_version()} on {platform.system()}, {sys.executable}"
    if not OLDEST <= sys.version_info[:2] <= NEWEST or sys.platform != "linux":
        raise RuntimeError(found)
    return found


def _rclpy() -> str:
    import rclpy.utilities

    for package in MESSAGES.split():
        __import__(f"{package}.msg")
    wheels, distribution = find_spec("ros_wheels_bootstrapper"), os.environ.get("ROS_DISTRO")
    if wheels and distribution:
        raise RuntimeError(f"the community wheels shadow the sourced {distribution}")
    if not find_spec("rclpy.event_handler"):
        raise RuntimeError(f"{distribution} is older than Jazzy")
    middleware = rclpy.utilities.get_rmw_implementation_identifier()
    return f"{distribution or 'community wheels'}, {middleware}"


def _discovery() -> str:
    """A second process publishes on a topic of its own, in the domain that nodes would use."""
    import rclpy
    from std_msgs.msg import String

    from marl_bringup.domains import temporary_node

    where, heard = f"domain {current_domain()}, range {confine_discovery()}", list[String]()
    with temporary_node(current_domain(), "_marl_doctor") as node:
        node.create_subscription(String, f"/_marl_doctor/p{os.getpid()}", heard.append, 1)
        executor = rclpy.executors.SingleThreadedExecutor(context=node.context)
        executor.add_node(node)
        with subprocess.Popen([sys.executable, "-P", "-m", __spec__.name, "talk"]) as talker:
            while not heard and talker.poll() is None:
                executor.spin_once(0.1)
            talker.terminate()
    if not heard:
        raise RuntimeError(f"two processes did not find each other in {where}")
    return f"two processes found each other in {where}"


def _talk() -> str:
    from std_msgs.msg import String

    from marl_bringup.domains import temporary_node

    with StopRequest() as stop, temporary_node(current_domain(), "_marl_doctor_talker") as node:
        publisher = node.create_publisher(String, f"/_marl_doctor/p{os.getppid()}", 1)
        deadline = time.monotonic() + DISCOVERY_SECONDS
        while not stop and time.monotonic() < deadline:
            publisher.publish(String())
            time.sleep(0.05)
    return ""


def _onnxruntime() -> str:
    import onnxruntime

    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 22):
        raise RuntimeError(f"{onnxruntime.__version__} is older than 1.22")
    return str(onnxruntime.__version__)


def _models() -> str:
    from marl_bringup.job import Job
    from marl_bringup.shipped import SCENARIOS

    names = sorted(path.stem for path in SCENARIOS.glob("*.yaml"))
    if not names:
        raise RuntimeError(f"{SCENARIOS} has no scenarios")
    files = {file for name in names for file in Job.create(name).policies.values()}
    return f"{len(files)} policies for {len(names)} scenarios load and run"


# Each check, the one that it needs, and how to mend it.
CHECKS: dict[str, tuple[Callable[[], str], str, str]] = {
    "python": (_python, "", "Use Python 3.12 to 3.14 on Linux. `make sim` selects one"),
    "rclpy": (
        _rclpy,
        "",
        "Source ROS 2 Jazzy or later, or none, and then run `make sim` or `make robot` in the "
        "checkout. That builds .venv on the distribution, or on the community wheels",
    ),
    "discovery": (
        _discovery,
        "rclpy",
        "Bring the loopback interface up, let the firewall pass UDP on it, keep /dev/shm "
        "writable, and unset ROS_DISCOVERY_SERVER, any DDS profile, and a range of OFF",
    ),
    "onnxruntime": (_onnxruntime, "", "Run: python -m pip install --upgrade onnxruntime"),
    "models": (
        _models,
        "onnxruntime",
        "Restore the files with `git checkout models scenarios`, or install marl-fleet again",
    ),
}


def examine() -> Iterator[tuple[str, bool, str]]:
    """Each check's name, whether it passed, and what it found or how to mend it."""
    failed = set()
    for name, (_, needs, remedy) in CHECKS.items():
        fine, text = (
            (False, f"not tried, since it needs {needs}") if needs in failed else _run(name)
        )
        if not fine:
            text += f"\n{'':21}{remedy}" * (needs not in failed)
            failed.add(name)
        yield name, fine, text


def _run(name: str) -> tuple[bool, str]:
    command = [sys.executable, "-P", "-m", __spec__.name, name]
    try:
        ended = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        return False, f"it hung for {SECONDS} s"
    lines = (ended.stderr if ended.returncode else ended.stdout).strip().splitlines()
    text = lines[-1] if lines else f"it ended with status {ended.returncode}"
    return not ended.returncode, re.sub(r"^(RuntimeError|[\w.]+InputError): ", "", text)


if __name__ == "__main__":
    print(_talk() if sys.argv[1] == "talk" else CHECKS[sys.argv[1]][0](), end="")
