"""The relaxation with an infinite horizon, discounted or not.

Fixing a variable can only lower Q. So a parent's Q bounds its child's from above, and so does each
sweep of value iteration from it. A few sweeps prune most nodes. The rest are solved by policy
iteration, which comes from below, so its Q is a bound only once it is optimal. That takes care:

- With γ = 1, it could get stuck at a policy that never ends. So free variables get a stop action,
  at a vast cost. Stopping is free in the states that can lie on a cycle that is free or gains.
- Where episodes are long, rounding may hide a small advantage that is taken very often. So the
  result is checked as `solvers.advantages` describes. If that fails, the sweeps' bound stands.
"""

from typing import Any, NamedTuple

import numpy as np

from committed_gym.analysis.optima.controllers.branch_and_bound import EVERY, add_regret, searcher
from committed_gym.analysis.optima.controllers.pomdp import (
    FREE,
    Pomdp,
    average,
    backup,
    induced_chain,
    pomdp_of,
    row_of,
    start_of,
    values_of,
)
from committed_gym.analysis.optima.controllers.tree import DEPTH, ITERATION, Tree, count_passes
from committed_gym.analysis.optima.history.pomdp import ReducedPomdp
from committed_gym.analysis.solvers.advantages import ends_soon, raised
from committed_gym.analysis.solvers.chains import state_values
from committed_gym.analysis.solvers.clock import Clock, OutOfTimeError, checkpoint
from committed_gym.analysis.solvers.induction import with_stops
from committed_gym.analysis.solvers.policy_iteration import Solver, action_values
from committed_gym.analysis.solvers.tolerance import ROUNDING, TAIL
from committed_gym.analysis.solvers.values import representable
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.compiled import helper, inline, lean

# What stopping costs. A bound as low as `_LOST` can come only from stops, so it stands for -inf.
_VAST, _LOST = 1e290, -1e250
_SWEEPS, _ITERATIONS, _RAISES = 3, 100, 30
_EVERY_STATE: Any = np.int64(0)  # for a literal, numba would compile the solver once more
# So many Q-values of ancestors are kept. Deeper nodes start from the deepest of them.
_KEPT = 2**22
# An afterstate's occupancy is pushed on again once it has grown by this share, up to so many times
# on average. The clock is read after so many pushes.
_GROWTH, _PUSHES, _BETWEEN = 0.05, 20, 2**19


class _InfiniteMdp(NamedTuple):
    """The arrays of the relaxation at the current node.

    Attributes:
        constrained: Whether Q respects the fixed variables. Here it always does.
        long: Whether episodes can be so long that policy iteration's result needs a check.
        q, lower: Q from above, by value iteration, and from below, by policy iteration.
        ancestors: `q` at each depth.
        v: V, from whichever of the two was last updated.
        policy: The choice that each hidden state takes at free variables.
        d: The occupancy of each product state whose variable is free, or -1 if it is not reached.
        residual, pushed: Each afterstate's occupancy that has yet to be passed on, and that has.
    """

    constrained: bool
    long: bool
    q: Floats
    lower: Floats
    ancestors: Floats
    v: Floats
    policy: Ints
    d: Floats
    residual: Floats
    pushed: Floats
    queue: Ints
    queued: Bools


@helper
def _solve(pomdp: Pomdp, tree: Tree, mdp: _InfiniteMdp, threshold: float) -> float:
    """U, after value iteration from the parent's Q, and one step of policy iteration per call."""
    depth, q, choices = tree.counts[DEPTH], mdp.q, pomdp.actions * tree.size
    if tree.counts[ITERATION] == 0:
        _copy(mdp.ancestors[min(max(depth - 1, 0), len(mdp.ancestors) - 1)], q)
        _improve(pomdp, tree, mdp, q, choices)
        for sweep in range(_SWEEPS if depth > 0 else 0):
            _sweep(pomdp, tree, mdp, q, choices, sweep)
            if q[-1] <= threshold:
                return threshold
    if depth > 0:
        tree.counts[ITERATION] += 1
        if _policy_iteration_step(pomdp, tree, mdp) or tree.counts[ITERATION] == _ITERATIONS:
            tree.counts[ITERATION] = 0
            if depth < len(mdp.ancestors):
                _copy(q, mdp.ancestors[depth])
    return q[-1] if q[-1] > _LOST else -np.inf


