"""The relaxation with a finite horizon H, by backward induction.

With t steps left, Q_t is the backup of V_(t-1), and V_0 = 0. The relaxation sees t, though a
controller does not. Episodes are followed forward from b₀ until they reach a free variable:

    U = E[the rewards before that] + Σ d_t(s, o, m) max Q_t(s, ·)

The regrets are summed over t in the same way. This holds for any upper bound on Q_t. So where
induction at each node would cost far more than the forward pass, all nodes share the root's Q_t.
"""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from committed_gym.analysis.optima.controllers.branch_and_bound import EVERY, add_regret, searcher
from committed_gym.analysis.optima.controllers.pomdp import (
    FREE,
    Pomdp,
    average,
    backup,
    pomdp_of,
    row_of,
    values_of,
)
from committed_gym.analysis.optima.controllers.tree import Tree, count_passes
from committed_gym.analysis.optima.history.pomdp import ReducedPomdp
from committed_gym.analysis.solvers.clock import Clock, OutOfTimeError, checkpoint
from committed_gym.analysis.solvers.induction import bounds_at_any_horizon
from committed_gym.analysis.solvers.policy_iteration import action_values
from committed_gym.analysis.solvers.process import is_deterministic
from committed_gym.analysis.solvers.tolerance import EPSILON, ROUNDING, TAIL
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.compiled import inline, lean
from committed_gym.utils.indexing import expand

# The most Q-values that are stored. So few are worth finding at each node even for a few paths.
_STORED, _CHEAP = 2**22, 10**6
# The most edges that induction at the root follows. A step costs as much as `_STEP` more.
_INDUCTION, _STEP = 10**8, 5000
# A forward pass that has stopped reaching anything new follows at most this many product states.
_FOLLOWED = 10**6


class _FiniteMdp(NamedTuple):
    """The arrays of the relaxation at the current node.

    Attributes:
        constrained: Whether Q is found at each node, so that it respects the fixed variables.
        q: Layer `(t - 1) // stride` bounds Q_t. The root's does not depend on m', and has rows.
        v, d: (2, product states) V and the discounted state distribution, for odd and even t.
        support: (2, product states) A list of those at which d is positive.
        reached: Whether it has been positive at any t.
    """

    constrained: bool
    horizon: int
    stride: int
    q: Floats
    v: Floats
    d: Floats
    support: Ints
    reached: Bools


@lean
def _backward_induction(pomdp: Pomdp, tree: Tree, mdp: _FiniteMdp, threshold: float) -> float:
    """Set Q_t for all t and return U, unless the root's Q_t is shared."""
    if not mdp.constrained:
        return np.inf
    size, states = tree.size, len(pomdp.first) - 1
    for product in range(mdp.v.shape[1]):
        mdp.v[0, product] = 0.0
    for t in range(1, mdp.horizon + 1):
        q, v, next_v = mdp.q[t - 1], mdp.v[t % 2], mdp.v[1 - t % 2]
        for state in range(states):
            base, best = state * pomdp.actions, -np.inf
            for row in range(base, base + pomdp.actions):
                for memory in range(size):
                    value = backup(pomdp, size, next_v, row, memory)
                    q[row * size + memory], best = value, max(best, value)
            for pair in range(pomdp.first[state], pomdp.first[state + 1]):
                for memory in range(size):
                    choice = tree.table[pomdp.observation[pair] * size + memory]
                    v[pair * size + memory] = best if choice == FREE else q[base * size + choice]
            average(pomdp, size, v, state)
        count_passes(tree, 1)
    return backup(pomdp, size, mdp.v[mdp.horizon % 2], states * pomdp.actions, 0)


