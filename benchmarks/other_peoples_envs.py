"""Both committed learners, with default settings, on other libraries' envs.

It needs two packages that this project does not: `pip install popgym minigrid`.
"""

import gymnasium as gym
import minigrid.wrappers
import popgym.envs

from committed_agents import CommittedQ, CommittedQLambda, compare, train
from committed_gym.wrappers import FirstObservationMemory, WindowMemory

TASKS = {
    "RepeatPreviousEasy, WindowMemory(4)": lambda: WindowMemory(
        popgym.envs.RepeatPreviousEasy(), 4
    ),
    "RepeatFirstEasy, FirstObservationMemory": lambda: FirstObservationMemory(
        popgym.envs.RepeatFirstEasy()
    ),
    "MiniGrid-Empty-5x5, ImgObsWrapper": lambda: minigrid.wrappers.ImgObsWrapper(
        gym.make("MiniGrid-Empty-5x5-v0")
    ),
    "Blackjack": lambda: gym.make("Blackjack-v1"),
}

for name, make in TASKS.items():
    episodes = 20_000 if name == "Blackjack" else 100
    for agent in CommittedQ(), CommittedQLambda():
        run = train(agent, make, 200_000, seeds=3, checkpoints=[200_000], episodes=episodes)
        label = f"{type(agent).__name__} on {name}"
        print(compare({label: run}), f"worst seed: {run.returns.min():.3f}\n", sep="\n", flush=True)
