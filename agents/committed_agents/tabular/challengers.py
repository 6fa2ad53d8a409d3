"""The policies that `CommittedQLambda` puts on trial, each a table in which it is greedy.

Q can settle on a poor policy, so every second challenger is of another kind:

- A *blind* policy takes one action everywhere. It goes far where random play dithers, and so finds
  rare rewards.
- *One-step* Q-learning, with sample averages of the exploratory holds. Where features are Markov it
  is unbiased, and far less noisy than a λ-return.
- A *neighbour* differs from the champion at one feature, as in Perkins's local search (2002).
"""

from typing import Any

import numpy as np

from committed_agents.tabular.choices import epsilon_greedy, highest, mask
from committed_agents.tabular.now import Now
from committed_agents.tabular.tables import TableDict, Tables

GREEDY, BLIND, ONE_STEP, NEIGHBOUR = range(4)
TURNS = GREEDY, BLIND, GREEDY, ONE_STEP, GREEDY, NEIGHBOUR, GREEDY, NEIGHBOUR


def empty(shape: tuple[int, int]) -> TableDict:
    """The one-step values, the features met so far, and whose turn it is."""
    met = {"met": np.zeros(shape[0], dtype=bool), "features": np.zeros(shape[0], dtype=np.int64)}
    one_step = {"one_step": np.zeros(shape), "samples": np.zeros(shape)}
    return one_step | met | {"n_met": 0, "turn": 0, "kind": GREEDY}


def meet(tables: Tables, feature: int) -> None:
    """List the features that occur, as only their rows need copying."""
    if not tables.met[feature]:
        tables.met[feature], tables.features[tables.n_met] = True, feature
        tables.n_met += 1


def learn_one_step(tables: Tables, z: int, u: int, next_z: int, left: bool, now: Now) -> None:
    """Add the hold that has just ended to its pair's average."""
    q = tables.one_step
    future = highest(q[next_z], mask(next_z, now)) if left else q[z, u]
    tables.samples[z, u] += 1
    q[z, u] += (tables.paid + tables.weight * future - q[z, u]) / tables.samples[z, u]


def draw(tables: Tables, champion: Any, challenger: Any, now: Now) -> bool:
    """Fill in the next challenger, and say whether it acts otherwise than the champion."""
    kind = tables.kind = TURNS[tables.turn]
    tables.turn = (tables.turn + 1) % len(TURNS)
    source = tables.q if kind == GREEDY else tables.one_step if kind == ONE_STEP else champion
    changed, pick, differs = int(now.random() * tables.n_met), now.random(), False
    for i in range(tables.n_met):
        feature = tables.features[i]
        values, former, legal = challenger[feature], champion[feature], mask(feature, now)
        for action in range(len(values)):
            values[action] = source[feature, action]
        best, former_best = highest(values, legal), highest(former, legal)
        if kind == BLIND or (kind == NEIGHBOUR and i == changed):
            best += abs(best) / 1024 if best != 0 else 1.0
            values[epsilon_greedy(values, legal, True, pick)] = best
        for action in range(len(values)):
            if not now.masked or now.legal(feature)[action]:
                differs |= (values[action] == best) != (former[action] == former_best)
    return differs
