"""The figures of docs/logs.md. Each command prints a few rows. Times are CPU seconds.

plans FILE...      what plans from random steps earn on .POMDP files, and if their intervals hold
room [FILE]        the log loss on a room of four colours, random or given as rows of numbers
scaling            time and memory against the size of the log
"""

import argparse
import math
import time
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np

from committed_agents import learn_model, score
from committed_gym import Episodes, Model, ModelEnv, analysis, model_of

HORIZON = 60


def timed(function, *arguments, **named):
    began = time.process_time()
    return function(*arguments, **named), time.process_time() - began


def logged(env, steps, seed, noise=0.0):
    """Random steps. The rewards get Gaussian noise of `noise` times their range."""
    log = Episodes.collect(env, steps, seed=seed)
    added = np.random.default_rng(seed).normal(0, noise * np.ptp(log.rewards), steps)
    kept = "offsets", "observations", "actions", "next_observations", "terminated"
    arrays = {name: getattr(log, name) for name in (*kept, "observation_values", "action_values")}
    return Episodes.from_arrays(rewards=log.rewards + added, **arrays)


def plans(options):
    for path in options.files:
        env = ModelEnv(Model.from_pomdp(path), horizon=HORIZON)
        floor = analysis.optimal_stochastic(env, seconds=None, nodes=50).value
        worth = analysis.optimal_history(env, seconds=None, nodes=10_000).value - floor
        shares, states, seconds, covered, widths = [], [], [], [], []
        for seed in range(options.first, options.first + options.seeds):
            log = logged(env, options.steps, seed, options.noise)
            fit, fitting = timed(learn_model, log, env.model.discount, seed=seed)
            policy, planning = timed(fit.plan, HORIZON)
            true = score(policy, env)
            shares.append((true - floor) / worth)
            states.append(fit.states)
            seconds.append(fitting + planning)
            if not options.no_intervals:
                _, low, high = fit.value(HORIZON)
                covered.append(low <= true <= high)
                widths.append((high - low) / worth)
        yield {
            "file": Path(path).stem,
            "worth": f"{worth:.3g}",
            "states": f"{np.median(states):g}",
            "shares of it, lowest first": " ".join(f"{x:.3f}" for x in sorted(shares)[:10]),
            "median": f"{np.median(shares):.3f}",
            "covered": f"{sum(covered)} of {len(covered)}",
            "width / worth": f"{np.median(widths or np.nan):.2g}",
            "seconds": f"{np.median(seconds):.1f}",
        }


def room(options):
    colours = np.random.default_rng(0).integers(4, size=(6, 8))
    colours = np.loadtxt(options.files[0], int) if options.files else colours
    cells = list(np.ndindex(colours.shape))

    def step(cell, move):
        target = cell[0] + move[0], cell[1] + move[1]
        return [(1, target if target in cells else cell, 0, False)]

    moves, start = [(0, -1), (0, 1), (-1, 0), (1, 0)], dict.fromkeys(cells, 1 / len(cells))
    model = Model.from_dynamics(start, step, lambda cell: int(colours[cell]), moves)
    for seed in range(options.first, options.first + options.seeds):
        log = Episodes.collect(ModelEnv(model, horizon=50_000), 50_000, seed=seed)
        fit, seconds = timed(learn_model, log, seed=seed)
        walk = Episodes.collect(ModelEnv(model, horizon=10_000), 10_000, seed=1000 + seed)
        yield {
            "seed": seed,
            "states": fit.states,
            "bits a step on a new walk": f"{bits(fit.model, walk):.5f}",
            "under the true model": f"{bits(model, walk):.5f}",
            "seconds": f"{seconds:.1f}",
        }


def bits(model, walk):
    """The forward algorithm, written apart from the library's. Nothing is taken as impossible."""
    arrays, total = model.to_arrays(), 0.0
    belief = arrays.start * arrays.start_observation_probabilities[:, walk.observations[0]]
    for action, seen in zip(walk.actions, walk.next_observations, strict=True):
        total -= math.log2(belief.sum())
        belief = (belief / belief.sum()) @ arrays.transitions[action] + 1e-8
        belief *= arrays.observation_probabilities[action][:, seen]
    return total / walk.n_steps


def scaling(options):
    env = ModelEnv(model_of(gym.make("committed_gym/PartPainting-v0")), horizon=HORIZON)
    for steps in 10**4, 10**5, 10**6:
        log = logged(env, steps, 0)
        seconds = timed(learn_model, log)[1]
        tracemalloc.start()
        learn_model(log)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield {"steps": f"{steps:,}", "seconds": f"{seconds:.1f}", "MB": f"{peak / 1e6:.0f}"}


def main():
    commands = {command.__name__: command for command in (plans, room, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=100, help="the first seed")
    parser.add_argument("--noise", type=float, default=0, help="a share of the rewards' range")
    parser.add_argument("--no-intervals", action="store_true")
    options = parser.parse_args()
    learn_model(logged(gym.make("committed_gym/Tiger-v0"), 500, 0)).plan()  # compiles
    for row in commands[options.command](options):
        print(*(f"{key}: {value}" for key, value in row.items()), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
