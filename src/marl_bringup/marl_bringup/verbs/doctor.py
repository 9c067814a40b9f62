"""Check this installation, and say how to mend what is wrong."""

import argparse

from marl_core.errors import RunError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def run(options: argparse.Namespace) -> None:
    from marl_bringup.doctor import examine

    failed = []
    for name, fine, text in examine():
        print(f"{'ok' if fine else 'FAILED':7} {name:12} {text}", flush=True)
        failed += [name] * (not fine)
    if failed:
        raise RunError(f"mend {', '.join(failed)}")
