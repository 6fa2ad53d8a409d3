"""What a policy graph earns: the value of the Markov chain on pairs of a node and a state."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from committed_gym.analysis.optima.history.budget import SolverBudget
from committed_gym.analysis.optima.history.mdps import estimate
from committed_gym.analysis.optima.history.pomdp import LEAST, ReducedPomdp, SensorRows
from committed_gym.analysis.solvers.clock import OutOfTimeError
from committed_gym.analysis.solvers.horizons import return_within
from committed_gym.analysis.solvers.lazy_compilation import lazy_jit
from committed_gym.analysis.solvers.process import Process
from committed_gym.policies.history import AT_RANDOM, Graph
from committed_gym.utils.checks import Ints

# The most edges in a chain, and the work that each is taken to need until the chain is solved.
_EDGES, _PER_EDGE = 5_000_000, 300
_FEW_PAIRS = 500


class BoundedPolicy(NamedTuple):
    """A policy graph that earns at least `lower`, where no policy earns more than `upper`."""

    graph: Graph
    lower: float
    upper: float
    value_scale: float = 0.0

    def joined(self, other: "BoundedPolicy") -> "BoundedPolicy":
        """The better policy of the two, with the better upper bound."""
        better = other if other.lower >= self.lower else self
        return better._replace(upper=min(self.upper, other.upper))


def evaluated(
    pomdp: ReducedPomdp, graph: Graph, horizon: int | None, budget: SolverBudget
) -> BoundedPolicy:
    """A lower bound on a stationary graph's return. It is -inf if the budget is too small."""
    most = int(min(_EDGES, budget.affordable / _PER_EDGE))
    offsets, target, weight, means = _pairs(
        pomdp.process, pomdp.seen, pomdp.sensor, pomdp.joint_offsets, graph, most
    )
    stopping, reward, absolute = np.roll(means, -1, axis=1)  # the root came first, and belongs last
    budget.work += 50 * len(target)
    if not len(stopping):
        return BoundedPolicy(graph, -math.inf, math.inf)
    offsets, starts = np.append(offsets[1:] - offsets[1], len(target)), offsets[1]
    edges = np.roll(target - 1, -starts), np.roll(weight, -starts)
    chain = Process(np.arange(len(offsets)), offsets, *edges, stopping, reward)
    with budget.part(0.8) as part:
        solved = estimate(chain, horizon, part)
    earned = solved.lower
    # MacQueen's bounds stay apart if episodes can settle into classes that earn at different rates.
    if not solved.exact and horizon is not None and len(stopping) <= _FEW_PAIRS:
        with contextlib.suppress(OutOfTimeError), budget.clock.at_least_a_moment().enforced():
            earned = return_within(chain, horizon)
    value_scale = abs(earned)
    if (absolute != reward).any() and (absolute != -reward).any():
        with budget.part(1, part.work) as part:
            value_scale = estimate(chain._replace(reward=absolute), horizon, part).lower
    return BoundedPolicy(graph, earned, math.inf, value_scale)


@lazy_jit(lambda *given: 4 * min(given[-1], len(given[-2].action) * given[-3][-1]))
def _pairs(
    process: Process, seen: Ints, sensor: SensorRows, joint_offsets: Ints, graph: Graph, most: int
) -> tuple[Any, ...]:
    """The pairs that can occur, breadth first. There are none if they need over `most` edges."""
    states, actions = len(process.first) - 1, process.first[1]
    # Pages that are never written cost nothing.
    queue, offsets = np.empty(most + 1, np.int64), np.zeros(most + 2, np.int64)
    means = np.zeros((3, most + 1))  # each pair's stopping probability, reward and |reward|
    target, weight = np.empty(most, np.int64), np.empty(most)
    number = {}  # with an entry here, numba would compile the dictionary's code twice
    queue[0], number[states - 1], head, edges = states - 1, 0, 0, 0
    while head < len(number):
        node, state = divmod(queue[head], states)
        at_random = graph.action[node] == AT_RANDOM
        first = state * actions + (0 if at_random else graph.action[node])
        count = actions if at_random else 1
        if edges + joint_offsets[first + count] - joint_offsets[first] > most:
            head = 0
            break
        for row in range(first, first + count):
            means[0, head] += process.stopping[row] / count
            means[1, head] += process.reward[row] / count
            means[2, head] += abs(process.reward[row]) / count
        for edge in range(process.offsets[first], process.offsets[first + count]):
            for entry in range(sensor.offsets[seen[edge]], sensor.offsets[seen[edge] + 1]):
                o, link, end = sensor.seen[entry], graph.offsets[node], graph.offsets[node + 1]
                while end - link > 1:  # bisection
                    middle = (link + end) // 2
                    link, end = (middle, end) if graph.seen[middle] <= o else (link, middle)
                linked = link < end and graph.seen[link] == o
                pair = (graph.target[link] if linked else node) * states + process.target[edge]
                if pair not in number:
                    queue[len(number)] = pair
                    number[pair] = len(number)
                moved = process.weight[edge] * sensor.probability[entry] / count
                target[edges], weight[edges] = number[pair], max(moved, LEAST)
                edges += 1
        head += 1
        offsets[head] = edges
    return offsets[: head + 1], target[:edges], weight[:edges], means[:, :head]
