"""The baselines that learn a memory, on the suite's memory track: scores and CPU time.

    python benchmarks/deep_baselines.py OUT --agents memory-ppo nmq --seeds 5 --publish

It prints a table of all that OUT holds, and repeats no finished run, so it may be stopped and
started again. A run's score is the one that `benchmark` gives, but here one process can time the
training alone. With `--speed`, `RecurrentPPO` is timed for a few updates after each run.
"""

import argparse
import json
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

from committed_agents import DQN, NMQ, KernelQ, MemoryPPO, RecurrentPPO, train
from committed_agents.studies.agent_recipe import make_agent
from committed_agents.studies.benchmarks import records
from committed_gym import suite, wrappers
from committed_gym.utils.files import replacing

ADDITIONS = {"prediction": 0, "curiosity": 0, "hold_after": 0, "barrier": 0}
PLAIN = ADDITIONS | {"entropy": 0.01, "gae_lambda": 0.95}
AGENTS = {
    "memory-ppo": (MemoryPPO(), None),
    "memory-ppo, plain": (MemoryPPO(**PLAIN), None),
    **{f"memory-ppo, no {name}": (MemoryPPO(**{name: 0}), None) for name in ADDITIONS},
    **{
        f"memory-ppo, {core}": (MemoryPPO(core=core), None)
        for core in ("gru", "lru", "transformer", "traces")
    },
    "memory-ppo, belief": (MemoryPPO(), wrappers.Belief),
    "nmq": (NMQ(), None),
    "learn-and-plan": (make_agent("learn-and-plan", {}), None),
    "kernel-q": (KernelQ(), None),
    "dqn, window of 4": (DQN(), lambda env: gym.wrappers.FrameStackObservation(env, 4)),
    "dqn, belief": (DQN(), wrappers.Belief),
    "recurrent-ppo": (RecurrentPPO(), None),
}
TASKS = suite.tasks(track="memory")
LEVELS = ("easy", "medium", "hard")
# The families on which defaults may be chosen.
TUNED = (
    *("TMaze", "ActiveTMaze", "KeyDoor", "MemoryChain", "RepeatFirst", "Autoencode", "CountRecall"),
    *("ParityCheck", "CompassWorld", "Tiger", "HeavenHell", "RockSample", "Bandit", "PartPainting"),
)
FIRST_SEED = 100  # lower ones had a say in the defaults
RIVAL_STEPS = 3 * 256 + 8  # three of its rollouts, each with its updates


class Timed:
    """An agent that notes the CPU time of its latest training."""

    seconds = 0.0

    def __init__(self, agent):
        self.agent = agent

    def learn(self, env, **job):
        began = time.process_time()
        try:
            return self.agent.learn(env, **job)
        finally:
            Timed.seconds = time.process_time() - began


def measure(name, task, seed, speed):
    agent, wrap = AGENTS[name]
    env = task.make() if wrap is None else wrap(task.make())
    run = train(Timed(agent), env, task.steps, [seed], checkpoints=[task.steps], workers=1)
    error = 0.0 if run.errors is None else run.errors.item()
    found = {"seed": seed, "return": run.returns.item(), "error": error, "seconds": Timed.seconds}
    if speed:
        Timed(RecurrentPPO()).learn(task.make(), steps=RIVAL_STEPS, seed=seed, report=lambda *_: 0)
        found["rival"] = Timed.seconds / RIVAL_STEPS * task.steps
    return found


def record_of(task, runs):
    seeds, returns, errors = (np.array([r[k] for r in runs]) for k in ("seed", "return", "error"))
    return records.Record(task, seeds, returns[:, None], errors, task.score(returns) >= 1 - 1e-9)


def show(held):
    groups = {level: [t for t in TASKS if t.difficulty == level] for level in LEVELS} | {
        "tuned on": [task for task in TASKS if task.family in TUNED],
        "unseen": [task for task in TASKS if task.family not in TUNED],
        "all": TASKS,
    }
    print(f"| agent | {' | '.join(groups)} | CPU minutes a seed | times RecurrentPPO's speed |")
    print("| --- " * (len(groups) + 3) + "|")
    for name, runs in held.items():
        scores = {
            t.name: record_of(t, runs[t.name]).scores.clip(0, 1) for t in TASKS if runs[t.name]
        }
        cells = [
            f"{np.mean([scores[t.name].mean() for t in tasks]):.2f}"
            if all(task.name in scores for task in tasks)
            else ""
            for tasks in groups.values()
        ]
        minutes = sum(np.mean([run["seconds"] for run in runs[task]]) for task in scores) / 60
        large = [t for t in TASKS if t.difficulty != "easy"]
        timed = [(r["rival"], r["seconds"]) for t in large for r in runs[t.name] if "rival" in r]
        ratio = f"{np.divide(*np.sum(timed, axis=0)):.0f}" if timed else ""
        print(f"| {name} | {' | '.join(cells)} | {minutes:.1f} | {ratio} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--agents", nargs="*", default=list(AGENTS), choices=AGENTS)
    parser.add_argument("--difficulty", nargs="*", default=LEVELS, choices=LEVELS)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--speed", action="store_true", help="also time RecurrentPPO")
    parser.add_argument("--publish", action="store_true", help="update the leaderboard's baselines")
    given = parser.parse_args()

    def runs_of(name, task):
        paths = sorted((given.out / name).glob(f"{task.name}.*.json"))
        return [json.loads(path.read_text()) for path in paths]

    for name in given.agents:
        (given.out / name).mkdir(parents=True, exist_ok=True)
        for agent, wrap in [AGENTS[name], *[AGENTS["recurrent-ppo"]] * given.speed]:
            env = TASKS[0].make() if wrap is None else wrap(TASKS[0].make())
            train(agent, env, 1100, episodes=1)  # imports and compiles
        for seed in range(FIRST_SEED, FIRST_SEED + given.seeds):
            for task in (task for task in TASKS if task.difficulty in given.difficulty):
                if not (path := given.out / name / f"{task.name}.{seed}.json").exists():
                    found = measure(name, task, seed, given.speed)
                    with replacing(path, "w") as file:
                        json.dump(found, file)

    held = {name: {task.name: runs_of(name, task) for task in TASKS} for name in AGENTS}
    held = {name: runs for name, runs in held.items() if any(runs.values())}
    show(held)
    if given.publish:
        found = {
            name: [record_of(task, runs[task.name]) for task in TASKS if runs[task.name]]
            for name, runs in held.items()
        }
        records.publish(records.BASELINES / "deep.json", found)


if __name__ == "__main__":
    main()
