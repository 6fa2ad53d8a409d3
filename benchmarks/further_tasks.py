"""Twenty tasks outside the suite, on which no default was chosen.

    python benchmarks/further_tasks.py OUT FILES

FILES is a folder with the .POMDP files named below, from abaisero/gym-pomdps, SARSOP's examples
and the history of JuliaPOMDP/POMDPFiles.jl. Like deep_baselines.py, it repeats no finished run.
"""

import argparse
import json
from pathlib import Path

import gymnasium as gym
import numpy as np

from committed_agents import NMQ, LearnAndPlan, MemoryPPO
from committed_gym import analysis, model_of, suite
from committed_gym.analysis.optima.reactive import search_reactive
from committed_gym.analysis.optima.stochastic import improved_stochastic
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.values import Evaluator, uniform_policy
from committed_gym.suite.catalog import STEPS, Definition
from committed_gym.task import horizon_of
from committed_gym.utils.files import replacing
from deep_runs import complete, scores_of

AGENTS = {"memory-ppo": MemoryPPO(), "learn-and-plan": LearnAndPlan(), "nmq": NMQ()}
# Fifteen of the track's tasks were drawn at random, and a coin made each about a quarter larger or
# smaller. Each keeps its budget.
SIZES = [
    ("TMaze", "easy", {"length": 4}),
    ("ActiveTMaze", "easy", {"length": 3}),
    ("KeyDoor", "easy", {"delay": 3, "colours": 2}),
    ("RepeatFirst", "easy", {"length": 4}),
    ("RepeatPrevious", "medium", {"delay": 3, "length": 20}),
    ("Concentration", "hard", {"pairs": 4}),
    ("CountRecall", "easy", {"length": 2}),
    ("CountRecall", "hard", {"length": 18}),
    ("CompassWorld", "medium", {"size": 6}),
    ("Hallway", "medium", {"rooms": 3}),
    ("RockSample", "hard", {"size": 6, "rocks": 5}),
    ("Shuttle", "easy", {"distance": 2}),
    ("PartPainting", "medium", {"parts": 4, "accuracy": 0.7}),
    ("MachineRepair", "easy", {"components": 2}),
    ("MachineRepair", "medium", {"components": 2}),
]
# These have the medium budget, and a horizon of 60.
FILES = ["shopping_3.v1", "tiger-grid", "heavenhell_3", "Hallway2", "milos-aaai97"]


def anchors_of(env):
    """The returns that score 0 and 1, by the memory track's searches."""
    model, horizon = model_of(env), horizon_of(env)
    nodes = min(100_000, 5 * 10**7 // model.underlying.n_expanded)
    reactive = search_reactive(model, horizon, nodes, None)
    uniform = analysis.evaluate(env, uniform_policy(model))
    given = model, Evaluator(model), horizon, reactive, uniform, Clock(None), min(nodes, 300)
    beliefs = 20_000 if model.n_states < 2000 else 2_000_000  # the large ones are listed exactly
    best = analysis.optimal_history(env, seconds=None, nodes=beliefs)
    return {
        "fingerprint": model.fingerprint,
        "horizon": horizon,
        "states": model.n_states,
        "uniform": float(uniform),
        "floor": float(improved_stochastic(*given).value),
        "ceiling": float(best.value),
        "upper_bound": float(best.upper_bound),
    }


def task_of(out, name, family, level, arguments):
    entry = Definition(
        family, "memory", level, (), STEPS["memory"][level], arguments, suite.VERSION
    )
    if not (path := out / f"{name}.json").exists():
        found = anchors_of(gym.make(entry.id, **arguments))
        with replacing(path, "w") as file:
            json.dump(found, file)
    unknown = {"memory": None, "memory_certified": False}
    return suite.Task(name=name, **vars(entry), **json.loads(path.read_text()), **unknown)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("files", type=Path)
    parser.add_argument("--agents", nargs="*", default=list(AGENTS), choices=AGENTS)
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    tasks = [task_of(given.out, f"{row[0]}-further-{row[1]}", *row) for row in SIZES]
    for name in FILES:
        arguments = {"path": str(given.files / f"{name}.pomdp"), "horizon": 60}
        tasks.append(task_of(given.out, name, "PomdpFile", "medium", arguments))
    for name in given.agents:
        complete(given.out / name, AGENTS[name], tasks, given.seeds)

    scores = np.array([[scores_of(given.out / n, t).mean() for n in given.agents] for t in tasks])
    print(f"| task | floor | ceiling | upper bound | {' | '.join(given.agents)} |")
    print("| --- " * (4 + len(given.agents)) + "|")
    for task, row in zip(tasks, scores, strict=True):
        anchors = [f"{value:.4g}" for value in (task.floor, task.ceiling, task.upper_bound)]
        print(f"| {' | '.join([task.name, *anchors, *(f'{score:.2f}' for score in row)])} |")
    print(f"| mean | | | | {' | '.join(f'{score:.3f}' for score in scores.mean(axis=0))} |")


if __name__ == "__main__":
    main()
