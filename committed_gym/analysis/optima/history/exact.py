"""Solves the MDP of all reachable beliefs."""

import math

import numpy as np

from committed_gym._support.checks import Floats, Ints
from committed_gym._support.indexing import expand, groups_of, offsets_of, sums_by
from committed_gym.analysis.optima.history.findings import MEMORY, Budget, Finding
from committed_gym.analysis.optima.history.listing import BeliefMdp
from committed_gym.analysis.optima.history.paths import shortest_paths
from committed_gym.analysis.optima.history.problem import geometric
from committed_gym.analysis.solvers.chains import chain_of, reachable
from committed_gym.analysis.solvers.control import Solver, shares_of
from committed_gym.analysis.solvers.horizons import visits_within
from committed_gym.analysis.solvers.process import Process
from committed_gym.analysis.solvers.tolerance import CANCELS, ROUNDING, below
from committed_gym.policies.history import Graph

# Backward induction that takes less work than this needs no short cut.
_QUICK = 5e7


def solve(mdp: BeliefMdp, horizon: int | None, budget: Budget) -> Finding:
    """The best policy. Only a long horizon can use up the budget and leave a gap."""
    reward = mdp.process.reward
    # Hidden gains and losses that cancel are not the same as nothing: `state_values` counts a
    # cycle that breaks even as a loss.
    cancels = np.abs(reward) < CANCELS * mdp.gross
    reward = np.where(cancels, -CANCELS * mdp.gross if horizon is None else 0.0, reward)
    mdp = mdp._replace(process=mdp.process._replace(reward=reward))
    if horizon is None:
        return _timeless(mdp, None, budget)
    if not mdp.closed or horizon * _step_work(mdp) < _QUICK:
        return _backward_induction(mdp, horizon, budget)
    found = _timeless(mdp, horizon, budget)
    if math.isfinite(found.upper) and not below(found.lower, found.upper, found.stakes):
        return found
    return found.joined(_backward_induction(mdp, horizon, budget))


def _timeless(mdp: BeliefMdp, horizon: int | None, budget: Budget) -> Finding:
    """The policy that is best with no horizon. A distant horizon may leave it the best."""
    process = mdp.process
    if (solution := shortest_paths(process)) is None:
        solver = Solver(process)
        solution = solver.solve(solver.everything, clock=budget.deadline)
    values, choices = solution
    choices = np.where(choices < 0, process.first[:-1], choices)
    graph, value = _graph(mdp, choices, np.zeros(len(choices), dtype=np.int64)), float(values[-1])
    if horizon is None and not math.isnan(value):
        return Finding(graph, value, value)
    if horizon is None or not np.isfinite(values).all():
        return Finding(graph, -math.inf, math.inf)
    # The horizon gains only by cutting off losses, and loses only by cutting off gains.
    tail = _survival(mdp)[1] ** horizon
    lower, upper = value - tail * max(0, values.max()), value - tail * min(0, values.min())
    if not below(lower, value, 0.0):
        return Finding(graph, lower, upper)
    chain = chain_of(process, shares_of(process, choices))
    visits = visits_within(chain, horizon, 1e-20, 1e7)
    if np.isnan(visits[0]):
        return Finding(graph, lower, upper)
    return Finding(graph, float(visits @ chain.reward), upper, float(visits @ mdp.gross[choices]))


