"""What marl_core does to the process and the disk that it runs on."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from marl_core import worker_pool
from marl_core.files import write_atomically
from marl_core.signals import Interrupted, StopRequest

WATCH_IMPORTS = """
import os, sys

class Watcher:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)  # so that it never loads, whatever the answer

sys.meta_path.insert(0, Watcher())
import marl_core.control.policy_file
"""


def python(code, environment=None):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, check=True, timeout=120
    ).stdout


def test_telemetry_is_off_before_onnxruntime_is_first_imported():
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    assert python(WATCH_IMPORTS, environment) == "1\n"


def test_running_policies_imports_nothing_heavy():
    modules = python("import sys, marl_core.env.controllers; print(*sys.modules)").split()
    assert "onnxruntime" in modules
    assert not {"scipy", "torch", "pybullet", "rclpy"} & set(modules)


def test_an_atomic_write_leaves_one_file_and_does_not_disturb_a_reader(tmp_path):
    path = tmp_path / "file"
    write_atomically(path, b"old")
    with open(path, "rb") as reader:
        write_atomically(path, b"new")
        assert reader.read() == b"old"
    assert path.read_bytes() == b"new"
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_that_fails_half_way_keeps_the_old_content(tmp_path):
    path = tmp_path / "file"
    write_atomically(path, b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            write_atomically(path, bytes(2000))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_becomes_a_request_and_the_old_handler_comes_back(number, status):
    before = signal.getsignal(number)
    with StopRequest() as stop:
        assert not stop
        signal.raise_signal(number)
        signal.raise_signal(number)
    assert stop and Interrupted(stop, "").status == status
    assert signal.getsignal(number) == before


def test_worker_pool_kills_worker_that_ignores_sigterm(monkeypatch):
    def ignore_sigterm():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        yield os.getpid()
        signal.pause()

    monkeypatch.setattr(worker_pool, "GRACE_SECONDS", 0.1)
    pool = worker_pool.WorkerPool()
    pool.start("worker", ignore_sigterm)
    ((_, process_id),) = pool.receive(timeout=120)
    pool.close()
    assert not os.path.exists(f"/proc/{process_id}")
