"""The PyBullet world, and the ROS node that puts it behind topics."""

from marl_core import remove_working_directory

remove_working_directory(__name__)

from pathlib import Path  # noqa: E402

URDF_DIRECTORY = Path(__file__).with_name("urdf")  # the built-in bodies