def _backward_induction(mdp: BeliefMdp, horizon: int, budget: Budget) -> Finding:
    """Values for 1, 2, ... steps to go. The last change bounds all later ones (MacQueen 1966)."""
    process, size = mdp.process, len(mdp.process.first) - 1
    actions, source = int(process.first[1]), groups_of(process.offsets)
    # Action by action, so that the maximum runs over whole rows.
    slot = source % actions * size + source // actions
    reward, beliefs = process.reward.reshape(size, actions).T.ravel(), np.arange(size)
    taken, values, survival = np.zeros(size, dtype=np.int64), np.zeros(size), _survival(mdp)
    start = slice(process.offsets[-2], None)
    choices: list[Ints] = []
    since: list[Ints] = []
    room, grace = MEMORY // 200 // (1 + len(slot) // len(reward)), _QUICK
    for left in range(1, horizon + 1):
        q = reward + sums_by(slot, process.weight * values[process.target], len(reward))
        q, kept = q.reshape(actions, size), q[taken * size + beliefs]
        best = q.max(axis=0)
        better = np.flatnonzero(best - kept > ROUNDING / 100 * (np.abs(best) + np.abs(kept)))
        if left > 1 and len(better):
            choices.append(better * actions + taken[better])
            since.append(np.full(len(better), horizon - left + 1))
        taken[better] = q[:, better].argmax(axis=0)
        change, values = (best - values)[:-1], best
        value = float(process.weight[start] @ values[process.target[start]])
        lower = value - _later(-change, survival, horizon - left)
        upper = value + _later(change, survival, horizon - left)
        budget.work += _step_work(mdp)
        room, grace = room - len(better), grace - _step_work(mdp)
        if upper - lower <= ROUNDING * abs(value) or room < 0 or (grace < 0 and budget.spent >= 1):
            break
    choices.append(beliefs * actions + taken)
    since.append(np.zeros(size, dtype=np.int64))
    return Finding(_graph(mdp, np.concatenate(choices), np.concatenate(since)), lower, upper)


def _later(change: Floats, survival: tuple[float, float], steps: int) -> float:
    """The most that `steps` more steps can add, if the last one added `change` to the values."""
    most = float(change.max())
    ratio = survival[most > 0]
    return most * ratio * geometric(ratio, steps)


def _survival(mdp: BeliefMdp) -> tuple[float, float]:
    """The least and the most weight that one step passes on."""
    leak = np.minimum(mdp.process.leak[: mdp.process.first[-2]], 1)
    return 1 - float(leak.max()), 1 - float(leak.min())


def _step_work(mdp: BeliefMdp) -> int:
    return 30_000 + 4 * (len(mdp.seen) + len(mdp.gross))


def _graph(mdp: BeliefMdp, choices: Ints, since: Ints) -> Graph:
    """The policy that takes each of `choices` from the step beside it on."""
    process, size = mdp.process, len(mdp.process.first) - 1
    belief, action = np.divmod(choices, process.first[1])
    order = np.lexsort((since, belief))
    rule, edge = expand(process.offsets[choices[order]], process.offsets[choices[order] + 1])
    rules = offsets_of(belief, size), since[order], action[order]
    links = offsets_of(rule, len(order)), mdp.seen[edge], process.target[edge]
    return _trimmed(Graph(*rules, *links), size - 1)


def _trimmed(graph: Graph, root: int) -> Graph:
    """The part of a graph that can be reached from `root`, which becomes node 0."""
    rules = len(graph.action)
    first, offsets = (
        np.append(graph.first, rules + 1),
        np.append(graph.offsets, len(graph.seen) + 1),
    )
    nothing = np.zeros(0)
    links = Process(first, offsets, np.append(graph.target, root), nothing, nothing, nothing)
    reached = reachable(links, np.ones(rules + 1, dtype=bool))[:-1]
    reached[root] = False
    nodes = np.append(root, np.flatnonzero(reached))
    number: Ints = np.zeros(len(reached), dtype=np.int64)
    number[nodes] = np.arange(len(nodes))
    owner, rule = expand(graph.first[nodes], graph.first[nodes + 1])
    source, link = expand(graph.offsets[rule], graph.offsets[rule + 1])
    return Graph(
        first=offsets_of(owner, len(nodes)),
        since=graph.since[rule],
        action=graph.action[rule],
        offsets=offsets_of(source, len(rule)),
        seen=graph.seen[link],
        target=number[graph.target[link]],
    )
