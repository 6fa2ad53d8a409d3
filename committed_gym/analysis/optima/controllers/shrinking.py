"""A heuristic for incumbents: the state minimisation of a policy graph.

A node of the graph meets only a few observations, so the graph is an incompletely specified Mealy
machine (Paull and Unger 1959). Nodes are compatible if they never disagree on an action, whatever
is observed next, and one memory state can cover many compatible nodes. The smallest closed cover
is NP-hard to find, so each (o, m) in turn leads to the first memory state that can take its nodes.
"""

from collections import deque

import numpy as np

from committed_gym.analysis.optima.controllers.pomdp import Pomdp, row_of
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.policies import Controller
from committed_gym.utils.checks import Bools, Ints

#: The most nodes in a graph. Their pairs take a byte each.
MAX_NODES = 10_000
# The most steps in each of the three stages. A step takes about a microsecond.
_WORK = 10**6

#: For each node, the action and the next node at each observation that it can meet.
_Rules = list[dict[int, tuple[int, int]]]


def shrink(pomdp: Pomdp, graph: Controller, largest: int, clock: Clock) -> Ints | None:
    """A table of at most `largest` memory states that acts like `graph`, if one is found."""
    rules = _rules_in_use(pomdp, graph, clock)
    incompatible = None if rules is None else _incompatible(rules, graph.n_rows, clock)
    if rules is None or incompatible is None:
        return None
    cover = _Cover(rules, incompatible)
    while cover.free:
        memory, observation = cover.free.popleft()
        if not any(cover.lead(memory, observation, k) for k in range(cover.size)):
            cover.lead(memory, observation, cover.add_memory())
        if cover.size > largest or cover.work > _WORK or clock.expired:
            return None
    table = np.zeros((graph.n_rows, cover.size), dtype=np.int64)
    for (memory, observation), nodes in cover.meeting.items():
        action = rules[nodes[0]][observation][0]
        table[observation, memory] = action * cover.size + cover.next_memory[memory, observation]
    return table


def _rules_in_use(pomdp: Pomdp, graph: Controller, clock: Clock) -> _Rules | None:
    """The graph's edges that an episode can reach, with nodes in the order of reaching them."""
    rules: _Rules = [{}]
    root, pairs = (len(pomdp.stopping) - 1, 0), len(pomdp.state)
    seen, pending, number, work = {root}, deque([root]), {0: 0}, 0
    while pending and work <= _WORK and not clock.expired:
        row, node = pending.popleft()
        for pair in pomdp.pair[pomdp.offsets[row] : pomdp.offsets[row + 1]].tolist():
            work += 1
            if pair >= pairs:  # an arrival
                afterstate = row_of(pomdp, pair), node
            else:
                variable = node, pomdp.observation.item(pair)
                action, next_node = graph.actions.item(variable), graph.memories.item(variable)
                if number.setdefault(next_node, len(rules)) == len(rules):
                    rules.append({})
                rules[number[node]][variable[1]] = action, number[next_node]
                afterstate = pomdp.state.item(pair) * pomdp.width + action, next_node
            if afterstate not in seen:
                seen.add(afterstate)
                pending.append(afterstate)
    return None if pending else rules


def _incompatible(rules: _Rules, observations: int, clock: Clock) -> Bools | None:
    """Which nodes disagree on an action, now or after observations that both can meet."""
    meets: list[list[tuple[int, int, int]]] = [[] for _ in range(observations)]
    for node, own in enumerate(rules):
        for observation, rule in own.items():
            meets[observation].append((node, *rule))
    columns = [np.array(rows, dtype=np.int64).reshape(-1, 3).T.copy() for rows in meets]
    incompatible, count, work = np.zeros((len(rules), len(rules)), dtype=bool), -1, 0
    while count != (count := int(np.count_nonzero(incompatible))):
        for node in reversed(range(len(rules))):
            for observation, (action, next_node) in rules[node].items():
                others, actions, nexts = columns[observation]
                incompatible[node][others[(actions != action) | incompatible[next_node][nexts]]] = (
                    True
                )
                work += 2 + len(others) // 1000
            if work > _WORK or clock.expired:
                return None
    return incompatible


class _Cover:
    """The nodes that each memory state covers, and the variables that are fixed.

    Attributes:
        meeting: For each m and o, the nodes that m covers and that can meet o.
        next_memory: The next memory of each fixed variable.
    """

    def __init__(self, rules: _Rules, incompatible: Bools) -> None:
        self._rules, self._incompatible, self.work = rules, incompatible, 0
        self.meeting: dict[tuple[int, int], list[int]] = {}
        self.next_memory: dict[tuple[int, int], int] = {}
        self.free: deque[tuple[int, int]] = deque()
        self._covered: set[tuple[int, int]] = set()
        self._barred: list[Bools] = []  # for each memory state, the incompatible nodes
        self._extend([(self.add_memory(), 0)])

    @property
    def size(self) -> int:
        """The number of memory states."""
        return len(self._barred)

    def add_memory(self) -> int:
        """A new memory state, which covers nothing yet."""
        self._barred.append(np.zeros(len(self._rules), dtype=bool))
        return self.size - 1

    def lead(self, memory: int, observation: int, to: int) -> bool:
        """Let a variable lead to a memory state, if that can cover all that then reaches it."""
        self.next_memory[memory, observation] = to
        nodes = self.meeting[memory, observation]
        if self._extend([(to, self._rules[node][observation][1]) for node in nodes]):
            return True
        del self.next_memory[memory, observation]
        return False

    def _extend(self, covers: list[tuple[int, int]]) -> bool:
        """Let memory states cover nodes, with all that follows from it, or else change nothing."""
        added: dict[tuple[int, int], None] = {}
        barred: dict[int, Bools] = {}
        for memory, node in covers:  # which grows meanwhile
            self.work += 1
            if (memory, node) in self._covered or (memory, node) in added:
                continue
            if (own := barred.get(memory, self._barred[memory]))[node]:
                return False
            added[memory, node], barred[memory] = None, own | self._incompatible[node]
            for observation, (_, next_node) in self._rules[node].items():
                if (memory, observation) in self.next_memory:
                    covers.append((self.next_memory[memory, observation], next_node))
        self._covered.update(added)
        for memory, nodes in barred.items():
            self._barred[memory] = nodes
        for memory, node in added:
            for observation in self._rules[node]:
                if (memory, observation) not in self.meeting:
                    self.free.append((memory, observation))
                self.meeting.setdefault((memory, observation), []).append(node)
        return True
