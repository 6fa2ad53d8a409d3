"""A benchmark in which every task has a known ceiling.

`python -m committed_gym.suite` recomputes the stored anchors, and compares them.
"""

from committed_gym.suite.catalog import DIFFICULTIES, TAGS, TRACKS, VERSION
from committed_gym.suite.listing import Task, task, tasks

__all__ = ["DIFFICULTIES", "TAGS", "TRACKS", "VERSION", "Task", "task", "tasks"]
