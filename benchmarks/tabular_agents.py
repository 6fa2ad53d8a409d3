"""The learners on 51 problems: `python benchmarks/tabular_agents.py [FOLDER]`.

FOLDER may hold the six classic .POMDP files that are named below. They are not part of the project.
"""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import committed_agents as agents
from committed_gym import Model, ModelEnv, StochasticPolicy, model_of
from committed_gym.wrappers import ChangeMemory, WindowMemory, WritableMemory

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from random_models import random_model

# Tuning used seeds below 1,000.
STEPS, SEEDS = 200_000, range(1000, 1030)
FILES = "1d.pomdp", "4x3.pomdp", "cheese.pomdp", "network.pomdp", "tiger.pomdp", "tmaze5.POMDP"
AGENTS = {
    "Committed Q(λ)": agents.CommittedQLambda(),
    "Committed Q": agents.CommittedQ(),
    "regular Q": agents.RegularQ(),
    "Sarsa(λ)": agents.SarsaLambda(),
    "REINFORCE": agents.Reinforce(),
}


def ours(name, **arguments):
    return gym.make(f"committed_gym/{name}-v0", **arguments)


def toy(name, features=None, **arguments):
    return ModelEnv(Model.from_env(gym.make(name, **arguments), features, discount=0.99))


def random_tasks(seeds, *sizes):
    return {
        f"random model {seed}": ModelEnv(random_model(seed, *sizes, discount=0.95, ending=0.05))
        for seed in seeds
    }


def tuning_tasks(folder):
    names = "Corridor TwoEntranceCorridor Fig2Gadget Fig4Gadget Fig6Gadget TMaze MemoryTMaze Maze"
    tasks = {name: ours(name) for name in [*names.split(), "SuttonMaze"]} | {
        "Corridor, length 100": ours("Corridor", length=100),
        "Corridor, length 20, γ = 0.9": ours("Corridor", length=20, discount=0.9),
        "MemoryTMaze, length 100": ours("MemoryTMaze", length=100),
        "TMaze, change memory": ChangeMemory(ours("TMaze"), 3),
        "CheeseMaze, γ = 0.95": ours("CheeseMaze", discount=0.95),
        "FrozenLake": toy("FrozenLake-v1"),
        "FrozenLake by rows": toy("FrozenLake-v1", lambda state: state // 4),
        "FrozenLake by columns": toy("FrozenLake-v1", lambda state: state % 4),
        "FrozenLake 8×8": toy("FrozenLake8x8-v1"),
        "FrozenLake 8×8, not slippery": toy("FrozenLake8x8-v1", is_slippery=False),
        "CliffWalking": toy("CliffWalking-v1"),
        "CliffWalking, slippery": toy("CliffWalking-v1", is_slippery=True),
        "Taxi": toy("Taxi-v4"),
    }
    files = {name: ModelEnv(Model.from_pomdp(Path(folder, name))) for name in FILES * bool(folder)}
    return tasks | random_tasks(range(3), 20, 6, 3) | files


def unseen_tasks():
    lakes = {
        f"FrozenLake, random {size}×{size} map": toy(
            "FrozenLake-v1", desc=generate_random_map(size, 0.85, seed=size)
        )
        for size in (5, 6, 7)
    }
    return (
        lakes
        | random_tasks(range(10, 14), 40, 8, 4)
        | {
            "Taxi in the rain": toy("Taxi-v4", is_rainy=True),
            "FrozenLake 8×8 by rows": toy("FrozenLake8x8-v1", lambda state: state // 8),
            "CliffWalking by pairs of columns": toy("CliffWalking-v1", lambda state: state // 2),
            "TwoEntranceCorridor, length 300": ours("TwoEntranceCorridor", length=300),
            "SuttonMaze, γ = 0.9": ours("SuttonMaze", discount=0.9),
            "CheeseMaze, window of 2": WindowMemory(ours("CheeseMaze"), 2),
            "Tiger, window of 2": WindowMemory(ours("Tiger"), 2),
            "LoadUnload, writable memory": WritableMemory(ours("LoadUnload"), 2),
            "HeavenHell, change memory": ChangeMemory(ours("HeavenHell"), 3),
            "RepeatPrevious, window of 3": WindowMemory(ours("RepeatPrevious", delay=2), 3),
            "PartPainting, window of 2": WindowMemory(ours("PartPainting"), 2),
            "Shuttle": ours("Shuttle"),
            "MachineRepair": ours("MachineRepair"),
            "Hallway": ours("Hallway"),
        }
    )


def scores(env):
    """Each agent's mean on a scale from uniform play to the best table, if that is well above."""
    model = model_of(env)
    uniform = StochasticPolicy(np.full((model.n_features, model.n_actions), 1 / model.n_actions))
    floor, best = agents.score(uniform, env), agents.train(agents.RegularQ(), env, 1).best
    if best is None or best - floor < 0.05 * abs(best):
        return None
    runs = (agents.train(a, env, STEPS, SEEDS, checkpoints=[STEPS]) for a in AGENTS.values())
    return [np.clip((run.returns - floor) / (best - floor), 0, 1).mean() for run in runs]


def show(title, tasks):
    found = {name: scores(env) for name, env in tasks.items()}
    rows = {name: row for name, row in found.items() if row is not None}
    table = np.array(list(rows.values()))
    print(f"\n| {title} | {' | '.join(AGENTS)} |\n{'| --- ' * (len(AGENTS) + 1)}|")
    for name, row in (rows | {f"**mean of {len(rows)}**": table.mean(axis=0)}).items():
        print(f"| {name} | {' | '.join(f'{score:.2f}' for score in row)} |")
    print("\nLeft out:", [name for name in found if name not in rows], flush=True)


if __name__ == "__main__":
    show("tasks that it was tuned on", tuning_tasks(sys.argv[1] if sys.argv[1:] else None))
    show("tasks that it was not", unseen_tasks())
