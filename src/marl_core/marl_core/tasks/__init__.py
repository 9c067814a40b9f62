"""The tasks that a scenario can name, and what a user's own is written with."""

from marl_core.plugins import load_plugin
from marl_core.tasks.rescue import Rescue
from marl_core.tasks.spread import Spread
from marl_core.tasks.tag import Tag
from marl_core.tasks.task import Outcome, Placed, Task

TASKS: dict[str, type[Task]] = {"spread": Spread, "tag": Tag, "rescue": Rescue}

__all__ = ["TASKS", "Outcome", "Placed", "Task", "find_task"]


def find_task(source: str) -> type[Task]:
    """By a shipped name, the path of a Python file, or an entry point. Raises InputError."""
    task: type[Task] = TASKS.get(source) or load_plugin("task", source, Task, TASKS)
    task.require_declared(source)
    return task
