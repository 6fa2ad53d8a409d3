"""A step of each built-in tabular agent: compiled on a model, and through the Gymnasium API."""

import gymnasium as gym

from committed_agents import CommittedQ, CommittedQLambda, Reinforce, SarsaLambda, train
from timings.clock import duration, make, side_by_side

HEADER = "agent", "on a model", "through Gymnasium"
STEPS, SEEDS, PYTHON_STEPS = 1_000_000, 8, 30_000


def rows():
    maze = make("SuttonMaze")
    hidden = gym.Wrapper(maze)  # which might change anything, so the env has no model
    for agent in CommittedQ(), CommittedQLambda(), SarsaLambda(), Reinforce():
        compiled, stepped = side_by_side(
            lambda agent=agent: train(agent, maze, STEPS, SEEDS, workers=1),
            lambda agent=agent: train(agent, hidden, PYTHON_STEPS, checkpoints=[1], episodes=1),
            repeats=3,
        )
        name = f"`{type(agent).__name__}`"
        yield name, duration(compiled / (STEPS * SEEDS)), duration(stepped / PYTHON_STEPS)
