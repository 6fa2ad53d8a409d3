"""The deep baselines on the suite's easy memory tasks: scores, CPU time and the belief probe.

    python benchmarks/deep_baselines.py OUT --agents nmq kernel-q --seeds 3 --publish

It prints the tables of docs/deep.md from all that OUT holds, and repeats no finished run. A run's
score is the one that `benchmark` gives, but here one process can time the training alone.
"""

import argparse
import json
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

from committed_agents import train
from committed_agents.deep import DQN, NMQ, KernelQ, RecurrentPPO, SB3Agent, belief_probe
from committed_agents.studies.benchmarks import records
from committed_gym import suite, wrappers


def window(env):
    return gym.wrappers.FrameStackObservation(env, 4)


AGENTS = {
    "nmq": (NMQ(), None),
    "kernel-q": (KernelQ(), None),
    "dqn, window of 4": (DQN(), window),
    "recurrent-ppo": (RecurrentPPO(), None),
    "recurrent-ppo, library defaults": (
        SB3Agent("sb3_contrib:RecurrentPPO", "MlpLstmPolicy", {"gamma": 0.99}),
        None,
    ),
    "dqn, belief": (DQN(), wrappers.Belief),
}
TASKS = suite.tasks(track="memory", difficulty="easy")
FIRST_SEED = 100  # lower ones had a say in the defaults


class Timed:
    """An agent that notes the CPU time of its latest training."""

    seconds = 0.0

    def __init__(self, agent):
        self.agent = agent

    def learn(self, env, **job):
        began = time.process_time()
        policy = self.agent.learn(env, **job)
        Timed.seconds = time.process_time() - began
        return policy


def measure(name, task, seed):
    agent, wrap = AGENTS[name]
    env = task.make() if wrap is None else wrap(task.make())
    run = train(Timed(agent), env, task.steps, [seed], checkpoints=[task.steps], workers=1)
    found = {"seed": seed, "return": run.returns.item(), "error": run.errors.item()}
    if not isinstance(agent, SB3Agent):
        found["probe"] = belief_probe(run.policy(), task.make(), wrap=wrap)
    return found | {"seconds": Timed.seconds}


def record_of(task, runs):
    seeds, returns, errors = (np.array([r[k] for r in runs]) for k in ("seed", "return", "error"))
    return records.Record(task, seeds, returns[:, None], errors, task.score(returns) >= 1 - 1e-9)


def show(title, held, value, names):
    """A table of the mean of `value(task, run)` over seeds, and of that over tasks."""
    print(f"\n| {title} | {' | '.join(names)} |\n{'| --- ' * (len(names) + 1)}|")
    rows = [
        [np.mean([value(task, run) for run in held[n].get(task.name, [])] or np.nan) for n in names]
        for task in TASKS
    ]
    for label, row in zip(
        [t.family for t in TASKS] + ["mean"], [*rows, np.mean(rows, 0)], strict=True
    ):
        print(f"| {label} | {' | '.join(f'{cell:.2f}' for cell in row)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--agents", nargs="*", default=list(AGENTS), choices=AGENTS)
    parser.add_argument("--families", nargs="*", default=[task.family for task in TASKS])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--publish", action="store_true", help="update the leaderboard's baselines")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    paths = {name: given.out / f"{name}.json" for name in AGENTS}
    held = {name: json.loads(p.read_text()) if p.exists() else {} for name, p in paths.items()}
    for name in given.agents:
        agent, wrap = AGENTS[name]
        env = TASKS[0].make() if wrap is None else wrap(TASKS[0].make())
        train(agent, env, 1100, episodes=1)  # imports and compiles
        for task in (task for task in TASKS if task.family in given.families):
            runs = held[name].setdefault(task.name, [])
            for seed in range(FIRST_SEED + len(runs), FIRST_SEED + given.seeds):
                runs.append(measure(name, task, seed))
                paths[name].write_text(json.dumps(held[name]))

    names = [name for name in AGENTS if held[name]]
    probed = [name for name in names if not isinstance(AGENTS[name][0], SB3Agent)]
    show("score", held, lambda task, run: np.clip(task.score(run["return"]), 0, 1), names)
    show("CPU seconds", held, lambda _, run: run["seconds"], names)
    show("probe", held, lambda _, run: run["probe"][0], probed)
    show("probe of the observation alone", held, lambda _, run: run["probe"][1], probed[:1])
    if given.publish:
        whole = [name for name in names if len(held[name]) == len(TASKS)]
        found = {name: [record_of(task, held[name][task.name]) for task in TASKS] for name in whole}
        records.publish(records.BASELINES / "deep.json", found)


if __name__ == "__main__":
    main()
