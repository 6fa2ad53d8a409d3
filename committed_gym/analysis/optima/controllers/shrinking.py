"""Makes a large controller small, without changing what it does.

Most slots of a policy graph are never reached, so most of its memory states can share one. They
are merged greedily, as in the learning of automata (Oncina and García 1992).
"""

from collections import deque

import numpy as np

from committed_gym._support.checks import Ints
from committed_gym.analysis.optima.controllers.arena import Arena
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.policies import Controller

# The most edges to follow, and the most slots to compare. Each takes about a microsecond.
_WORK = 10**6

#: For each memory state, the action and the next memory at each feature that it can meet.
_Rules = list[dict[int, tuple[int, int]]]


def shrink(arena: Arena, controller: Controller, largest: int, clock: Clock) -> Ints | None:
    """A table of at most `largest` memory states that acts like `controller`, if one is found."""
    if (rules := _rules_in_use(arena, controller, clock)) is None:
        return None
    merger = _Merger(rules)
    while merger.pending:
        memory = merger.find(merger.pending.popleft())
        if memory not in merger.kept and not any(merger.merge(memory, k) for k in merger.kept):
            merger.keep(memory)
        if len(merger.kept) > largest or merger.work > _WORK or clock.expired:
            return None
    size = len(merger.kept)
    table = np.zeros((controller.n_rows, size), dtype=np.int64)
    for memory, number in merger.kept.items():
        for feature, (action, following) in rules[memory].items():
            table[feature, number] = action * size + merger.kept[merger.find(following)]
    return table


def _rules_in_use(arena: Arena, controller: Controller, clock: Clock) -> _Rules | None:
    """The slots that an episode can reach, unless finding them takes too long."""
    rules: _Rules = [{} for _ in range(controller.size)]
    root = len(arena.leak) - 1, 0
    seen, pending, work = {root}, [root], 0
    while pending and work <= _WORK and not clock.expired:
        row, memory = pending.pop()
        for sight in arena.sight[arena.offsets[row] : arena.offsets[row + 1]].tolist():
            slot, work = (memory, arena.feature.item(sight)), work + 1
            action, following = controller.actions.item(slot), controller.memories.item(slot)
            rules[memory][slot[1]] = action, following
            if (move := (arena.state.item(sight) * arena.width + action, following)) not in seen:
                seen.add(move)
                pending.append(move)
    return None if pending else rules


class _Merger:
    """Memory states that are `kept`, with their numbers, and those that they lead to."""

    def __init__(self, rules: _Rules) -> None:
        self.rules, self.work = rules, 0
        self.kept: dict[int, int] = {}
        self.pending: deque[int] = deque()
        self._merged_into: dict[int, int] = {}
        self.keep(0)

    def find(self, memory: int) -> int:
        """The memory state that stands for this one."""
        while memory in self._merged_into:
            memory, self.work = self._merged_into[memory], self.work + 1
        return memory

    def keep(self, memory: int) -> None:
        """Make this a memory state of the result."""
        self.kept[memory] = len(self.kept)
        self.pending.extend(following for _, following in self.rules[memory].values())

    def merge(self, memory: int, into: int) -> bool:
        """Merge two memory states, and then those that they lead to, if no actions disagree."""
        pairs, merged, added, agree = deque([(memory, into)]), [], [], True
        while pairs and agree:
            gone, stays = sorted(map(self.find, pairs.popleft()), key=self.kept.__contains__)
            if gone == stays:
                continue
            agree = gone not in self.kept
            self._merged_into[gone] = stays
            merged.append(gone)
            for feature, rule in self.rules[gone].items():
                if (other := self.rules[stays].get(feature)) is None:
                    self.rules[stays][feature] = rule
                    added.append((stays, feature))
                else:
                    agree &= rule[0] == other[0]
                    pairs.append((rule[1], other[1]))
            self.work += 1 + len(self.rules[gone])
        if agree:
            self.pending.extend(self.rules[m][z][1] for m, z in added if m in self.kept)
        else:
            for gone in merged:
                del self._merged_into[gone]
            for stays, feature in added:
                del self.rules[stays][feature]
        return agree
