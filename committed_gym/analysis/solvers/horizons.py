"""Returns and visits within a horizon. Each of three methods is the fastest on some models."""

import numpy as np

from committed_gym._support.checks import Bools, Floats, Ints
from committed_gym._support.compiled import jit
from committed_gym.analysis.solvers.process import Process


@jit
def visits_within(chain: Process, horizon: int, negligible: float, budget: float) -> Floats:
    """The expected discounted visits to each state in the first `horizon` steps.

    This pushes the distribution forward over its support alone, which suits long thin chains. It
    drops a state's mass once that could add no more than `negligible` visits, and returns NaN
    after `budget` updates.
    """
    size = len(chain.leak)
    visits, mass, arriving = np.zeros(size), np.zeros(size), np.zeros(size)
    support, reached = np.empty(size, np.int64), np.empty(size, np.int64)
    support[0], mass[size - 1], count = size - 1, 1.0, 1
    for left in range(horizon + 1, 0, -1):
        found = 0
        for state in support[:count]:
            here, mass[state] = mass[state], 0.0
            visits[state] += here
            if here * left > negligible:
                for edge in range(chain.offsets[state], chain.offsets[state + 1]):
                    target, moved = chain.target[edge], here * chain.weight[edge]
                    if arriving[target] == 0 and moved > 0:
                        reached[found] = target
                        found += 1
                    arriving[target] += moved
        budget -= count
        if budget < 0:
            visits[0] = np.nan
        if found == 0 or budget < 0:
            break
        mass, arriving, support, reached, count = arriving, mass, reached, support, found
    return visits


@jit
def return_within(chain: Process, horizon: int) -> float:
    """The expected return from the root. A chain that never forks takes log(horizon) passes."""
    root, total = len(chain.leak) - 1, 0.0
    forks = False
    for state in range(root):
        forks |= chain.offsets[state + 1] - chain.offsets[state] > 1
    if forks:
        visits = visits_within(chain, horizon, 1e-20, np.inf)
        for state in range(root):
            total += visits[state] * chain.reward[state]
        return total
    # A leap of 2^k steps from each state: where it lands, with what weight, and what it earns.
    lands, keeps, earns = np.zeros((2, root), np.int64), np.zeros((2, root)), np.zeros((2, root))
    values, now = np.zeros((2, root)), 0
    for state in range(root):
        earns[0, state] = chain.reward[state]
        for edge in range(chain.offsets[state], chain.offsets[state + 1]):
            lands[0, state], keeps[0, state] = chain.target[edge], chain.weight[edge]
    while horizon:
        for state in range(root):
            to, kept, earned = lands[now, state], keeps[now, state], earns[now, state]
            values[1 - now, state] = (
                earned + kept * values[now, to] if horizon & 1 else values[now, state]
            )
            lands[1 - now, state] = lands[now, to]
            keeps[1 - now, state] = kept * keeps[now, to]
            earns[1 - now, state] = earned + kept * earns[now, to]
        horizon, now = horizon >> 1, 1 - now
    for edge in range(chain.offsets[root], chain.offsets[root + 1]):
        total += chain.weight[edge] * values[now, chain.target[edge]]
    return total


@jit
def returns_side_by_side(
    process: Process, labels: Ints, policies: Floats, horizon: int
) -> tuple[Floats, Bools]:
    """The return of each column of `policies`, and whether more steps would leave it unchanged.

    This is the backward recursion with the policies as SIMD lanes, which suits random models.
    """
    root, lanes = len(process.first) - 2, np.uint64(policies.shape[1])
    values, following = np.zeros((root, policies.shape[1])), np.zeros((root, policies.shape[1]))
    used = np.zeros(len(policies), np.bool_)
    for pair in range(len(policies)):
        for lane in range(lanes):
            used[pair] |= policies[pair, lane] > 0
    worth, settled = np.empty(policies.shape[1]), np.zeros(policies.shape[1], np.bool_)
    for step in range(horizon):
        values, following = following, values
        for state in range(np.uint64(root)):
            for lane in range(lanes):
                values[state, lane] = 0
            for choice in range(process.first[state], process.first[state + np.uint64(1)]):
                label = np.uint64(labels[choice])
                if used[label]:
                    reward = process.reward[choice]
                    for lane in range(lanes):
                        worth[lane] = reward
                    for edge in range(process.offsets[choice], process.offsets[choice + 1]):
                        target, weight = np.uint64(process.target[edge]), process.weight[edge]
                        for lane in range(lanes):
                            worth[lane] += weight * following[target, lane]
                    for lane in range(lanes):
                        values[state, lane] += policies[label, lane] * worth[lane]
        if step % 8 == 7:
            # Only an exact fixed point stops early, so no lane's result depends on its neighbours.
            moving = 0
            for lane in range(lanes):
                row = 0
                while row < root and values[row, lane] == following[row, lane]:
                    row += 1
                settled[lane] = row == root
                moving += row < root
            if moving == 0:
                break
    total = np.zeros(policies.shape[1])
    for edge in range(process.offsets[-2], process.offsets[-1]):
        for lane in range(lanes):
            total[lane] += process.weight[edge] * values[process.target[edge], lane]
    return total, settled
