"""Time `marl swap` on a simulated fleet in real time, and count the control ticks that it costs.

    python benchmarks/swap_fleet.py ROBOTS SWAPS FILE FILE

It swaps the two files in turn. A tick is missed if a robot's `cmd_vel` never answers its odometry.
"""

import itertools
import statistics
import sys
import time
from pathlib import Path

import psutil
from geometry_msgs.msg import TwistStamped
from rclpy.qos import QoSProfile

from marl_bringup.bench.command import start_marl
from marl_bringup.domains import temporary_node
from marl_bringup.job import Job
from marl_core.fleet.cdr import SECOND, unpack_twist_stamped
from marl_core.fleet.domains import claim_free_domain
from marl_core.fleet.polled_subscription import PolledSubscription

SCENARIO = "spread"
SETTLE_SECONDS = 3


def main(robots, swaps, files):
    scenario = Job.create(SCENARIO, robots=robots).scenario
    period = round(SECOND / scenario.control_rate_hz)
    with claim_free_domain(purpose="benchmark") as domain, temporary_node(domain, "bench") as node:
        queue = QoSProfile(depth=1000)
        inboxes = [
            PolledSubscription(node, TwistStamped, f"/{r.name}/cmd_vel", queue, None)
            for r in scenario.robots
        ]
        stamps = [set() for _ in inboxes]

        def collect():
            for inbox, seen in zip(inboxes, stamps, strict=True):
                while taken := inbox.take():
                    seen.add(unpack_twist_stamped(taken[0])[0] // period)

        words = ["sim", SCENARIO, "--robots", str(robots), "--episodes", "10000"]
        with start_marl(Path.cwd(), *words, ROS_DOMAIN_ID=domain) as fleet:
            fleet.wait_until_ready()
            while not all(stamps) and fleet.running:
                time.sleep(0.5)
                collect()
            time.sleep(SETTLE_SECONDS)
            collect()
            first, seconds, memory = max(map(max, stamps)), [], []
            nodes = [
                p
                for p in psutil.Process(fleet.process.pid).children()
                if "marl_policy_node" in " ".join(p.cmdline()[:3])
            ]
            for file in itertools.islice(itertools.cycle(files), swaps):
                with start_marl(Path.cwd(), "swap", file, ROS_DOMAIN_ID=domain) as swap:
                    seconds.append(swap.wait())
                memory.append(max(p.memory_info().rss for p in nodes) / 2**20)
                collect()
    ticks = range(first, min(map(max, stamps)))
    missed = sum(tick not in seen for seen in stamps for tick in ticks)
    print(f"{swaps} swaps of {robots} robots")
    print(f"seconds: median {statistics.median(seconds):.2f}, most {max(seconds):.2f}")
    print(f"missed: {missed} of {len(ticks) * robots} robot ticks")
    marks = sorted({min(10, swaps), (swaps + 1) // 2, swaps})
    print("largest node:", ", ".join(f"{memory[n - 1]:.1f} MiB after {n}" for n in marks))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
