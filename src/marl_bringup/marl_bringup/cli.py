"""The `marl` command. Each verb imports its work only when it runs, so that help is instant."""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Sequence

from marl_bringup.verbs import (
    arm,
    bench,
    doctor,
    evaluate,
    fault,
    fit,
    inspect,
    replay,
    reproduce,
    robot,
    sim,
    status,
    stop,
    swap,
    sweep,
    train,
    view,
)
from marl_core.errors import InputError, RunError
from marl_core.signals import Interrupted

VERBS = {
    "sim": sim,
    "eval": evaluate,
    "train": train,
    "sweep": sweep,
    "reproduce": reproduce,
    "robot": robot,
    "view": view,
    "replay": replay,
    "status": status,
    "swap": swap,
    "arm": arm,
    "stop": stop,
    "fault": fault,
    "inspect": inspect,
    "doctor": doctor,
    "fit": fit,
    "bench": bench,
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="marl", description="Train, test and run decentralised multi-robot policies."
    )
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for name, verb in VERBS.items():
        verb.add_arguments(verbs.add_parser(name, help=verb.__doc__, description=verb.__doc__))
    options = parser.parse_args(arguments)
    if arguments is None:  # as a command, it lets no child import from the working directory
        os.environ["PYTHONSAFEPATH"] = "1"
    return report_errors(lambda: VERBS[options.verb].run(options))


def report_errors(work: Callable[[], None]) -> int:
    """Do `work`, and return the exit status: 2 for bad input, 1 for a failed run."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the arrays are small; processes are many
    try:
        work()
        sys.stdout.flush()
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except Interrupted as interruption:
        print(interruption, file=sys.stderr)
        return interruption.status
    except BrokenPipeError:  # its reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
