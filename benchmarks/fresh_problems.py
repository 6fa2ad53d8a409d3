"""The tabular learners on 20 random problems: `python benchmarks/fresh_problems.py [DRAW]`.

Ten are mazes, and ten are Gymnasium's toy-text envs with their states aliased at random. A problem
is drawn again until its best reactive policy is certified, and gains over random play at least a
twentieth of what a policy that sees the state gains.
"""

import functools
import sys

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import ndimage

from committed_agents import CommittedQ, CommittedQLambda, RegularQ, Reinforce, SarsaLambda, train
from committed_gym import Model, ModelEnv, analysis

#: The draw that the manual reports. Settings were chosen on draws and seeds below 900,000.
DRAW, SEEDS = 900_000, range(900_000, 900_010)
#: Agents and their steps, which are the budgets of the suite's easy and medium reactive tasks.
COLUMNS = [(CommittedQLambda(), 1_000_000)] + [
    (agent(), 200_000) for agent in (CommittedQLambda, CommittedQ, RegularQ, SarsaLambda, Reinforce)
]
NODES = 20_000


def maze(random, sides):
    """6 to 11 cells a side, a quarter of them walls. Any cell is a start."""
    parts, _ = ndimage.label(random.random(random.integers(6, 12, size=2)) > 0.25)
    free = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    cells = np.where(free, ".", "#")
    cells[tuple(random.choice(np.argwhere(free)))] = "G"
    return Model.from_maze(["".join(row) for row in cells], sides)


def aliased(random, name, most=0.6, **arguments):
    """A share of the states, from a third of `most` up to it, each look like one of the others."""
    env = gym.make(name, **arguments)
    states = random.permutation(env.observation_space.n)
    hidden, shown = np.split(states, [round(random.uniform(most / 3, most) * len(states))])
    features = np.empty_like(states)
    features[shown], features[hidden] = range(len(shown)), random.choice(len(shown), len(hidden))
    return Model.from_env(env, features, discount=0.99)


def lake(random):
    desc = generate_random_map(int(random.integers(5, 9)), 0.85, seed=int(random.integers(2**31)))
    return aliased(random, "FrozenLake-v1", desc=desc)


def toy(name, **arguments):
    return functools.partial(aliased, name=name, **arguments)


KINDS = [
    *[("maze, 4 sides", functools.partial(maze, sides=4))] * 5,
    *[("maze, 8 sides", functools.partial(maze, sides=8))] * 5,
    *[("FrozenLake 4×4", toy("FrozenLake-v1"))] * 2,
    *[("FrozenLake 8×8", toy("FrozenLake8x8-v1"))] * 2,
    *[("FrozenLake, random map", lake)] * 2,
    ("FrozenLake 8×8, not slippery", toy("FrozenLake8x8-v1", is_slippery=False)),
    ("CliffWalking", toy("CliffWalking-v1")),
    ("CliffWalking, slippery", toy("CliffWalking-v1", is_slippery=True)),
    ("Taxi", toy("Taxi-v4", most=0.06)),  # with more aliasing its optimum is seldom certified
]


def problems(draw):
    """Each problem's name and env, the return of random play, and the best reactive return."""
    for index, (name, make) in enumerate(KINDS):
        random = np.random.default_rng([draw, index])
        while True:
            env = ModelEnv(model := make(random))
            uniform = np.full((model.n_features, model.n_actions), 1 / model.n_actions)
            floor = analysis.evaluate(env, uniform)
            best = analysis.optimal_reactive(env, nodes=NODES, seconds=None)
            if best.certified and best.value - floor > 0.05 * (analysis.mdp_value(env) - floor):
                break
        yield name, env, floor, best.value


def score(agent, env, steps, floor, best):
    run = train(agent, env, steps, SEEDS, checkpoints=[steps], workers=1)
    return np.clip((run.returns - floor) / (best - floor), 0, 1).mean()


def main(draw):
    print("problem", *(f"{type(a).__name__} {steps:,}" for a, steps in COLUMNS), sep=" | ")
    rows = []
    for name, env, floor, best in problems(draw):
        rows.append([score(agent, env, steps, floor, best) for agent, steps in COLUMNS])
        print(name, *(f"{cell:.2f}" for cell in rows[-1]), sep=" | ", flush=True)
    for name, row in ("mean", np.mean(rows, axis=0)), ("worst", np.min(rows, axis=0)):
        print(name, *(f"{cell:.3f}" for cell in row), sep=" | ")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else DRAW)
