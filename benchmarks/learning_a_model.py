"""The figures of docs/results/logs.md. Each command prints a few rows. Times are CPU seconds.

plans FILE...      what plans from random steps earn on .POMDP files, and if their intervals hold
bound FILE...      the narrowest interval that those steps allow, if the states were known
scaling            time and memory against the size of the log
agent FILE...      what `LearnAndPlan` earns on .POMDP files
hidden [TASK...]   `LearnAndPlan` with and without the env's model, by default on easy tasks
"""

import argparse
import time
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np

from committed_agents import LearnAndPlan, learn_model, score
from committed_gym import Episodes, Model, ModelEnv, analysis, model_of, suite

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


def floor_and_worth(env):
    floor = analysis.optimal_stochastic(env, seconds=None, nodes=50).value
    return floor, analysis.optimal_history(env, seconds=None, nodes=10_000).value - floor


def plans(options):
    for path in options.files:
        env = ModelEnv(Model.from_pomdp(path), horizon=HORIZON)
        floor, worth = floor_and_worth(env)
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


def bound(options):
    """Cramér and Rao's bound for a plan's value, if the log showed the states.

    Only the start and the transitions are unknown. A distribution p that is drawn n times adds
    Var_p(g) / n to the variance, where g is the value's gradient. "Pooled" is also told which
    actions have the same transitions in a state.
    """
    for path in options.files:
        env = ModelEnv(Model.from_pomdp(path), horizon=HORIZON)
        log = logged(env, options.steps, options.first)
        policy = learn_model(log, env.model.discount).plan(HORIZON)
        true = env.model.to_arrays()
        moves, episodes = np.array(true.transitions), options.steps / HORIZON
        powers = (np.linalg.matrix_power(moves.mean(axis=0), t) for t in range(HORIZON))
        tries = episodes * true.start @ sum(powers) / len(moves)
        variance = variance_of(env.model, policy, "start", ()) / episodes
        apart = pooled = variance
        for state in np.flatnonzero(tries):
            _, kinds = np.unique(moves[:, state], axis=0, return_inverse=True)
            for alike in (np.flatnonzero(kinds == kind) for kind in set(kinds.tolist())):
                *each, together = (
                    variance_of(env.model, policy, "transitions", (actions, state)) / tries[state]
                    for actions in (*alike[:, None], alike)
                )
                apart, pooled = apart + sum(each), pooled + together / len(alike)
        widths = 2 * 1.96 * np.sqrt([apart, pooled]) / floor_and_worth(env)[1]
        yield {
            "file": Path(path).stem,
            "width / worth": f"{widths[0]:.3f}",
            "pooled": f"{widths[1]:.3f}",
        }


def variance_of(model, policy, name, rows):
    """Var_p(g), for the distribution p in some rows of one of a model's arrays."""
    true = model.to_arrays()
    p, gradient = np.atleast_2d(np.array(getattr(true, name))[rows])[0], []
    for outcome in np.flatnonzero(p):
        arrays = {"transitions": np.array(true.transitions), "start": np.array(true.start)}
        arrays[name][rows] += 1e-4 * ((np.arange(len(p)) == outcome) - p)
        changed = Model.from_arrays(
            rewards=true.rewards,
            observation_probabilities=true.observation_probabilities,
            discount=model.discount,
            **arrays,
        )
        gradient.append(analysis.evaluate(changed, policy, HORIZON) / 1e-4)
    return np.average((gradient - np.average(gradient, weights=p[p > 0])) ** 2, weights=p[p > 0])


def agent(options):
    for path in options.files:
        env = ModelEnv(Model.from_pomdp(path), horizon=HORIZON)
        floor, worth = floor_and_worth(env)
        job, learn = {"steps": options.steps, "report": lambda *_: None}, LearnAndPlan().learn
        runs = [timed(learn, env, seed=options.first + i, **job) for i in range(options.seeds)]
        shares = sorted((score(policy, env) - floor) / worth for policy, _ in runs)
        yield {
            "file": Path(path).stem,
            "shares of what memory is worth": " ".join(f"{x:.2f}" for x in shares),
            "mean": f"{np.mean(shares):.2f}",
            "seconds": f"{np.median([seconds for _, seconds in runs]):.1f}",
        }


class Hidden(gym.Wrapper):
    """No model is known of an env within this, so it is played by `reset` and `step` alone."""


def hidden(options):
    from deep_baselines import TUNED  # loads torch

    tasks = [
        task
        for task in suite.tasks(track="memory")
        if task.name in options.files
        or (not options.files and task.difficulty == "easy" and task.family in TUNED)
    ]
    scores = np.zeros((len(tasks), 2, options.seeds))
    for task, own in zip(tasks, scores, strict=True):
        for hides, seed in np.ndindex(own.shape):
            env = Hidden(task.make()) if hides else task.make()
            assert (model_of(env) is None) == hides
            policy = LearnAndPlan().learn(
                env, steps=task.steps, seed=options.first + seed, report=lambda *_: None
            )
            own[hides, seed] = np.clip(task.score(score(policy, task.make())), 0, 1)
        yield {"task": task.name, "known": f"{own[0].mean():.3f}", "hidden": f"{own[1].mean():.3f}"}
    known, unknown = scores.mean(axis=(0, 2))
    yield {"task": f"all {len(tasks)}", "known": f"{known:.3f}", "hidden": f"{unknown:.3f}"}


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
    commands = {command.__name__: command for command in (plans, bound, scaling, agent, hidden)}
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
