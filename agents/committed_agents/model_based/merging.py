"""Merges the states that the data cannot tell apart.

The loss of merging two states is estimated as by Petrov et al., "Learning Accurate, Compact, and
Interpretable Tree Annotation" (ACL 2006): merge them at one step only, and see how the episode's
likelihood changes. With α the belief before the observation, that multiplies it by

    x = 1 - γ_i - γ_j + (α_i + α_j) (p O_i + (1 - p) O_j) (q β_i + (1 - q) β_j)

where γ = α O β is the posterior, and p and q are state i's share of the two states' visits. The
loss is the sum of x - 1 - log x over the steps. Held-out episodes have the last word.
"""

import numpy as np

from committed_agents.model_based.hmm import Hmm, Layout
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import expand

# Each state's losses are estimated from about this many of its steps.
_SAMPLE = 150


def regrouped(hmm: Hmm, shared: Layout, state_of: Ints) -> Hmm:
    """The model in the shared layout, with the state `state_of[context, i]`, or none if -1."""
    old, size = hmm.layout, int(state_of.max()) + 1
    anywhere = np.arange(hmm.size) % size  # before the opening, and after a stop
    state_of = np.vstack([state_of % (size + 1), anywhere, anywhere])
    moved, _, paid = (factor.first for factor in old.factors)
    opens = (old.steps.action == old.steps.opening)[:, None]

    def added(k: int, first: Ints, values: np.ndarray, before: bool, after: bool) -> np.ndarray:
        i = np.where(opens[first], anywhere, state_of[old.before[first]])
        j = state_of[old.after[first]]
        i, j = (i if before else j), (j if before and after else np.zeros_like(j[:, :1]))
        shape = len(shared.factors[k].first), size + 1, size + 1 if before and after else 1
        entry = shared.entries[first, k].astype(np.int64)[:, None, None]
        keys = (entry * shape[1] + i[:, :, None]) * shape[2] + j[:, None, :]
        sums = np.bincount(keys.ravel(), values.ravel(), np.prod(shape)).reshape(shape)
        sums = sums[:, :size, :size]
        if before:  # an episode opens from any state, so each must have the same counts
            opening = old.steps.action[shared.factors[k].first] == old.steps.opening
            sums[opening] = sums[opening].mean(axis=1, keepdims=True)
        return sums.astype(values.dtype)

    first, arrivals = hmm.arrivals
    counts = (
        added(0, moved, hmm.counts[0], True, True),
        added(1, first, arrivals, False, True),
        added(2, paid, hmm.counts[2], True, False),
    )
    return Hmm(shared, counts, added(2, paid, hmm.paid, True, False)[..., 0])


def merging_losses(hmm: Hmm, episodes: Ints) -> Floats:
    """(states, states) The log loss that each merger would add on some episodes."""
    layout, steps = hmm.layout, hmm.layout.steps
    *_, alpha, beta = hmm.passed(episodes, whole=True)
    which, step = expand(steps.offsets[episodes], steps.offsets[episodes + 1])
    goes_on = steps.seen[step] < steps.end
    rows, entry = (np.arange(len(step)) + which + 1)[goes_on], layout.entries[step[goes_on], 1]
    alpha, beta = alpha[rows], beta[rows]
    weights = alpha * (1 + beta) + 1e-20
    group, visits = layout.factors[1].group, hmm.visits[0].astype(np.float32) + 1e-3
    arrivals = np.full((group.max() + 1, hmm.size), 1e-3, np.float32)
    np.add.at(arrivals, group, hmm.counts[1][..., 0])
    losses = np.zeros((hmm.size, hmm.size))
    for i, cumulative in enumerate(weights.cumsum(axis=0, dtype=np.float64).T):
        drawn = cumulative.searchsorted(cumulative[-1] * (np.arange(_SAMPLE) + 0.5) / _SAMPLE)
        a, b, w, o = alpha[drawn], beta[drawn], weights[drawn], entry[drawn]
        shown, entered, own = hmm.probabilities[1][o, :, 0], arrivals[group[o]], np.s_[:, [i]]
        p, q = entered[own] / (entered[own] + entered), visits[i] / (visits[i] + visits)
        merged = ((a / shown)[own] + a / shown) * (p * shown[own] + (1 - p) * shown)
        merged *= q * b[own] + (1 - q) * b
        x = np.maximum(1 - (a * b)[own] - a * b, 0) + np.clip(merged, 1e-6, 1e6)
        losses[i] = (np.minimum(x - 1 - np.log(x), 20) / (w[own] + w)).mean(0) * cumulative[-1]
    return losses + losses.T


def cheapest_pairs(losses: Floats, limit: float) -> list[tuple[int, int]]:
    """Pairs that share no state, from the cheapest on, whose losses are within a limit."""
    first, second = np.nonzero(np.triu(losses <= limit, 1))
    order, taken, pairs = losses[first, second].argsort(kind="stable"), set[int](), []
    for pair in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if taken.isdisjoint(pair):
            taken.update(pair)
            pairs.append(pair)
    return pairs


def merged(hmm: Hmm, pairs: list[tuple[int, int]]) -> Hmm:
    """The model in which each pair is one state."""
    state_of = np.arange(hmm.size)
    for i, j in pairs:
        state_of[j] = i
    return regrouped(hmm, hmm.layout, np.unique(state_of, return_inverse=True)[1][None])
