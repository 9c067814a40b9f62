"""What the live page costs a fleet: ticks a second and CPU time, with and without it.

    python benchmarks/view_cost.py --robots 4 16

A websocket client stands in for the browser, whose drawing is not counted. Each run is measured
over the same number of seconds, once the fleet moves and the client gets frames.
"""

import argparse
import re
import statistics
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import psutil
import viser
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from marl_bringup.bench.command import start_marl
from marl_bringup.plan import VIEWER_NODE

SETTLE_SECONDS = 3
MODES = ("real-time", "lockstep")
CAMERA = {  # viser counts a client from its first camera
    "type": "ViewerCameraMessage",
    "wxyz": [1.0, 0.0, 0.0, 0.0],
    "position": [1.0, 1.0, 1.0],
    "look_at": [0.0, 0.0, 0.0],
    "up_direction": [0.0, 0.0, 1.0],
    "fov": 1.0,
    "near": 0.1,
    "far": 100.0,
    "image_height": 720,
    "image_width": 1280,
}


def drain(client, sizes: list[int]) -> None:
    with suppress(ConnectionClosed):
        sizes.extend(len(message) for message in client)


def sample(nodes: list[psutil.Process], report: Path, sizes: list[int]) -> dict[str, float]:
    totals = {"viewer": 0.0, "others": 0.0}
    for node in nodes:
        totals["viewer" if VIEWER_NODE in node.cmdline() else "others"] += sum(node.cpu_times()[:2])
    ticks = report.read_text().count('{"tick"')
    return totals | {"ticks": ticks, "bytes": sum(sizes), "seconds": time.monotonic()}


def measure(words: list[str], view: bool, seconds: float) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        sizes = []
        arguments = ["sim", *words, "--episodes", 100_000, *["--view", "--port", 0] * view]
        # The simulator writes its report under TMPDIR.
        run = stack.enter_context(start_marl(Path.cwd(), *arguments, TMPDIR=directory))
        run.wait_until_ready()
        if view:
            run.wait_for_output("Watch at")
            address = re.search(r"127\.0\.0\.1:\d+", run.output)[0]
            protocol = f"viser-v{viser.__version__}"
            client = stack.enter_context(
                connect(f"ws://{address}", subprotocols=[protocol], max_size=None, proxy=None)
            )
            client.send(msgspec.msgpack.encode(CAMERA))
            threading.Thread(target=drain, args=[client, sizes], daemon=True).start()
        time.sleep(SETTLE_SECONDS)
        nodes, (report,) = (
            psutil.Process(run.process.pid).children(),
            Path(directory).glob("marl-*/report"),
        )
        before = sample(nodes, report, sizes)
        time.sleep(seconds)
        spent = {key: value - before[key] for key, value in sample(nodes, report, sizes).items()}
    if view and not spent["bytes"]:
        sys.exit("the client got no frames")
    return {
        "ticks/s": spent["ticks"] / spent["seconds"],
        "fleet ms/tick": 1e3 * spent["others"] / spent["ticks"],
        "viewer CPU s/s": spent["viewer"] / spent["seconds"],
        "page kB/s": spent["bytes"] / 1e3 / spent["seconds"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scenario", default="spread")
    parser.add_argument("--robots", type=int, nargs="+", default=[4])
    parser.add_argument("--seconds", type=float, default=20, help="of each run")
    parser.add_argument("--repeats", type=int, default=3, help="pairs of runs; it prints medians")
    parser.add_argument("--mode", choices=MODES, action="append", help="default: both")
    options = parser.parse_args()
    for robots in options.robots:
        for mode in options.mode or MODES:
            words = [options.scenario, "--robots", str(robots)] + ["--lockstep"] * (
                mode == "lockstep"
            )
            pairs = [
                [measure(words, view, options.seconds) for view in (False, True)]
                for _ in range(options.repeats)
            ]
            print(f"{f'{robots} robots, {mode}':24}{'without':>10}{'with':>10}")
            for key in pairs[0][0]:
                medians = (
                    statistics.median(run[key] for run in runs) for runs in zip(*pairs, strict=True)
                )
                print(f"  {key:22}" + "".join(f"{median:10.3f}" for median in medians))
            losses = (f"{1 - seen['ticks/s'] / plain['ticks/s']:.1%}" for plain, seen in pairs)
            print(f"  speed lost in each pair: {', '.join(losses)}", flush=True)


if __name__ == "__main__":
    main()
