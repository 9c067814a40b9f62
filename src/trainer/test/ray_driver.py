"""What test_ray.py runs beside the cluster. It writes all that it sees into a JSON file."""

import json
import os
import signal
import sys
import threading
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

from marl_core.errors import InputError, RunError
from marl_core.signals import Interrupted, StopRequest
from trainer.experiments.jobs import Pool, run_jobs

ADDRESS = "127.0.0.1:6379"
TALLIES = Path("/dev/shm")  # the test's own channel, which two_nodes.sh makes private


def tally(name):
    with open(TALLIES / name, "a") as log:
        log.write("x")
    return (TALLIES / name).stat().st_size


def look(out, folder):
    (folder / "deep").mkdir()
    (folder / "deep/made").write_text((folder / "given").read_text().upper())
    return {"tries": tally(folder.name), "sees": os.listdir(out)}


def kill_worker_after_checkpoint(directory):
    """The first attempt is killed once the driver has its checkpoint."""
    if tally(directory.name) == 1:
        (directory / "checkpoint.pt").write_text("progress")
        while not (TALLIES / "received").exists():
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGKILL)
    return (directory / "checkpoint.pt").read_text()


def report_when_received(path):
    while not path.exists():
        time.sleep(0.02)
    tally("received")


def fails_once(folder):
    if (folder / "saved").exists():
        return (folder / "saved").read_text()
    (folder / "saved").write_text("half")
    raise RunError(f"see {folder / 'saved'}")


def stopped(driver, folder):
    with StopRequest() as stop:  # as a training does
        os.kill(driver, signal.SIGINT)
        while not stop:
            time.sleep(0.02)
        (folder / "saved").write_text("on the way out")
    raise Interrupted(stop, "stopped")


def lose_the_second_node(folder):
    """Two of these wait for each other, so each node has one."""
    tries = tally(folder.name)
    tally("met")
    while (TALLIES / "met").stat().st_size < 2:
        time.sleep(0.02)
    if os.environ["NODE"] == "second":
        os.kill(os.getppid(), signal.SIGKILL)  # the node's raylet
        time.sleep(600)
    return tries


def refusal(out, pool):
    try:
        run_jobs({"refused": kill_worker_after_checkpoint}, out, pool)
    except InputError as error:
        return str(error)


def main(out, record):
    pool, seen = Pool(ray=ADDRESS), {}
    (out / "look").mkdir()
    (out / "look/given").write_text("sent")
    threading.Thread(
        target=report_when_received, args=[out / "killed/checkpoint.pt"], daemon=True
    ).start()
    jobs = {"fails": fails_once, "killed": kill_worker_after_checkpoint, "look": partial(look, out)}
    seen["first"], seen["second"] = run_jobs(jobs, out, pool), run_jobs(jobs, out, pool)
    seen["left"] = [path.name for path in TALLIES.glob("marl-worker-*/*")]
    try:
        slow = dict.fromkeys(("running", "queued"), lambda _: time.sleep(600))
        run_jobs({"stopped": partial(stopped, os.getpid()), **slow}, out, pool)
    except Interrupted as interruption:
        seen["status"] = interruption.status
    seen["no GPU"] = refusal(out, Pool(ray=ADDRESS, device="cuda"))
    with patch("marl_core.version.compute_code_version", lambda: "99"):
        seen["version"] = refusal(out, pool)
    seen["node"] = run_jobs(dict.fromkeys("ab", lose_the_second_node), out, pool)
    record.write_text(json.dumps(seen, default=vars))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
