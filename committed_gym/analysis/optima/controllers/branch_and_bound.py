"""Depth-first branch and bound over a controller's variables.

The relaxation lets each hidden state take its own best choice at a free variable, but a controller
must take one choice c for all of them. What that loses is the regret

    regret(o, m, c) = Σ d(s, o, m) [max Q(s, ·) - Q(s, c)]        summed over s

With d(s, o, m) the discounted probability that (s, o, m) is the `FIRST` product state of an episode
at which x is free, d is the same for all completions x of the node. So each is worth at most

    U - Σ regret(o, m, x(o, m))  ≤  U - Σ min regret(o, m, ·)        summed over the free (o, m)

The right side bounds the node. The left side, at the variable branched on, bounds each child.

With d the occupancy of `EVERY` visit under the relaxation's policy, regrets bound nothing. They
only show where that policy is furthest from a controller, which is where the search branches.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from committed_gym.analysis.optima.controllers.pomdp import FREE, Pomdp, work_of_pass
from committed_gym.analysis.optima.controllers.tree import (
    DEPTH,
    ITERATION,
    PROPOSE,
    VISIT,
    Tree,
    advance,
    clear_regrets,
    mark_solved,
)
from committed_gym.analysis.solvers.lazy_compilation import LazyJit
from committed_gym.analysis.solvers.tolerance import ROUNDING
from committed_gym.utils.compiled import inline, lean

#: The kinds of regret. For a Python literal, numba would compile each callee once more.
FIRST, EVERY = cast(tuple[int, int], np.arange(2))
_NONE = -1
# Stands in for an infinite loss. Rewards are near 1.
_HUGE = 1e150
# So much work takes as long as one pass of a `LazyJit`.
_PER_LOOP = 5


def searcher(
    solve: Callable[..., float], regrets: Callable[..., float], per_node: Callable[[Any], int]
) -> LazyJit:
    """The branch and bound for one relaxation, whose arrays are `mdp`.

    Args:
        solve: `(pomdp, tree, mdp, threshold)` returns the node's U, and may stop at the threshold.
            If it leaves `ITERATION` above 0, it is called again.
        regrets: `(pomdp, tree, mdp, kind)` adds up one kind of regret. With `FIRST`, it returns the
            U from which those regrets may be subtracted.
        per_node: `(mdp)` returns about how many passes over the POMDP one node takes.
    """

    def search(
        pomdp: Pomdp, tree: Tree, mdp: Any, threshold: float, nodes: int, passes: int
    ) -> int:
        """Look for a controller above `threshold`. Returns `PROPOSE`, `PAUSE` or `FINISH`."""
        while True:
            step = advance(tree, threshold, nodes, passes)
            if step != VISIT:
                return step
            upper = solve(pomdp, tree, mdp, threshold)
            if tree.counts[ITERATION] > 0:
                continue
            mark_solved(tree)
            if upper <= threshold:
                continue

            clear_regrets(tree, FIRST)
            upper = regrets(pomdp, tree, mdp, FIRST) - _unavoidable_regret(tree)
            if upper <= threshold:
                continue

            variable, kind = _branching_variable(tree, FIRST, upper - threshold), FIRST
            # If no episode reaches a free variable, all completions are worth the same.
            propose, root = variable == _NONE, tree.counts[DEPTH] == 0
            if not propose and (mdp.constrained or root):
                clear_regrets(tree, EVERY)
                regrets(pomdp, tree, mdp, EVERY)
                worst, kind = _branching_variable(tree, EVERY, upper - threshold), EVERY
                # With no regret anywhere, the relaxation's policy is itself a controller.
                consistent = worst == _NONE or _least_regret(tree, EVERY, worst)[1] == 0
                propose = consistent or root
                if mdp.constrained and not consistent:
                    variable = worst
            if variable != _NONE:
                _branch(tree, variable, upper, kind)
            if propose:
                _complete(tree, kind)
                return PROPOSE

    def work(pomdp: Pomdp, tree: Tree, mdp: Any, *_: Any) -> float:
        """As plain Python, it is asked for one node at a time."""
        return per_node(mdp) * work_of_pass(pomdp, tree.size) / _PER_LOOP

    return LazyJit(search, work)


@inline
def add_regret(
    tree: Tree, kind: int, variable: int, choice: int, d: float, best: float, q: float
) -> None:
    """One term of a regret: d [best - q]."""
    if q < best:
        tree.regret[kind, variable, choice] += d * min(best - q, _HUGE)


@lean
def _least_regret(tree: Tree, kind: int, variable: int) -> tuple[int, float]:
    """The argmin and the min of regret(o, m, ·)."""
    best, least = 0, np.inf
    for choice in range(tree.regret.shape[2]):
        if tree.regret[kind, variable, choice] < least:
            best, least = choice, tree.regret[kind, variable, choice]
    return best, least


@lean
def _unavoidable_regret(tree: Tree) -> float:
    """Σ min regret(o, m, ·), less any rounding error."""
    total = 0.0
    for variable in range(len(tree.table)):
        if tree.reached[FIRST, variable]:
            total += _least_regret(tree, FIRST, variable)[1]
    return total * (1 - ROUNDING)


@lean
def _branching_variable(tree: Tree, kind: int, gap: float) -> int:
    """The reached variable whose regrets do most to close `gap`. Any would be correct."""
    chosen, highest = _NONE, (-1.0, 0.0)
    for variable in range(len(tree.table)):
        if tree.reached[kind, variable]:
            total = 0.0
            for choice in range(tree.regret.shape[2]):
                total += min(tree.regret[kind, variable, choice], gap)
            merit = np.sqrt(_least_regret(tree, kind, variable)[1]) * total, total
            if merit > highest:
                chosen, highest = variable, merit
    return chosen


@lean
def _branch(tree: Tree, variable: int, upper: float, kind: int) -> None:
    """Make a child for each legal choice, to be visited in the order of their regrets."""
    depth, least = tree.counts[DEPTH], _least_regret(tree, FIRST, variable)[1]
    tree.used[depth] = max(tree.used[depth], variable % tree.size + 1)
    for choice in range(tree.regret.shape[2]):
        extra = (tree.regret[FIRST, variable, choice] - least) * (1 - ROUNDING)
        # Unused memory states are interchangeable, so m' may be only the first of them.
        symmetric = choice % tree.size > tree.used[depth]
        illegal = not tree.legal[variable // tree.size, choice // tree.size]
        tree.bounds[depth, choice] = -np.inf if symmetric or illegal else upper - extra
        tree.rank[depth, choice] = tree.regret[kind, variable, choice]
    tree.variable[depth] = variable
    tree.counts[DEPTH] += 1


@lean
def _complete(tree: Tree, kind: int) -> None:
    """Propose the completion that takes the choice of least regret at each free variable."""
    for variable, choice in enumerate(tree.table):
        free = choice == FREE
        tree.proposal[variable] = _least_regret(tree, kind, variable)[0] if free else choice
