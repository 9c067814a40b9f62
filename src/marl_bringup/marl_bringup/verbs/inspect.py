"""Check a policy file, and show what it is for."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="an ONNX policy file")


def run(options: argparse.Namespace) -> None:
    from marl_bringup.report import describe_policy
    from marl_core.control.policy_file import Policy

    policy = Policy.load(options.file)
    policy.check_latency()
    print(describe_policy(policy))
