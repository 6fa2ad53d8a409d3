"""What each addition to `MemoryPPO` and `NMQ` is worth: the score that is lost without it.

    python benchmarks/ablations.py OUT

It runs on the families on which defaults were chosen, and shares OUT with deep_baselines.py.
"""

import argparse
import dataclasses
from pathlib import Path

from committed_agents import NMQ, MemoryPPO
from deep_runs import LEVELS, TASKS, TUNED, complete

AGENTS = {"memory-ppo": MemoryPPO(), "nmq": NMQ()}
# The value of each setting that removes the addition.
REMOVED = {
    "memory-ppo": {
        "prediction": 0,
        "barrier": 0,
        "curiosity": 0,
        "hold_after": 0,
        "temperature": 1,
        "layer_norm": False,
    },
    "nmq": {
        "hold_after": 0,
        "predict_increment": False,
        "predict_reward": False,
        "cross_entropy": False,
        "bottleneck": 0,
        "curiosity": 0,
        "hold": 1,
        "return_steps": 1,
        "gap": 0,
        "layer_norm": False,
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--agents", nargs="*", default=list(AGENTS), choices=AGENTS)
    parser.add_argument("--settings", nargs="*")
    parser.add_argument("--difficulty", nargs="*", default=LEVELS, choices=LEVELS)
    parser.add_argument("--seeds", type=int, default=1)
    given = parser.parse_args()
    tasks = [t for t in TASKS if t.family in TUNED and t.difficulty in given.difficulty]
    for name in given.agents:
        for setting, value in REMOVED[name].items():
            if given.settings is None or setting in given.settings:
                agent = dataclasses.replace(AGENTS[name], **{setting: value})
                complete(given.out / f"{name}, no {setting}", agent, tasks, given.seeds)


if __name__ == "__main__":
    main()
