"""Memory traces against a window in the T-maze, by the error of a linear TD learner's values.

    python benchmarks/traces.py --lengths 8 32 128

The policy walks right, but hesitates by bumping into the wall at one step in ten. At the junction
it goes up, so its return depends on the cue. Least-squares TD(0) fits a linear function of each
memory to some episodes. The figure is its root mean squared error on as many others, against the
value of the hidden state, with the mean and standard error over the seeds.

The traces have the decays 0 and 1 - 1 / (length + 2), and so as many entries as a window of 2.
"""

import argparse

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import FlattenObservation, FrameStackObservation

from committed_gym import analysis, model_of
from committed_gym.wrappers import Traces

#: For the two cues, the hall and the junction: the probabilities of up, right, down and left.
POLICY = np.array([[0.1, 0.9, 0, 0]] * 3 + [[1, 0, 0, 0]])


def state_values(maze):
    model = model_of(maze)
    policy = POLICY[model.features]
    return (policy * analysis.td_values(model.fully_observed(), policy, 1)).sum(axis=1)


def play(env, episodes, random):
    """For each step: the memory, the next one (0 at the end), the reward and the hidden state."""
    steps, maze = [], env.unwrapped
    for _ in range(episodes):
        z, ended = env.reset(seed=int(random.integers(2**31)))[0], False
        while not ended:
            state = maze.state
            action = int(random.random() < POLICY[maze.model.features[state], 1])
            next_z, reward, terminated, truncated, _ = env.step(action)
            steps.append((z, next_z * (not terminated), reward, state))
            z, ended = next_z, terminated or truncated
    return [np.array(column) for column in zip(*steps, strict=True)]


def value_error(env, values, episodes, seed):
    random = np.random.default_rng(seed)
    z, next_z, reward, _ = play(env, episodes, random)
    weights = np.linalg.lstsq(z.T @ (z - next_z), z.T @ reward, rcond=1e-12)[0]
    z, _, _, state = play(env, episodes, random)
    return np.mean((z @ weights - values[state]) ** 2) ** 0.5


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lengths", type=int, nargs="+", default=[8, 32, 128])
    parser.add_argument("--episodes", type=int, default=30)
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    print("| length | memory | entries | value error |\n|---|---|---|---|")
    for length in given.lengths:
        maze = gym.make("committed_gym/TMaze-v0", length=length)
        values = state_values(maze)
        memories = {
            "traces": Traces(maze, [0, 1 - 1 / (length + 2)]),
            "window": FlattenObservation(FrameStackObservation(FlattenObservation(maze), 2)),
        }
        for name, env in memories.items():
            errors = [value_error(env, values, given.episodes, seed) for seed in range(given.seeds)]
            figure = f"{np.mean(errors):.2f} ± {np.std(errors, ddof=1) / len(errors) ** 0.5:.2f}"
            print(f"| {length} | {name} | {env.observation_space.shape[0]} | {figure} |")


if __name__ == "__main__":
    main()
