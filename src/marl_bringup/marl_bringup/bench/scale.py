"""The shipped Spread policy on fleets far larger than any that it was trained on."""

from marl_bringup.bench.command import start_marl
from marl_bringup.bench.figures import Figure, Figures, Setting

# Backend, robots and episodes. Those with no target show how time and memory grow.
FLEETS = (("pybullet", 64, 8), ("pybullet", 256, 2), ("fast", 1024, 2))
TENFOLD = (("fast", 40, 20), ("fast", 400, 2), ("fast", 4000, 2))
COVERAGE = 0.9


def scale(setting: Setting) -> Figures:
    for fleet in TENFOLD[:1] if setting.quick else (*FLEETS, *TENFOLD):
        backend, robots, episodes = fleet
        options = "--backend", backend, "--robots", robots, "--episodes", episodes
        with start_marl(setting.directory, "eval", "spread", *options, json_result=True) as command:
            result = command.wait_for_result()
        name = f"{robots:,} robots on {backend}"
        yield Figure(f"{name}, coverage", result["coverage"], COVERAGE if fleet in FLEETS else None)
        yield Figure(f"{name}, µs a robot and tick", 1e6 / result["ticks_per_second"] / robots)
        yield Figure(f"{name}, MB", command.peak_megabytes)
