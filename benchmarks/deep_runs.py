"""Timed runs on the memory track, each kept in a file, for the scripts beside this one."""

import json
import time

import numpy as np

from committed_agents import RecurrentPPO, train
from committed_agents.studies.benchmarks import records
from committed_gym import suite
from committed_gym.utils.files import replacing

TASKS = suite.tasks(track="memory")
LEVELS = ("easy", "medium", "hard")
# The families on which defaults may be chosen.
TUNED = (
    *("TMaze", "ActiveTMaze", "KeyDoor", "MemoryChain", "RepeatFirst", "Autoencode", "CountRecall"),
    *("ParityCheck", "CompassWorld", "Tiger", "HeavenHell", "RockSample", "Bandit", "PartPainting"),
)
FIRST_SEED = 100  # lower ones had a say in the defaults
RIVAL_STEPS = 3 * 256 + 8  # three of RecurrentPPO's rollouts, each with its updates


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


def measure(agent, env, steps, seed):
    run = train(Timed(agent), env, steps, [seed], checkpoints=[steps], workers=1)
    error = 0.0 if run.errors is None else run.errors.item()
    return {"seed": seed, "return": run.returns.item(), "error": error, "seconds": Timed.seconds}


def rival_seconds(task, seed):
    """What RecurrentPPO would take for the task's budget, from a few of its updates."""
    Timed(RecurrentPPO()).learn(task.make(), steps=RIVAL_STEPS, seed=seed, report=lambda *_: 0)
    return Timed.seconds / RIVAL_STEPS * task.steps


def complete(folder, agent, tasks, seeds, wrap=None, speed=False):
    """Make the runs that the folder lacks."""
    folder.mkdir(parents=True, exist_ok=True)
    wrap, warm = wrap or (lambda env: env), False
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        for task in tasks:
            if (path := folder / f"{task.name}.{seed}.json").exists():
                continue
            if not warm:  # imports and compiles
                train(agent, wrap(TASKS[0].make()), 1100, episodes=1)
                warm = rival_seconds(TASKS[0], seed) > 0 if speed else True
            found = measure(agent, wrap(task.make()), task.steps, seed)
            found |= {"rival": rival_seconds(task, seed)} if speed else {}
            with replacing(path, "w") as file:
                json.dump(found, file)


def runs_of(folder, task):
    return [json.loads(path.read_text()) for path in sorted(folder.glob(f"{task.name}.*.json"))]


def record_of(task, runs):
    seeds, returns, errors = (np.array([r[k] for r in runs]) for k in ("seed", "return", "error"))
    return records.Record(task, seeds, returns[:, None], errors, task.score(returns) >= 1 - 1e-9)


def scores_of(folder, task):
    """Each seed's score, clipped as on the leaderboard."""
    return record_of(task, runs_of(folder, task)).scores.clip(0, 1).ravel()
