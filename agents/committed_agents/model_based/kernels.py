"""The compiled loops: the forward-backward algorithm, EM's update, and a hash table."""

import numpy as np
from numpy.typing import NDArray

from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.compiled import helper, jit
from committed_gym.utils.sampling import GOLDEN

Singles = NDArray[np.float32]


def _forward_backward(
    offsets: Ints,
    episodes: Ints,
    entries: NDArray[np.int32],
    probabilities: tuple[Singles, ...],
    counts: tuple[Singles, ...],
    paid: Floats,
    rewards: Floats,
    alpha: Singles,
    beta: Singles,
    backward: bool,
    negligible: float,
) -> tuple[Floats, int]:
    """The log loss of each episode, and how many states all their beliefs held possible.

    If `backward`, it adds the episodes' expected counts to `counts`, those of T divided by T.
    Step t goes from state i to j with weight R[r, i] T[b, i, j] O[o, j], where `entries[t]` is
    (b, o, r). `alpha[t]` is the belief before it, and `beta[t]` the likelihood of all later steps
    from each j. Both are filled episode after episode, from the top again when they are full.
    `paid[r, i]` adds up the rewards that `counts` has for R. A state whose probability is
    `negligible` is skipped, so a step costs less as the model gets surer.
    """
    (T, O, R), (of_T, of_O, of_R) = probabilities, counts  # noqa: E741
    size, losses, row, visited = T.shape[1], np.zeros(len(episodes)), 0, 0
    ahead, scales = np.empty(size, np.float32), np.empty(len(alpha), np.float32)
    for e in range(len(episodes)):
        first, end = offsets[episodes[e]], offsets[episodes[e] + 1]
        if row + end - first >= len(alpha):
            row = 0
        for i in range(size):
            alpha[row, i] = 1 / size
        for t in range(first, end):
            b, o, r = entries[t, 0], entries[t, 1], entries[t, 2]
            total = np.float32(0)
            for i in range(size):
                ahead[i] = 0
                total += alpha[row, i] * R[r, i, 0]
            for i in range(size):
                weight = alpha[row, i] * R[r, i, 0]
                if weight > negligible * total:
                    visited += 1
                    for j in range(size):
                        ahead[j] += weight * T[b, i, j]
                else:
                    alpha[row, i] = 0
            total = np.float32(0)
            for j in range(size):
                total += ahead[j] * O[o, j, 0]
            scales[row] = scale = np.float32(1) / total
            losses[e] += np.log(scale)
            row += 1
            for j in range(size):
                alpha[row, j] = ahead[j] * O[o, j, 0] * scale
        if not backward:
            continue
        for j in range(size):
            beta[row, j] = 1
        for t in range(end - 1, first - 1, -1):
            b, o, r, k = entries[t, 0], entries[t, 1], entries[t, 2], row - (end - t)
            for j in range(size):
                of_O[o, j, 0] += alpha[k + 1, j] * beta[k + 1, j]
                ahead[j] = beta[k + 1, j] * O[o, j, 0] * scales[k]
            for i in range(size):
                weight, total = alpha[k, i] * R[r, i, 0], np.float32(0)
                if weight > 0:
                    for j in range(size):
                        total += T[b, i, j] * ahead[j]
                        of_T[b, i, j] += weight * ahead[j]
                    of_R[r, i, 0] += weight * total
                    paid[r, i] += weight * total * rewards[t]
                beta[k, i] = total * R[r, i, 0]
        row += 1
    return losses, visited


forward_backward = jit(_forward_backward, fastmath=True)


@jit
def normalise(counts: Singles, group: Ints, prior: Floats, weight: float, out: Singles) -> None:
    """EM's M-step: each count's share of its group and state, after `weight` of the prior."""
    entries, states, targets = counts.shape
    totals = np.full((group.max() + 1, states), weight)
    for e in range(entries):
        for i in range(states):
            total = 0.0
            for j in range(targets):
                total += counts[e, i, j]
            totals[group[e], i] += total
    for e in range(entries):
        extra = np.float32(weight * prior[e] / targets)
        for i in range(states):
            scale = np.float32(1 / totals[group[e], i])
            for j in range(targets):
                out[e, i, j] = (counts[e, i, j] + extra) * scale


@jit
def returns_to_go(rewards: Floats, episode: Ints, discount: float) -> Floats:
    """The discounted sum of each step's reward and the later ones of its episode."""
    returns = rewards.copy()
    for t in range(len(returns) - 2, -1, -1):
        if episode[t] == episode[t + 1]:
            returns[t] += discount * returns[t + 1]
    return returns


@helper
def _slot(table: NDArray[np.int32], bits: int, known: Ints, key: int) -> int:
    """Where a hash table has a key's index in `known`, or the free place for it."""
    slot = int(np.int64(np.uint64(key) * GOLDEN >> np.uint64(64 - bits)))
    while table[slot] >= 0 and known[table[slot]] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@jit
def numbered(keys: Ints) -> tuple[Ints, Ints]:
    """A number for each key, counting up as they first occur, and where each first occurs."""
    numbers, firsts = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    known, bits, count = np.empty(len(keys), np.int64), 12, 0
    table = np.full(1 << bits, -1, np.int32)
    for t in range(len(keys)):
        if 2 * count > len(table):
            bits += 1
            table = np.full(1 << bits, -1, np.int32)
            for number in range(count):
                table[_slot(table, bits, known, known[number])] = number
        slot = _slot(table, bits, known, keys[t])
        if table[slot] < 0:
            table[slot], known[count], firsts[count] = count, keys[t], t
            count += 1
        numbers[t] = table[slot]
    return numbers, firsts[:count].copy()
