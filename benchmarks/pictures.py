"""Draws each env for docs/envs.md."""

from pathlib import Path

import gymnasium as gym
from PIL import Image

from committed_gym.envs import CONTROL, FAMILIES
from committed_gym.registration import NAMESPACE

# Sizes at which each state can be seen. The other envs are drawn with their defaults.
SMALL = {
    "Corridor": {"length": 5},
    "TwoEntranceCorridor": {"length": 5},
    "TMaze": {"length": 5},
    "MemoryTMaze": {"length": 5},
    "KeyDoor": {"delay": 2},
    "Umbrella": {"length": 3, "distractors": 1},
    "RepeatFirst": {"length": 4, "suits": 2},
    "RepeatPrevious": {"length": 4, "suits": 2},
    "CountRecall": {"length": 2},
    "HigherLower": {"ranks": 3},
    "Battleship": {"size": 2},
    "Bandit": {"pulls": 3},
}

folder = Path(__file__).parents[1] / "docs/images"
for name in [*FAMILIES, *CONTROL]:
    if name != "PomdpFile":
        with gym.make(
            f"{NAMESPACE}/{name}-v0", render_mode="rgb_array", **SMALL.get(name, {})
        ) as env:
            env.reset(seed=0)
            Image.fromarray(env.render()).quantize(64).save(folder / f"{name}.png", optimize=True)
