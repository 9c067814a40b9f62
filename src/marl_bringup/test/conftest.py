import json
import sys
from pathlib import Path

import psutil
import pytest

from ros_harness import wait_until

TOY_BASE = Path(__file__).parents[3] / "test/toy_base.py"
# `marl`, which suspends itself between the two phases of a swap.
PAUSING = """
import os, signal, sys
from marl_bringup import cli
from marl_bringup.live import swap
commit = swap._commit
swap._commit = lambda *given: os.kill(os.getpid(), signal.SIGSTOP) or commit(*given)
sys.exit(cli.main())
"""


@pytest.fixture
def toy_base(spawn, tmp_path):
    """Starts a toy base. Returns a function that gives its log's rows so far."""

    def start(name, *prefix, **environment):
        log = tmp_path / f"{name}.commands"
        log.touch()
        spawn(*prefix, sys.executable, TOY_BASE, name, log, **environment)
        return lambda: [list(map(float, line.split())) for line in log.read_text().split("\n")[:-1]]

    return start


@pytest.fixture
def operator(spawn):
    """Makes a function that runs `marl` to its end, checks its status, and returns its output."""

    def make(*prefix, **environment):
        def run(*words, status=0, midway=None):
            program = ["-c", PAUSING] if midway else ["-m", "marl_bringup"]
            child = spawn(*prefix, sys.executable, *program, *words, **environment)
            if midway:
                process = psutil.Process(child.process.pid)
                wait_until(
                    lambda: process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
                )
                midway()
                process.resume()
            assert status in (child.wait(), None)
            assert "Traceback" not in child.output
            return child.output

        def survey(key):
            """Each robot's `key` in `marl status`, or None for one that does not answer."""
            output = run("status", "--json", status=None)
            robots = (
                json.JSONDecoder().raw_decode(output[output.index("{") :])[0]
                if "{" in output
                else {}
            )
            return {name: status and status[key] for name, status in robots.items()}

        run.survey = survey
        return run

    return make
