"""Draws the pictures of the pages seeing, figures, value-functions and how-much-memory."""

from pathlib import Path

import gymnasium as gym

from committed_agents import CommittedQ, RegularQ, compare, train
from committed_gym import Controller, analysis
from committed_gym.drawing import draw, play

folder = Path(__file__).parents[1] / "docs/images"
maze = gym.make("committed_gym/TMaze-v0", length=3)
controller = Controller([[1, 1, 1, 0], [1, 1, 1, 2]], [[0, 1, 0, 0], [1, 1, 1, 1]])
corridor = gym.make("committed_gym/Corridor-v0", length=20)
forked = gym.make("committed_gym/Maze-v0", layout="S.....S\n###.###\nG...###")
agents = {"Committed Q": CommittedQ(), "regular Q": RegularQ()}
runs = {name: train(agent, corridor, steps=1000, seeds=200) for name, agent in agents.items()}

play(maze, controller, folder / "seeing-episode.gif", fps=2)
for name, ax in {
    "seeing-policy": draw(gym.make("committed_gym/CheeseMaze-v0"), [1, 1, 2, 3, 0, 0]),
    "seeing-controller": draw(maze, controller),
    "memory-maze": draw(forked),
    "memory-controller": draw(forked, analysis.smallest_memory(forked).policy),
    "value-function": analysis.value_function(gym.make("committed_gym/Tiger-v0")).plot(),
    "value-triangle": analysis.value_function(gym.make("committed_gym/Tiger-v0", doors=3)).plot(),
    "figures-curves": compare(runs).plot(metric="mean"),
}.items():
    ax.figure.savefig(folder / f"{name}.png", bbox_inches="tight")
