"""The best deterministic reactive policy, by branch and bound. The problem is NP-hard."""

import heapq
import itertools
import math
import time
from dataclasses import dataclass

import numpy as np

from committed_gym._support import checks
from committed_gym._support.checks import Bools, Floats, Ints
from committed_gym._support.compiled import jit
from committed_gym.analysis.solvers.chains import chain_of, reachable
from committed_gym.analysis.solvers.control import Solution, Solver, shares_of
from committed_gym.analysis.solvers.horizons import visits_within
from committed_gym.analysis.solvers.process import Process, below, labels_of, process_of
from committed_gym.analysis.solvers.values import checked_model, representable, value_of
from committed_gym.model import Model

#: In a partial policy, a feature whose action is not decided.
OPEN = -1


@dataclass(frozen=True, eq=False)
class Optimum:
    """The result of `optimal_reactive`.

    Attributes:
        value: The value of `policy` from the start, with no horizon.
        policy: An action for each feature.
        certified: Whether no deterministic reactive policy is better.
        upper_bound: No deterministic reactive policy is worth more.
        nodes: How many MDPs the search solved.
    """

    value: float
    policy: Ints
    certified: bool
    upper_bound: float
    nodes: int

    @property
    def known(self) -> bool:
        """Whether `value` is certified and finite, so that other policies can be judged by it."""
        return self.certified and math.isfinite(self.value)


def optimal_reactive(model: Model, nodes: int = 1_000_000, seconds: float | None = 60) -> Optimum:
    """The best policy that takes one fixed action for each feature.

    Past either budget this returns the best policy so far, with `certified=False`.

    Args:
        model: The environment.
        nodes: The most MDPs to solve.
        seconds: The most time to take. With None, the result never depends on the clock.
    """
    nodes = checks.whole("nodes", nodes)
    limit = math.inf if seconds is None else checks.real("seconds", seconds, 0)
    shape = (checked_model(model).n_features, model.n_actions)
    return Search(process_of(model), labels_of(model), shape).run(nodes, limit)


class Search:
    """Best-first search over partial policies, each bounded by an MDP.

    In that MDP the states of a decided feature take its action and the others choose freely. If the
    states that its solution visits agree within each feature, the solution is reactive. Otherwise
    the search branches on the feature where agreeing costs most.
    """

    def __init__(self, process: Process, labels: Ints, shape: tuple[int, int]) -> None:
        self.solver, self.labels, self.shape = Solver(process), labels, shape
        self.value, self.policy = -math.inf, np.zeros(shape[0], dtype=np.int64)
        self.solved = 0
        self._heap: list[tuple[float, int, Ints, int, Solution]] = []
        self._order = itertools.count()
        self._tried: set[bytes] = set()

    def run(self, nodes: int, seconds: float = math.inf) -> Optimum:
        """Search until the optimum is certified or a budget is spent."""
        self._visit(np.full(self.shape[0], OPEN), None)
        deadline = time.monotonic() + seconds  # the first visit may have compiled the solver
        while self._heap and below(self.value, -self._heap[0][0]):
            if self.solved + self.shape[1] > nodes or time.monotonic() >= deadline:
                bound = -self._heap[0][0]
                return Optimum(self.value, self.policy, False, bound, self.solved)
            _, _, partial, feature, solution = heapq.heappop(self._heap)
            for child in branches(partial, feature, self.shape[1]):
                self._visit(child, solution)
        return Optimum(self.value, self.policy, True, self.value, self.solved)

    def _visit(self, partial: Ints, parent: Solution | None) -> None:
        process = self.solver.process
        allowed = allowed_by(process, self.labels, partial, self.shape[1])
        solution = self.solver.solve(allowed, parent)
        bound = representable(solution.values[-1])
        self.solved += 1
        if not below(self.value, bound):
            return
        worth = self.solver.action_values(solution.values)
        policy, feature = _round(process, self.labels, partial, self.shape[1], *solution, worth)
        if (key := policy.tobytes()) not in self._tried:
            self._tried.add(key)
            taken = allowed_by(process, self.labels, policy, self.shape[1])
            value = value_of(process, taken.astype(np.float64))
            if value > self.value or len(self._tried) == 1:
                self.value, self.policy = value, policy
        if feature != OPEN and below(self.value, bound):
            # Among equal bounds the newest node comes first, which dives toward a whole policy.
            heapq.heappush(self._heap, (-bound, -next(self._order), partial, feature, solution))


def branches(partial: Ints, feature: int, actions: int) -> list[Ints]:
    """A copy of a partial policy for each action at one feature."""
    children = [partial.copy() for _ in range(actions)]
    for action, child in enumerate(children):
        child[feature] = action
    return children


@jit
def allowed_by(process: Process, labels: Ints, partial: Ints, actions: int) -> Bools:
    """The choices that agree with a partial policy."""
    allowed = np.full(len(process.leak), True, np.bool_)
    for choice in range(len(labels)):
        action = partial[labels[choice] // actions]
        allowed[choice] = action == OPEN or action == labels[choice] % actions
    return allowed


@jit
def _round(
    process: Process,
    labels: Ints,
    partial: Ints,
    actions: int,
    values: Floats,
    choices: Ints,
    worth: Floats,
) -> tuple[Ints, int]:
    """A reactive policy near an MDP's solution, and the feature to branch on, or -1."""
    chain = chain_of(process, shares_of(process, choices))
    reached = reachable(chain, np.full(len(values), True, np.bool_))
    visits = visits_within(chain, 30, 1e-3, np.inf)
    # What it costs to take one action in all of a feature's states, and how many would switch.
    regret, switches = np.zeros(len(partial) * actions), np.zeros(len(partial) * actions)
    for choice in range(len(labels)):
        state = choice // actions
        if choice != choices[state]:
            loss = values[state] - worth[choice]
            loss = min(max(loss, 0.0), 1e100) if loss == loss else 0.0
            weight = visits[state] + (1e-3 if reached[state] else 1e-9)
            regret[labels[choice]] += weight * (loss + 1e-12)
            switches[labels[choice]] += reached[state]
    policy, branch, highest = np.empty(len(partial), np.int64), OPEN, -1.0
    for feature in range(len(partial)):
        base, best, agreed = feature * actions, 0, OPEN
        for action in range(actions):
            if regret[base + action] < regret[base + best]:
                best = action
            if switches[base + action] == 0 and (agreed == OPEN or best == action):
                agreed = action
        if partial[feature] != OPEN:
            best = partial[feature]
        elif agreed != OPEN:
            best = agreed
        elif regret[base + best] > highest:
            branch, highest = feature, regret[base + best]
        policy[feature] = best
    return policy, branch
