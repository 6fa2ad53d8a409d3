"""The CPU time that `optimal_history` takes on the library's own envs, and what it finds."""

import resource
import time

import gymnasium as gym
import numpy as np

from committed_gym import Model, ModelEnv, analysis, model_of
from committed_gym.analysis.solvers import clock


def made(name, **arguments):
    return model_of(gym.make(f"committed_gym/{name}-v0", **arguments))


def small_models():
    maze = ["." * 30] * 29 + ["." * 29 + "G"]
    models = {
        "Tiger": made("Tiger"),
        "TMaze, length 10,000": made("TMaze", length=10_000),
        "30 × 30 maze, known start": Model.from_maze(["S" + maze[0][1:], *maze[1:]]),
        "30 × 30 maze, unknown start": Model.from_maze(maze),
        "FourByThree": made("FourByThree"),
    }
    print("| env | hidden states | value | gap | certified | seconds |\n" + "|---" * 6 + "|")
    for name, model in models.items():
        analysis.optimal_history(model, seconds=2)  # compiles, or loads the compiled code
        began = time.process_time()
        found = analysis.optimal_history(model)
        seconds, gap = time.process_time() - began, found.upper_bound - found.value
        row = name, f"{model.n_states:,}", f"{found.value:.6g}", f"{gap:.1g}"
        print("|", " | ".join([*row, "yes" if found.certified else "no", f"{seconds:.3f}"]), "|")


def simulated(model, policy, episodes):
    """The mean discounted return of a policy's controller, and its standard error."""
    env, controller, returns = ModelEnv(model), policy.controller(), np.zeros(episodes)
    env.reset(seed=0)
    for episode in range(episodes):
        observation, weight, over = env.reset()[0], 1.0, False
        controller.reset()
        while not over and weight > 1e-6:
            observation, reward, over, _, _ = env.step(controller(observation))
            returns[episode] += weight * reward
            weight *= model.discount
    return returns.mean(), returns.std() / episodes**0.5


def rock_sample():
    for horizon in None, 30:  # compiles
        small = made("RockSample", size=7, rocks=8, published=True)
        analysis.optimal_history(small, seconds=None, nodes=5000, horizon=horizon)
    model = made("RockSample", size=11, rocks=11, published=True)
    found = analysis.optimal_history(model, seconds=60)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    mean, error = simulated(model, found.policy, 40_000)
    print(f"\n11×11: {found.value:.2f} to {found.upper_bound:.2f}, with a peak of {peak:.2f} GB.")
    print(f"Its policy earns {mean:.2f} ± {error:.2f} in simulation.", flush=True)
    print("\n| horizon | floor | upper bound |\n" + "|---" * 3 + "|")
    for horizon in None, 1000, 100, 30:
        model = made("RockSample", size=7, rocks=8, published=True)
        found = analysis.optimal_history(model, horizon=horizon)
        print(f"| {horizon} | {found.value:.2f} | {found.upper_bound:.2f} |", flush=True)


if __name__ == "__main__":
    clock.now = time.process_time  # so that other programs take nothing from `seconds`
    small_models()
    rock_sample()
