"""Score a policy file in mpe2's own simple_spread, beside the scripted controller.

python benchmarks/score_in_mpe2.py models/mpe_spread.onnx 1000
"""

import argparse

from marl_bringup.bench.in_mpe2 import compare
from marl_bringup.shipped import find_scenario
from marl_core.control.policy_file import Policy
from marl_core.errors import InputError
from marl_core.scenario_file import load_scenario


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", help="an ONNX policy file")
    parser.add_argument("episodes", type=int, nargs="?", default=1000, help="default: 1000")
    options = parser.parse_args()
    if options.episodes < 2:
        parser.error(f"an interval needs at least 2 episodes, not {options.episodes}")
    try:
        scenario = load_scenario(find_scenario("mpe_spread"))
        results = compare(Policy.load(options.file), scenario, options.episodes)
    except InputError as error:
        parser.error(str(error))
    print(f"return per agent, with its 95% interval over {options.episodes} episodes")
    for name, result in results.items():
        print(f"  {name:<10} {result['mean']:7.3f} ± {result['ci95']:.3f}")


if __name__ == "__main__":
    main()
