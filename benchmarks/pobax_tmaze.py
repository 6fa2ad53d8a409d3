"""How much CPU time `MemoryPPO` and POBAX's recurrent PPO need to solve POBAX's T-mazes.

    python benchmarks/pobax_tmaze.py path/to/python --lengths 10 30

The Python must be able to import POBAX. Budgets lie a factor of 1.25 apart, and one is enough if
the greedy policy of the median seed earns 0.95 of what memory is worth. The figure is the median
CPU time of training on the smallest such budget, on one core. Imports, compiling and scoring are
left out on both sides. `MemoryPPO` with default settings takes longer, and gets five seeds.
"""

import argparse
import contextlib
import json
import math
import os
import statistics
import subprocess
import time
from functools import partial
from itertools import islice
from pathlib import Path

from committed_agents import MemoryPPO
from committed_gym import Model, analysis
from committed_gym.env import ModelEnv

TARGET, FACTOR, MOST_STEPS = 0.95, 1.25, 10**7
DISCOUNT, HORIZON = 0.99, 1000
NORTH, SOUTH, EAST, WEST = range(4)
# The start shows a cue only if the goal is south. Otherwise it looks like the hall.
OBSERVATIONS = HALL, CUE, JUNCTION = (0, 1, 0, 0), (1, 1, 0, 0), (0, 0, 1, 0)
# An episode is scored on this many steps beyond the hall. One that needs more misses the target.
SPARE_STEPS = 20

# On these small networks XLA's older CPU runtime is over twice as fast as that of jax 0.6.2.
XLA_FLAGS = "--xla_cpu_use_thunk_runtime=false --xla_cpu_multi_thread_eigen=false"

# For each length, a first budget and the best settings found. They were chosen on seeds from 100.
# fmt: off
_POBAX = {
    "num_envs": 8, "num_steps": 64, "hidden_size": 16, "num_minibatches": 1, "vf_coeff": 0.11,
    "double_critic": False, "action_concat": True,
}
POBAX = {
    10: (18_000, _POBAX | {
        "update_epochs": 3, "lr": 0.03, "lambda0": 0.85, "entropy_coeff": 0.005, "gamma": 0.953,
        "clip_eps": 0.21, "max_grad_norm": 0.6,
    }),
    30: (100_000, _POBAX | {
        "update_epochs": 4, "lr": 0.013, "lambda0": 0.935, "entropy_coeff": 0.0065, "gamma": 0.989,
        "clip_eps": 0.16, "max_grad_norm": 1.3,
    }),
}
_TUNED = {
    "core": "traces", "width": 20, "layers": [44], "hold_after": 1, "window": 9, "envs": 1024,
    "minibatches": 1, "learning_rate": 0.022, "gae_lambda": 0.75, "discount": 0.97,
}
TUNED = {
    10: (9_000, _TUNED | {
        "rollout_steps": 1300, "epochs": 3, "barrier": 0.02, "prediction": 0.5, "curiosity": 0.5,
        "clip_range": 0.27, "value_weight": 0.07,
    }),
    30: (25_000, _TUNED | {
        "rollout_steps": 1900, "epochs": 4, "barrier": 0.013, "prediction": 0.35, "curiosity": 1.5,
        "clip_range": 0.17, "value_weight": 0.05,
    }),
}
# fmt: on
DEFAULT = {10: (4_000, {}), 30: (12_000, {})}


def t_maze(length):
    """POBAX's T-maze. A state is the cell and the goal."""
    junction = length + 1

    def step(state, action):
        cell, goal = state
        if cell == junction and action in (NORTH, SOUTH):
            return [(1, state, 4 if action == goal else -0.1, True)]
        cell += (action == EAST) - (action == WEST)
        return [(1, (min(max(cell, 0), junction), goal), 0, False)]

    def observe(state):
        return JUNCTION if state[0] == junction else CUE if state == (0, SOUTH) else HALL

    start, details = {(0, NORTH): 0.5, (0, SOUTH): 0.5}, {"observations": OBSERVATIONS}
    return ModelEnv(
        Model.from_dynamics(
            start, step, observe, range(4), DISCOUNT, default_horizon=HORIZON, **details
        )
    )


def episode(env, first, act):
    """Each (observation, action, reward, ended) of an episode that starts with `first`."""
    seen, ended = None, False
    while seen != OBSERVATIONS.index(first):
        seen, _ = env.reset()
    while not ended:
        after, reward, terminated, truncated, _ = env.step(action := act(seen))
        yield OBSERVATIONS[seen], action, reward, (ended := terminated or truncated)
        seen = after


