"""A step of each suite task that POPGym also has, beside POPGym's of the same difficulty.

docs/speed/envs.md sums up its table. It needs `pip install popgym`.
"""

import statistics
import warnings

import gymnasium as gym
import popgym  # noqa: F401

from committed_gym import suite
from timings.clock import duration, side_by_side
from timings.envs import STEPS, VECTOR_STEPS, stepping, vector_stepping

SHARED = [
    *("RepeatFirst", "RepeatPrevious", "Autoencode", "Concentration"),
    *("CountRecall", "HigherLower", "Battleship", "Bandit"),
]
COPIES = 1024

warnings.filterwarnings("ignore", module="gymnasium")  # its checker's remarks on POPGym
print("| task | POPGym | our step | ratio | our vector step, per env | ratio |")
print("| --- " * 6 + "|")
ratios = []
for task in suite.tasks(track="memory", family=SHARED):
    name = task.family.replace("Bandit", "MultiarmedBandit") + task.difficulty.capitalize()
    theirs, single, vector = side_by_side(
        stepping(gym.make(f"popgym-{name}-v0")),
        stepping(gym.make(task.id, **task.arguments)),
        vector_stepping(gym.make_vec(task.id, COPIES, **task.arguments)),
        repeats=3,
    )
    theirs, single, vector = theirs / STEPS, single / STEPS, vector / VECTOR_STEPS / COPIES
    ratios.append((theirs / single, theirs / vector))
    print(
        f"| {task.family}, {task.difficulty} | {duration(theirs)} | {duration(single)} "
        f"| {theirs / single:.1f} | {duration(vector)} | {theirs / vector:.0f} |",
        flush=True,
    )
single, vector = map(statistics.median, zip(*ratios, strict=True))
print(f"| **median** | | | **{single:.1f}** | | **{vector:.0f}** |")
