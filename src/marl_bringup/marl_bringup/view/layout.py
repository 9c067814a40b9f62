"""The RViz layout, and the topic that it shows."""

import shutil
from pathlib import Path

from marl_core.errors import InputError

LAYOUT = Path(__file__).with_name("fleet.rviz")
MARKERS_TOPIC = "/fleet/markers"


def rviz_command() -> list[str]:
    if not (program := shutil.which("rviz2")):
        raise InputError("rviz: rviz2 is not on PATH. Install your ROS 2 distribution's package")
    return [program, "-d", str(LAYOUT)]
