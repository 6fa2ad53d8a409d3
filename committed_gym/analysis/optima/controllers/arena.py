"""The form of a model on which controllers are searched, and the exact score of one.

The words of this folder, for a controller with `size` memory states:

- A *slot* is one entry of the controller's table: `feature * size + memory`.
- An *option* is what a slot can hold: `action * size + next memory`. A `table` has an option for
  each slot, or `OPEN` where that is not decided yet.
- A *sight* is a hidden state with the feature that it shows on arrival.
- A *move* is a hidden state with the option taken there: `state * width * size + option`. What
  follows a move does not depend on the slot that led to it, so values are kept for moves.
"""

from typing import NamedTuple

import numpy as np

from committed_gym._support.checks import Floats, Ints
from committed_gym._support.compiled import inline
from committed_gym._support.indexing import offsets_of
from committed_gym.analysis.optima.history.problem import Problem
from committed_gym.analysis.solvers.chains import state_values
from committed_gym.analysis.solvers.horizons import return_within
from committed_gym.analysis.solvers.partial import OPEN
from committed_gym.analysis.solvers.process import Process
from committed_gym.analysis.solvers.tiers import tiered


class Arena(NamedTuple):
    """A `Process` whose edges lead to sights.

    Each state has `width` rows: its `actions`, and perhaps one more that only bounds may take.
    The last row is the root's. State s has the sights from `first[s]` up to `first[s + 1]`, and
    each sight has its `state` and its `feature`.
    """

    offsets: Ints
    sight: Ints
    weight: Floats
    leak: Floats
    reward: Floats
    first: Ints
    state: Ints
    feature: Ints
    actions: int
    width: int


def arena_of(problem: Problem, process: Process) -> Arena:
    """The arena of `process`, which is the problem's own, perhaps with more rows of no edges."""
    width = int(process.first[1])
    rows = problem.root * width + 1
    edges = process.offsets[rows]
    keys = process.target[:edges] * problem.n_features + problem.seen[:edges]
    sights, sight = np.unique(keys, return_inverse=True)
    state, feature = np.divmod(sights, problem.n_features)
    return Arena(
        offsets=process.offsets[: rows + 1],
        sight=sight,
        weight=process.weight[:edges],
        leak=process.leak[:rows],
        reward=process.reward[:rows],
        first=offsets_of(state, problem.root),
        state=state,
        feature=feature,
        actions=problem.n_actions,
        width=width,
    )


@inline
def root_of(arena: Arena, size: int) -> int:
    """The move that starts an episode, in memory 0. It is the last one."""
    return (len(arena.leak) - 1) * size


@tiered(lambda arena, size, *_: size * (len(arena.sight) + len(arena.leak)))
def chain_of_moves(arena: Arena, size: int, table: Ints, choice: Ints) -> Process:
    """The chain that a table makes of the moves. At an open slot, a state takes its `choice`."""
    moves, edges = root_of(arena, size) + 1, size * len(arena.sight)
    first, offsets = np.arange(moves + 1), np.zeros(moves + 1, np.int64)
    target, weight = np.empty(edges, np.int64), np.empty(edges)
    leak, reward = np.empty(moves), np.empty(moves)
    move = edges = 0
    for row in range(len(arena.leak)):
        for memory in range(min(size, moves - move)):
            for edge in range(arena.offsets[row], arena.offsets[row + 1]):
                sight = arena.sight[edge]
                state, option = arena.state[sight], table[arena.feature[sight] * size + memory]
                following = state * arena.width * size
                following += choice[state] if option == OPEN else option
                if edges > offsets[move] and target[edges - 1] == following:
                    weight[edges - 1] += arena.weight[edge]
                else:
                    target[edges], weight[edges] = following, arena.weight[edge]
                    edges += 1
            leak[move], reward[move], offsets[move + 1] = arena.leak[row], arena.reward[row], edges
            move += 1
    return Process(first, offsets, target[:edges], weight[:edges], leak, reward)


def score(arena: Arena, size: int, table: Ints, horizon: int | None, gross: bool = False) -> float:
    """The return of a table with no open slot. If `gross`, its stakes: the sum of |reward|."""
    chain = chain_of_moves(arena, size, table, table)
    if gross:
        chain = chain._replace(reward=np.abs(chain.reward))
    if horizon is not None:
        return float(return_within(chain, horizon))
    return float(state_values(chain, root_of(arena, size))[0][-1])
