"""The wall time of each command, from the start of its process."""

from marl_bringup.bench.command import claim_bench_domain, start_marl
from marl_bringup.bench.figures import Figure, Figures, Setting
from marl_bringup.shipped import MODELS

FAULT_OPTIONS = "--fault food0:zero --loss 0.3 --delay 0.2 --safety"
STANDALONE_COMMANDS = (
    "--help",
    "inspect spread.onnx",
    "doctor",
    "fit",
    "eval spread --backend fast --episodes 1",
    "eval spread --backend fast",
    "eval tag --backend fast",
    "eval rescue --backend fast",
    f"eval rescue --backend fast {FAULT_OPTIONS}",
    "eval rescue --backend fast --robots 40 --episodes 20",
    "eval spread --episodes 32",
    "eval tag --episodes 16",
    "sim rescue --lockstep",
    "sim rescue --lockstep --record bag",
    "sim rescue --lockstep --gif run.gif",
    "sim rescue --lockstep --robots 32 --record large",
    "replay bag --policy rescue.onnx",
    "replay large --policy rescue.onnx",
)
FLEET_COMMANDS = ("status", "swap spread.onnx", "fault uav0 zero", "stop", "stop --release", "arm")


def commands(setting: Setting) -> Figures:
    for name in ("spread.onnx", "rescue.onnx"):
        (setting.directory / name).write_bytes((MODELS / name).read_bytes())
    with claim_bench_domain() as domain:
        for words in STANDALONE_COMMANDS[:2] if setting.quick else STANDALONE_COMMANDS:
            yield Figure(f"marl {words}, s", _time_command(words, setting, domain))
        for robots in (2,) if setting.quick else (4, 64):
            options = "--robots", robots, "--episodes", 99
            with start_marl(
                setting.directory, "sim", "spread", *options, ROS_DOMAIN_ID=domain
            ) as fleet:
                fleet.wait_until_ready()
                for words in FLEET_COMMANDS:
                    name = f"marl {words}, {robots} robots, s"
                    yield Figure(name, _time_command(words, setting, domain))


def _time_command(words: str, setting: Setting, domain: int) -> float:
    with start_marl(setting.directory, *words.split(), ROS_DOMAIN_ID=domain) as command:
        return command.wait()