@lean
def _regrets(pomdp: Pomdp, tree: Tree, mdp: _FiniteMdp, kind: int) -> float:
    """The forward pass, which adds up the regrets and returns U."""
    size, upper, followed, fresh = tree.size, 0.0, 0, True
    for product in range(len(mdp.reached)):
        mdp.d[0, product], mdp.d[1, product], mdp.reached[product] = 0.0, 0.0, False
    count = _push(pomdp, size, mdp, mdp.horizon % 2, 0, (len(pomdp.stopping) - 1) * size, 1.0)
    for t in range(mdp.horizon, 0, -1):
        now, layer, found = t % 2, (t - 1) // mdp.stride, 0
        truncate, fresh = followed > _FOLLOWED and not fresh, False
        arrivals = count if len(pomdp.arrivals) else 0
        for i in range(arrivals):
            product = mdp.support[now, i]
            d, mdp.d[now, product] = mdp.d[now, product], 0.0
            sensing = row_of(pomdp, product // size) * size + product % size
            count = _push(pomdp, size, mdp, now, count, sensing, d)
        for i in range(arrivals, count):
            product = mdp.support[now, i]
            pair, d = product // size, mdp.d[now, product]
            variable = pomdp.observation[pair] * size + (product - pair * size)
            fresh |= not mdp.reached[product]
            mdp.d[now, product], mdp.reached[product] = 0.0, True
            choice, base = tree.table[variable], pomdp.state[pair] * pomdp.actions * size
            if choice == FREE:
                choice, best = _add_regrets(tree, mdp, kind, variable, layer, base, d)
                if kind != EVERY:
                    upper += d * best
                    continue
            if truncate:
                upper += d * _q(mdp, size, layer, base + choice)
            else:
                upper += d * pomdp.reward[(base + choice) // size]
                found = _push(pomdp, size, mdp, 1 - now, found, base + choice, d)
        if (followed + count) // _FOLLOWED > followed // _FOLLOWED:
            checkpoint()
        followed, count = followed + count, found
        if count == 0:
            break
    count_passes(tree, 1 + 8 * followed // (len(pomdp.stopping) * size))
    return upper


@inline
def _push(
    pomdp: Pomdp, size: int, mdp: _FiniteMdp, side: int, found: int, afterstate: int, d: float
) -> int:
    """Add an afterstate's successors to one side of `mdp.d`. Returns the size of its support."""
    row = afterstate // size
    for edge in range(pomdp.offsets[row], pomdp.offsets[row + 1]):
        product, moved = pomdp.pair[edge] * size + (afterstate - row * size), d * pomdp.weight[edge]
        if mdp.d[side, product] == 0 and moved > 0:
            mdp.support[side, found] = product
            found += 1
        mdp.d[side, product] += moved
    return found


@inline
def _add_regrets(
    tree: Tree, mdp: _FiniteMdp, kind: int, variable: int, layer: int, base: int, d: float
) -> tuple[int, float]:
    """Add one state's terms, whose afterstates begin at `base`. Returns argmax and max Q_t."""
    greedy, best = 0, -np.inf
    for choice in range(tree.regret.shape[2]):
        q = _q(mdp, tree.size, layer, base + choice)
        if q > best:
            greedy, best = choice, q
    for choice in range(tree.regret.shape[2]):
        add_regret(tree, kind, variable, choice, d, best, _q(mdp, tree.size, layer, base + choice))
    tree.reached[kind, variable] = True
    return greedy, best


@inline
def _q(mdp: _FiniteMdp, size: int, layer: int, afterstate: int) -> float:
    q: float = mdp.q[layer, afterstate if mdp.constrained else afterstate // size]
    return q


class FiniteHorizon:
    """The relaxation at the root, which for every size is the fully observable MDP."""

    search = searcher(_backward_induction, _regrets, lambda mdp: mdp.horizon)

    def __init__(self, reduced: ReducedPomdp, horizon: int) -> None:
        self.horizon, self._process = horizon, reduced.process
        self.pomdp, self.legal = pomdp_of(reduced, reduced.process), reduced.legal
        self._shared: tuple[int, Floats] | None = None
        starts = self._process.offsets[-1] - self._process.offsets[-2]
        self._few_paths = is_deterministic(self.pomdp.offsets) and 8 * starts <= reduced.root

    def upper_bound(self, clock: Clock) -> float:
        """No controller of any size is worth more."""
        self._shared = self._shared or self._root_q(clock)
        values = self._shared[1][-1].reshape(-1, self.pomdp.actions).max(axis=1)
        return float(action_values(self._process, np.append(values, 0.0))[-1])

    def allocate(self, tree: Tree, clock: Clock) -> _FiniteMdp:
        """The arrays for one search."""
        size, horizon = tree.size, self.horizon
        afterstates, products = (len(self.pomdp.stopping) - 1) * size, values_of(self.pomdp) * size
        most = _STORED if not self._few_paths else _CHEAP if size == 1 else 0
        if constrained := horizon * afterstates <= most and horizon * products <= _INDUCTION:
            stride, q = 1, np.empty((horizon, afterstates))
        else:
            stride, q = self._shared = self._shared or self._root_q(clock)
        v, support = np.zeros((2, products)), np.empty((2, products), np.int64)
        # The backward and the forward pass never overlap, so V and d share their memory.
        return _FiniteMdp(constrained, horizon, stride, q, v, v, support, np.empty(products, bool))

    def _root_q(self, clock: Clock) -> tuple[int, Floats]:
        """A stride, and for each run of so many t an upper bound on the MDP's Q_t(s, a)."""
        process, rows = self._process, len(self.pomdp.stopping) - 1
        inducing = Clock(clock.share(0.3)).at_least_a_moment()
        cost = len(process.target) + rows + _STEP
        stride = -(-self.horizon // max(1, _STORED // 4 // rows))
        layers = np.full((-(-self.horizon // stride), rows), -np.inf)
        values, q = np.zeros(len(process.first) - 1), process.reward
        for step in range(self.horizon):
            np.maximum(layers[step // stride], q[:rows], out=layers[step // stride])
            later, values = values, np.maximum.reduceat(q, process.first[:-1])
            settled = np.array_equal(values[:-1], later[:-1])
            if settled or step * cost > _INDUCTION or inducing.expired:
                break
            q = action_values(process, values)
        if step + 1 < self.horizon:
            # Changes too small for a float may add up over very many steps.
            if not settled or (self.horizon - step) * EPSILON > TAIL:
                q = action_values(process, self._at_any_time(values, later, step, clock))
            rest = layers[(step + 1) // stride :]
            np.maximum(rest, q[:rows], out=rest)
        return stride, layers

    def _at_any_time(self, values: Floats, later: Floats, step: int, clock: Clock) -> Floats:
        """A bound on V_t for all larger t: by the last change, and by optimal stopping."""
        gain = max(0.0, (values - later)[:-1].max())  # no later step adds more than this one did
        bound: Floats = values + (self.horizon - step) * (gain + EPSILON * np.abs(values).max())
        with contextlib.suppress(OutOfTimeError), clock.at_least_a_moment().enforced():
            bound = np.fmin(bound, bounds_at_any_horizon(self._process, values[:-1]))
        return bound


def tail_after(reduced: ReducedPomdp, horizon: int, clock: Clock) -> float:
    """A bound on what the steps after the horizon are worth, if it is next to nothing. Else inf."""
    if (weight := reduced.survival**horizon) <= ROUNDING:
        return weight * max(map(abs, reduced.range_within(math.inf)))
    process, states, visited = reduced.process, np.array([reduced.root]), 0
    if horizon * len(process.target) > _CHEAP // 10:
        # A model that counts its own steps may end all episodes in time.
        for _ in range(min(horizon + 1, _FOLLOWED // 100)):
            rows = process.first[states], process.first[states + 1]
            states = np.unique(process.target[expand(*(process.offsets[row] for row in rows))[1]])
            if not len(states):
                return 0.0
            visited += len(states)
            if visited > 3 * reduced.root or (visited > _FOLLOWED // 10 and clock.expired):
                break
    return math.inf