def replayed(env, observations, actions, rewards, ends):
    """An episode of POBAX's env, played again in ours. The two must agree at each step."""
    theirs = list(zip(map(tuple, observations), actions, rewards, ends, strict=True))
    remaining = iter(actions)
    for own, other in zip(
        episode(env, theirs[0][0], lambda _: next(remaining)), theirs, strict=True
    ):
        if own != (*other[:2], round(other[2], 6), other[3]):
            raise SystemExit(f"the T-mazes differ: ours gives {own}, and POBAX's {other}")
        yield own


@contextlib.contextmanager
def pobax(python, env, length, settings):
    """A function like `memory_ppo`, which asks a process that runs POBAX."""
    given = json.dumps({"env": f"tmaze_{length}"} | settings)
    command = [python, Path(__file__).with_name("pobax_side.py"), given]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"XLA_FLAGS": XLA_FLAGS}, **pipes) as side:

        def ask(steps, seed, temperature):
            print(json.dumps([steps, seed, temperature]), file=side.stdin, flush=True)
            if not (answer := side.stdout.readline()):
                raise SystemExit(f"{python} could not run POBAX")
            return json.loads(answer)

        def run(steps, seed):
            seconds, episodes = ask(steps, seed, 0)
            by_start = {tuple(each[0][0]): each for each in episodes}
            return seconds, [replayed(env, *by_start[first]) for first in (HALL, CUE)]

        for random_walk in ask(0, 0, 1)[1]:
            list(replayed(env, *random_walk))
        yield run


def memory_ppo(env, settings, steps, seed):
    """The CPU seconds of training, and the greedy episode for each goal."""
    agent = MemoryPPO(**settings, temperature=0)
    env.reset(seed=seed)
    began = time.process_time()
    policy = agent.learn(env, steps=steps, seed=seed, report=lambda *_: None)
    seconds = time.process_time() - began
    return seconds, [episode(env, first, policy.seeded(0)) for first in (HALL, CUE)]


def mean_return(episodes, length):
    played = [enumerate(islice(each, length + SPARE_STEPS)) for each in episodes]
    return statistics.mean(sum(DISCOUNT**t * step[2] for t, step in each) for each in played)


def median_seed(run, steps, length, needed, seeds):
    """How many seeds earn what is needed, and the time of each, until the median is known."""
    solved, times = 0, []
    while max(solved, len(times) - solved) <= seeds // 2:
        seconds, episodes = run(steps, len(times))
        solved += mean_return(episodes, length) >= needed
        times.append(seconds)
    return solved, times


def smallest_budget(name, run, steps, seeds, length, needed):
    """The CPU seconds on a budget that is enough, where the next smaller one is not."""
    enough, missed = math.inf, False
    while not (missed and enough < math.inf) and steps < MOST_STEPS:
        solved, times = median_seed(run, round(steps), length, needed, seeds)
        seconds = statistics.median(times)
        row = length, name, f"{steps:,.0f}", f"{solved} of {len(times)}", f"{seconds:.3f}"
        print("|", *(f"{cell} |" for cell in row), flush=True)
        if solved > seeds // 2:
            enough, steps = seconds, steps / FACTOR
        else:
            missed, steps = True, steps * FACTOR
    return enough


def compare(python, length, seeds):
    """The CPU seconds of POBAX, of `MemoryPPO` when tuned, and of `MemoryPPO` by default."""
    env = t_maze(length)
    floor = analysis.optimal_reactive(env, seconds=None).value
    ceiling = analysis.optimal_history(env, seconds=None).value
    needed = floor + TARGET * (ceiling - floor)
    measure = partial(smallest_budget, length=length, needed=needed)
    budget, settings = POBAX[length]
    with pobax(python, env, length, settings) as run:
        times = [measure("POBAX", run, budget, seeds)]
    for name, table, count in ("tuned", TUNED, seeds), ("default", DEFAULT, min(seeds, 5)):
        budget, settings = table[length]
        run = partial(memory_ppo, env, settings)
        run(300, 0)  # loads torch, and compiles
        times.append(measure(f"MemoryPPO, {name}", run, budget, count))
    return floor, ceiling, *times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="the Python of an environment that has POBAX")
    parser.add_argument("--lengths", type=int, nargs="+", choices=POBAX, default=list(POBAX))
    parser.add_argument("--seeds", type=int, choices=range(1, 100, 2), default=15, metavar="ODD")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # POBAX's process inherits it
    print("| length | agent | steps | seeds solved | CPU seconds |\n" + "|---" * 5 + "|")
    results = {n: compare(arguments.python, n, arguments.seeds) for n in arguments.lengths}
    print("\n| length | floor | ceiling | POBAX | tuned | default | tuned / POBAX |")
    print("|---" * 7 + "|")
    for length, row in results.items():
        print(f"| {length} |", *(f"{cell:.3f} |" for cell in (*row, row[3] / row[2])))


if __name__ == "__main__":
    main()
