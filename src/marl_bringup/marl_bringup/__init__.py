"""The fleet plan and the `marl` command, with the shipped launch files, models and scenarios."""

from marl_core import remove_working_directory

remove_working_directory(__name__)
