"""Draws each env for docs/envs.md."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

from committed_gym.drawing.pixels import caption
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
    "RepeatFirst": {"length": 3, "suits": 2},
    "RepeatPrevious": {"length": 3, "suits": 2},
    "CountRecall": {"length": 2},
    "HigherLower": {"ranks": 3},
    "Battleship": {"size": 2},
    "Bandit": {"pulls": 2},
    "RockSample": {"size": 2, "rocks": 1},
}

folder = Path(__file__).parents[1] / "docs/images"
for name in [*FAMILIES, *CONTROL]:
    if name == "PomdpFile":
        continue
    arguments = SMALL.get(name, {})
    with gym.make(f"{NAMESPACE}/{name}-v0", render_mode="rgb_array", **arguments) as env:
        env.reset(seed=0)
        frame = env.render()
    if arguments:  # the rewards often depend on them
        title = ", ".join(f"{key}={value}" for key, value in arguments.items())
        frame = np.concatenate([caption(f"{name}-v0({title})", frame.shape[1]), frame])
    Image.fromarray(frame).quantize(256).save(folder / f"{name}.png", optimize=True)
