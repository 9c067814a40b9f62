"""Fixtures for tests that run real ROS processes. Every wait has a generous deadline."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from marl_core.fleet.domains import claim_free_domain
from marl_core.fleet.loopback import OVERRIDE, RANGE

DEADLINE = 120.0  # s, which only a failing test waits for
TEST_DOMAINS = range(40, 80)  # `marl eval` counts down from 100
SPREAD_LAUNCH = ["ros2", "launch", Path(__file__).parents[1] / "launch/spread_sim.launch.py"]

# Not `launch`: without ROS, that name finds our own folder.
needs_launch = pytest.mark.skipif(
    find_spec("launch_ros") is None, reason="needs launch_ros: source a ROS 2 distribution"
)


def pytest_itemcollected(item):
    """Mark every test that uses ROS as slow."""
    if "domain" in getattr(item, "fixturenames", ()):
        item.add_marker(pytest.mark.slow)


def wait_until(condition, pause=lambda: time.sleep(0.02)):
    """The first true value of `condition`."""
    deadline = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not so after {DEADLINE:g} s"
        pause()
    return value


class Child:
    """A process in a session of its own. A mark in its environment finds its orphans."""

    def __init__(self, command, folder, cwd, environment):
        self._mark = uuid.uuid4().hex
        self._log = folder / f"{self._mark}.log"
        environment = os.environ | environment | {"MARL_TEST_CHILD": self._mark}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                cwd=cwd,
                env={key: str(value) for key, value in environment.items() if value is not None},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self):
        return self.process.wait(DEADLINE)

    def wait_for_output(self, text):
        wait_until(lambda: text in self.output or self.process.poll() is not None)
        assert text in self.output

    def family(self):
        """It and all that it started, as far as they still run."""
        everyone = psutil.process_iter(["environ"], ad_value={})
        return [
            p for p in everyone if (p.info["environ"] or {}).get("MARL_TEST_CHILD") == self._mark
        ]

    def member(self, word):
        """The process of its family that has `word` among its arguments, once there is one."""

        def find():
            for process in self.family():
                with suppress(psutil.Error):
                    if word in process.cmdline():
                        return process

        return wait_until(find)

    def close(self):
        self.process.terminate()  # a killed node leaves its shared memory behind
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        print(self.process.args, self.output, sep="\n")


class Peer:
    """The test's own rclpy node. It works only inside `until` and `call`."""

    def __init__(self, domain):
        import rclpy
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.signals import SignalHandlerOptions

        self._context = rclpy.Context()
        rclpy.init(
            args=[],
            context=self._context,
            domain_id=domain,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        self.node = rclpy.create_node("test_peer", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)

    def record(self, message_type, topic, qos=1000):
        """A list to which each message of `topic` is added."""
        messages = []
        self.node.create_subscription(message_type, topic, lambda m: messages.append(m), qos)
        return messages

    def repeat(self, message_type, topic, make, qos=1):
        """Publish `make()` ten times a second, until the returned timer is cancelled."""
        publisher = self.node.create_publisher(message_type, topic, qos)
        return self.node.create_timer(0.1, lambda: publisher.publish(make()))

    def until(self, condition):
        return wait_until(condition, lambda: self._executor.spin_once(0.02))

    def listen(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def call(self, service_type, name, **request):
        """Ask until answered: DDS drops a response while the two ends are still matching."""
        client = self.node.create_client(service_type, name)
        self.until(client.service_is_ready)
        calls = []

        def ask():
            calls.append(client.call_async(service_type.Request(**request)))

        ask()
        again = self.node.create_timer(10.0, ask)
        self.until(lambda: any(call.done() for call in calls))
        again.cancel()
        return next(call.result() for call in calls if call.done())

    def close(self):
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()


@pytest.fixture
def domain(monkeypatch, tmp_path):
    """A free domain on the loopback interface, for this test and its children."""
    with claim_free_domain(TEST_DOMAINS, purpose="test") as number:
        monkeypatch.setenv("ROS_DOMAIN_ID", str(number))
        monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path / "ros_log"))
        monkeypatch.setenv(RANGE, "LOCALHOST")
        for name in (OVERRIDE, "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
            monkeypatch.delenv(name, raising=False)
        yield number


@pytest.fixture
def peer(domain):
    peer = Peer(domain)
    yield peer
    peer.close()


@pytest.fixture
def spawn(domain, tmp_path):
    """Starts a Child in `tmp_path`. Keywords set environment variables, or with None unset them."""
    with ExitStack() as children:

        def start(*command, cwd=tmp_path, **environment):
            child = Child(command, tmp_path, cwd, environment)
            children.callback(child.close)
            return child

        yield start


@pytest.fixture
def start_node(spawn):
    """Starts `python -m module` with keywords as its ROS parameters. None leaves one out."""

    def start(module, namespace="/", **parameters):
        command = [sys.executable, "-m", module, "--ros-args", "-r", f"__ns:={namespace}"]
        for name, value in parameters.items():
            if value is not None:
                command += ["-p", f"{name}:={json.dumps(value, default=str)}"]
        return spawn(*command)

    return start


@pytest.fixture
def marl(spawn):
    """Starts the `marl` command."""
    return lambda *words, **options: spawn(sys.executable, "-m", "marl_bringup", *words, **options)


@pytest.fixture
def scenario_file(tmp_path):
    """Writes a short Spread for `uav0` and `rover0`, with keywords in place of its keys."""

    def write(**keys):
        teams = [{"name": b, "body": b, "role": "agent", "count": 1} for b in ("uav", "rover")]
        scenario = {"format": 1, "task": "spread", "episode_seconds": 2, "teams": teams}
        path = tmp_path / "short.yaml"
        path.write_text(json.dumps(scenario | keys))
        return path

    return write


@pytest.fixture
def probe_policy(tmp_path):
    """Writes a policy whose action shows what it was given. Keywords replace its metadata.

    action = bias + 0.1 * (own velocity + the sum of position + velocity over all other rows)
    """
    import numpy as np
    from onnx import helper, numpy_helper, parser

    def write(name="probe.onnx", bias=(0.5, 0.0), **metadata):
        model = parser.parse_model("""
            <ir_version: 8, opset_import: ["" : 18]>
            probe (float[B, 4] self_state, float[B, E, 4] entities, bool[B, E] mask)
                => (float[B, 2] action) {
                real = Unsqueeze(mask, last)
                rows = Where(real, entities, zero)
                total = ReduceSum<keepdims = 0>(rows, middle)
                others = MatMul(total, from_others)
                own = MatMul(self_state, from_self)
                action = Sum(bias, own, others)
            }""")
        tenth = np.eye(2, dtype=np.float32) / 10
        constants = {
            "last": np.array([2]),
            "middle": np.array([1]),
            "zero": np.zeros(1, np.float32),
            "from_others": np.vstack([tenth, tenth]),
            "from_self": np.vstack([0 * tenth, tenth]),
            "bias": np.array(bias, np.float32),
        }
        model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
        info = {
            "format": 1,
            "task": "spread",
            "control_rate_hz": 10,
            "acts_for": ["agent"],
            "roles": ["agent", "landmark"],
            "columns": ["x", "y", "vx", "vy"],
        }
        helper.set_model_props(model, {"marl_policy": json.dumps(info | metadata)})
        path = tmp_path / name
        path.write_bytes(model.SerializeToString())
        return path

    return write