@helper
def _policy_iteration_step(pomdp: Pomdp, tree: Tree, mdp: _InfiniteMdp) -> bool:
    """Evaluate the policy and improve it, and say whether that was the last step."""
    choices = pomdp.width * tree.size
    chain, index = induced_chain(pomdp, tree.size, tree.table, mdp.policy)
    values = state_values(chain, _EVERY_STATE)[0]
    count_passes(tree, 5 + min(len(values) // 4, 100))
    if not _q_of_policy(pomdp, tree.size, mdp, values, index):
        return True
    if not _improve(pomdp, tree, mdp, mdp.lower, choices):
        if not mdp.long or _raise_to_bound(pomdp, tree, mdp):
            _tighten(mdp.q, mdp.lower)
        return True
    for sweep in range(2):
        _sweep(pomdp, tree, mdp, mdp.lower, choices, sweep)
    return False


@lean
def _q_of_policy(pomdp: Pomdp, size: int, mdp: _InfiniteMdp, values: Floats, index: Ints) -> bool:
    """Set `v` and `lower` from the induced chain's values, unless those are NaN."""
    for product in range(len(index)):
        mdp.v[product] = values[index[product]]
        if np.isnan(mdp.v[product]):
            return False
    for state in range(len(mdp.policy)):
        average(pomdp, size, mdp.v, state)
    for row in range(len(pomdp.stopping) - 1):
        for memory in range(size):
            mdp.lower[row * size + memory] = backup(pomdp, size, mdp.v, row, memory)
    mdp.lower[-1] = values[-1]
    return True


@lean
def _sweep(pomdp: Pomdp, tree: Tree, mdp: _InfiniteMdp, q: Floats, choices: int, n: int) -> None:
    """Gauss-Seidel sweep number `n`. They alternate in direction, as a change may go either way."""
    size, states = tree.size, len(mdp.policy)
    for i in range(states):
        state = i if n % 2 else states - 1 - i
        for row in range(state * pomdp.width, state * pomdp.width + pomdp.actions):
            for memory in range(size):
                q[row * size + memory] = backup(pomdp, size, mdp.v, row, memory)
        _improve_at(pomdp, tree, mdp, q, choices, state)
    q[-1] = backup(pomdp, size, mdp.v, states * pomdp.width, 0)
    count_passes(tree, 1)


@lean
def _improve(pomdp: Pomdp, tree: Tree, mdp: _InfiniteMdp, q: Floats, choices: int) -> bool:
    """Make the policy greedy among the first `choices`, set V, and say whether it changed."""
    changed = False
    for state in range(len(mdp.policy)):
        changed |= _improve_at(pomdp, tree, mdp, q, choices, state)
    return changed


@inline
def _improve_at(
    pomdp: Pomdp, tree: Tree, mdp: _InfiniteMdp, q: Floats, choices: int, state: int
) -> bool:
    """V(s, o, m) = Q(s, x(o, m)) if that is fixed, and otherwise max Q(s, ·), for one s."""
    size, base = tree.size, state * pomdp.width * tree.size
    greedy, best, current = 0, q[base], q[base + mdp.policy[state]]
    for choice in range(1, choices):
        if q[np.uint64(base + choice)] > best:
            greedy, best = choice, q[np.uint64(base + choice)]
    changed: bool = best > current and best - current >= ROUNDING * min(abs(best), abs(current))
    if changed:
        mdp.policy[state] = greedy
    for pair in range(pomdp.first[state], pomdp.first[state + 1]):
        for memory in range(size):
            choice = tree.table[np.uint64(pomdp.observation[pair] * size + memory)]
            value = best if choice == FREE else q[np.uint64(base + choice)]
            mdp.v[np.uint64(pair * size + memory)] = value
    average(pomdp, size, mdp.v, state)
    return changed


@lean
def _raise_to_bound(pomdp: Pomdp, tree: Tree, mdp: _InfiniteMdp) -> bool:
    """Raise `lower` until no backup would raise it, and say whether a few sweeps did that."""
    size, states, q = tree.size, len(mdp.policy), mdp.lower
    for sweep in range(_RAISES):
        holds = True
        count_passes(tree, 1)
        for i in range(states):
            state, changed = i if sweep % 2 else states - 1 - i, False
            for row in range(state * pomdp.width, state * pomdp.width + pomdp.actions):
                for memory in range(size):
                    value = q[row * size + memory]
                    advantage = pomdp.reward[row] - pomdp.stopping[row] * value
                    terms = abs(pomdp.reward[row]) + pomdp.stopping[row] * abs(value)
                    for edge in range(pomdp.offsets[row], pomdp.offsets[row + 1]):
                        rise, absolute = _rise(pomdp, size, mdp.v, pomdp.pair[edge], memory, value)
                        advantage += pomdp.weight[edge] * rise
                        terms += pomdp.weight[edge] * absolute
                    if advantage > TAIL * terms:  # never so for an infinite value
                        q[row * size + memory], changed = raised(value, advantage, 1.0), True
            if changed:
                holds = False
                _improve_at(pomdp, tree, mdp, q, pomdp.width * size, state)
        if holds:
            q[-1] = backup(pomdp, size, mdp.v, states * pomdp.width, 0)
            return True
    return False


@inline
def _rise(
    pomdp: Pomdp, size: int, v: Floats, pair: int, memory: int, value: float
) -> tuple[float, float]:
    """V - `value` and its size. At an arrival both are means, as its own V has been rounded."""
    if pair < len(pomdp.state):
        return v[pair * size + memory] - value, abs(v[pair * size + memory] - value)
    row, mean, absolute = row_of(pomdp, pair), 0.0, 0.0
    for edge in range(pomdp.offsets[row], pomdp.offsets[row + 1]):
        term = pomdp.weight[edge] * (v[pomdp.pair[edge] * size + memory] - value)
        mean, absolute = mean + term, absolute + abs(term)
    return mean, absolute


@lean
def _regrets(pomdp: Pomdp, tree: Tree, mdp: _InfiniteMdp, kind: int) -> float:
    """Add up regret(o, m, c) = Σ d(s, o, m) [max Q(s, ·) - Q(s, c)], and return U."""
    size, choices = tree.size, pomdp.actions * tree.size
    _occupancy(pomdp, tree, mdp, kind)
    for pair in range(len(pomdp.state)):
        state = pomdp.state[pair]
        base = state * pomdp.width * size
        for memory in range(size):
            d = mdp.d[pair * size + memory]
            if d >= 0:
                variable, best = pomdp.observation[pair] * size + memory, -np.inf
                tree.reached[kind, variable] = True
                for choice in range(choices):
                    best = max(best, mdp.q[base + choice])
                for choice in range(choices):
                    q = mdp.q[base + choice]
                    if kind == EVERY and choice != mdp.policy[state]:
                        q -= ROUNDING * abs(q)  # a free cycle ties with the way out of it
                    add_regret(tree, kind, variable, choice, d, best, q)
    upper: float = mdp.q[-1]
    return upper


@lean
def _occupancy(pomdp: Pomdp, tree: Tree, mdp: _InfiniteMdp, kind: int) -> None:
    """Find d by pushing probability on from b₀. What is not pushed only weakens the bound."""
    size, length, start = tree.size, len(mdp.queue), len(mdp.q) - 1
    for afterstate in range(length):
        mdp.residual[afterstate], mdp.pushed[afterstate] = 0.0, -1.0
    for product in range(len(mdp.d)):
        mdp.d[product] = -1.0
    mdp.residual[start], mdp.queue[0], head, count = 1.0, start, 0, 1
    pushes = 0
    while count:
        pushes += 1
        if pushes % _BETWEEN == 0:
            checkpoint()
        afterstate, head, count = mdp.queue[head], head + 1 if head + 1 < length else 0, count - 1
        row, mass = afterstate // size, mdp.residual[afterstate]
        memory = afterstate - row * size
        mdp.residual[afterstate], mdp.queued[afterstate] = 0.0, False
        mdp.pushed[afterstate] = max(mdp.pushed[afterstate], 0.0) + mass
        for edge in range(np.uint64(pomdp.offsets[row]), np.uint64(pomdp.offsets[row + 1])):
            pair, moved = pomdp.pair[edge], mass * pomdp.weight[edge]
            if pair >= len(pomdp.state):  # an arrival waits in the queue like an afterstate
                successor = np.uint64(row_of(pomdp, pair) * size + memory)
            else:
                state, seen = pomdp.state[np.uint64(pair)], pomdp.observation[np.uint64(pair)]
                choice = tree.table[np.uint64(seen * size + memory)]
                if choice == FREE:
                    at = np.uint64(pair * size + memory)
                    mdp.d[at] = max(mdp.d[at], 0.0) + moved
                    choice = mdp.policy[np.uint64(state)]
                    if kind != EVERY:
                        continue
                successor = np.uint64(state * pomdp.width * size + choice)
            mdp.residual[successor] += moved
            grown = mdp.residual[successor] > _GROWTH * mdp.pushed[successor]
            due = grown and (pushes < _PUSHES * length or mdp.pushed[successor] < 0)
            if due and not mdp.queued[successor]:
                tail = head + count if head + count < length else head + count - length
                mdp.queue[tail], mdp.queued[successor], count = successor, True, count + 1
    count_passes(tree, 2 + pushes // length)


@lean
def _copy(source: Floats, target: Floats) -> None:
    """A slice assignment takes numba far longer to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@lean
def _tighten(q: Floats, bound: Floats) -> None:
    for i in range(len(q)):
        q[i] = min(q[i], bound[i])


class InfiniteHorizon:
    """The relaxation at the root, which for every size is the fully observable MDP."""

    horizon = None
    search = searcher(_solve, _regrets, lambda _: 30)

    def __init__(self, reduced: ReducedPomdp, clock: Clock) -> None:
        process, solver = reduced.process, Solver(reduced.process)
        try:
            solving = Clock(clock.share(0.7)).at_least_a_moment()
            values, choices = solver.solve(solver.everything, clock=solving)
        except OutOfTimeError:
            values = np.full(reduced.root + 1, max(0.0, reduced.range_within(np.inf)[1]))
            choices = np.zeros(reduced.root + 1, dtype=np.int64)
        self._upper = representable(values[-1])
        self._actions = np.maximum(choices[:-1], 0) % reduced.n_actions
        if not solver.proper:
            payoff = np.where(values < np.inf, -_VAST, 0.0)
            payoff[solver.links.owner[solver.nonterminating(process.reward == 0)]] = 0
            process = with_stops(process, payoff[:-1])
        self.pomdp, self.legal = pomdp_of(reduced, process), reduced.legal
        self._q = action_values(process, np.where(np.isnan(values), np.inf, values))

    def upper_bound(self, _: Clock) -> float:
        """No controller of any size is worth more."""
        return self._upper

    def allocate(self, tree: Tree, _: Clock) -> _InfiniteMdp:
        """The arrays for one search."""
        afterstates = start_of(self.pomdp, tree.size) + 1
        ancestors = np.empty((min(len(tree.table) + 1, 1 + _KEPT // afterstates), afterstates))
        ancestors[0] = np.repeat(self._q, tree.size)[:afterstates]
        (q, lower), rows = np.empty((2, afterstates)), (len(self.pomdp.offsets) - 1) * tree.size
        v, d = np.empty((2, values_of(self.pomdp) * tree.size))
        residual, pushed = np.empty((2, rows))
        queue, queued = np.empty(rows, np.int64), np.zeros(rows, np.bool_)
        long, policy = not ends_soon(self.pomdp.stopping[:-1]), self._actions * tree.size
        return _InfiniteMdp(
            True, long, q, lower, ancestors, v, policy, d, residual, pushed, queue, queued
        )
