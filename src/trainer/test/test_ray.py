"""Jobs on a real two-node Ray cluster, in private namespaces. ray_driver.py runs them."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

HERE = Path(__file__).parent
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
TRIAL = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && mount -t tmpfs trial /dev/shm"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture(scope="module")
def seen(out, tmp_path_factory):
    if find_spec("ray") is None:
        pytest.skip("needs the `ray` extra")
    try:
        trial = [*UNSHARE, "sh", "-c", TRIAL]
        subprocess.run(trial, check=True, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"cannot make namespaces: {getattr(error, 'stderr', error)}")
    record = tmp_path_factory.mktemp("record") / "seen.json"
    cluster = ["timeout", "-s", "KILL", "280", *UNSHARE, "sh", HERE / "two_nodes.sh", out]
    driver = [sys.executable, HERE / "ray_driver.py", out, record]
    subprocess.run([*cluster, *driver], check=True, env=os.environ | {"PYTHON": sys.executable})
    return json.loads(record.read_text())


def test_files_go_out_and_come_back_with_no_shared_disk(seen, out):
    assert seen["first"]["look"]["sees"] == []
    assert (out / "look/deep/made").read_text() == "SENT"
    assert seen["left"] == []  # the retry removed the killed worker's temporary directory


def test_killed_workers_job_resumes_from_its_checkpoint(seen):
    assert seen["first"]["killed"] == "progress"


def test_a_lost_nodes_job_runs_on_the_other(seen):
    assert sorted(seen["node"].values()) == [1, 2]


def test_a_failed_job_keeps_its_files_and_is_the_only_one_to_run_again(seen, out):
    assert seen["first"]["fails"] == {"reason": f"see {out}/fails/saved"}
    assert seen["second"] == seen["first"] | {"fails": "half"}
    assert sorted(os.listdir(out / "fails")) == ["code_version.txt", "result.json", "saved"]


def test_ctrl_c_cancels_a_job_and_brings_back_what_it_saves(seen, out):
    assert seen["status"] == 130
    assert sorted(os.listdir(out / "stopped")) == ["code_version.txt", "saved"]
    assert os.listdir(out / "running") == os.listdir(out / "queued") == ["code_version.txt"]


def test_a_cluster_that_cannot_run_the_jobs_is_refused(seen, out):
    assert "no node with a CPU and a GPU" in seen["no GPU"]
    assert "Install marl-fleet 99 on every node" in seen["version"]
    assert not (out / "refused").exists()
