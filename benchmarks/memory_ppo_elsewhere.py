"""`MemoryPPO` with its defaults on other libraries' envs. It needs `pip install popgym minigrid`.

It prints a table of docs/results/memory.md. No return on these envs can exceed 1.
"""

import time
import warnings

import gymnasium as gym
import popgym  # noqa: F401
from minigrid.wrappers import ImgObsWrapper

from committed_agents import MemoryPPO, train

STEPS, SEEDS = 500_000, [100, 101, 102]
POPGYM = {
    **dict.fromkeys(["RepeatFirst", "RepeatPrevious", "PositionOnlyCartPole"], SEEDS),
    **dict.fromkeys(
        ["NoisyPositionOnlyCartPole", "PositionOnlyPendulum", "CountRecall", "Autoencode"],
        SEEDS[:1],
    ),
    "MineSweeper": SEEDS[:1],
}


def row(name, make, seeds):
    began = time.process_time()
    run = train(MemoryPPO(), make, STEPS, seeds, checkpoints=[STEPS], workers=1, progress=False)
    returns = ", ".join(f"{value:.2f}" for value in run.returns[:, -1])
    print(f"| {name} | {returns} | {(time.process_time() - began) / len(seeds):.0f} |", flush=True)


warnings.filterwarnings("ignore", module="gymnasium")  # its checker's remarks on POPGym
print("| env | return of each seed | CPU seconds a seed |\n| --- | --- | --- |")
for family, seeds in POPGYM.items():
    row(f"{family}Easy", f"popgym-{family}Easy-v0", seeds)
row("MiniGrid-MemoryS7", lambda: ImgObsWrapper(gym.make("MiniGrid-MemoryS7-v0")), SEEDS[:1])
