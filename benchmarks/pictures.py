"""Draws each env for docs/envs.md."""

from pathlib import Path

import gymnasium as gym
from matplotlib.image import imsave

from committed_gym.registration import NAMESPACE

folder = Path(__file__).parents[1] / "docs/images"
for name in gym.registry:
    if name.startswith(f"{NAMESPACE}/") and "PomdpFile" not in name:
        short = (
            {"length": 5}
            if "TMaze" in name or name.endswith(("/Corridor-v0", "eCorridor-v0"))
            else {}
        )
        with gym.make(name, render_mode="rgb_array", **short) as env:
            env.reset(seed=0)
            imsave(folder / f"{env.spec.name}.png", env.render())
