"""A memory as a table, which drives both the live wrapper and the product model."""

import contextlib
import reprlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from committed_gym.formats.legal import by_feature, stand_ins
from committed_gym.formats.underlying import Underlying
from committed_gym.model import MAX_STATES, Model
from committed_gym.utils.checks import Bools, Ints
from committed_gym.utils.numbering import MAX_NUMBERED
from committed_gym.utils.purity import Repeats, differ, impure
from committed_gym.wrappers.products import product

Start: TypeAlias = Callable[[Any], Hashable]
Update: TypeAlias = Callable[[Any, Any, Any], Hashable]

#: The most updates in a row that may each give a new value. A whole history never stops growing.
MAX_DEPTH = 5_000
#: The most transitions that a memory's table, or its product with a model, may have.
MAX_UPDATES = 5_000_000
#: What to do about a memory that draws at random.
ADVICE = "put the noise in the env"


class TooLargeError(ValueError):
    """A memory has too many values to list."""


@dataclass(frozen=True, eq=False, repr=False)
class MemoryTable:
    """Every value that a memory can take, and how it moves between their indices.

    Attributes:
        values: The memories, sorted if they can be. The terminal index is `len(values)`.
        first: The index after an episode's first observation.
        moves: `moves[index][action][observation]` is the next index. All three count from 0.
        model: The product with the model from which this table was made, if there was one.
    """

    values: Sequence[Hashable]
    first: dict[int, int]
    moves: list[list[dict[int, int]]]
    model: Model | None

    def __deepcopy__(self, memo: object) -> "MemoryTable":
        return self


class _Explorer:
    """Numbers memories as they turn up, and refuses a memory that grows too large."""

    def __init__(
        self, start: Start, update: Update, seen: Sequence[Any], actions: Sequence[Any]
    ) -> None:
        self.start, self.update, self.seen, self.actions = start, update, seen, actions
        self.values: list[Hashable] = []
        self.moves: list[list[dict[int, int]]] = []
        self._depths: list[int] = []
        self._indices: dict[Hashable, int] = {}
        self._starts, self._updates = Repeats(start), Repeats(update)

    def begin(self, observations: Iterable[int]) -> dict[int, int]:
        return {seen: self._index(self.start(self.seen[seen]), 0) for seen in observations}

    def move(self, index: int, action: int, observation: int) -> int:
        known = self.moves[index][action]
        if observation not in known:
            value = self.update(self.values[index], self.actions[action], self.seen[observation])
            known[observation] = self._index(value, self._depths[index] + 1)
        return known[observation]

    def call_again(self, first: dict[int, int]) -> None:
        """Raise unless both functions give once more what the table holds."""
        begun = list(first.items())
        for seen, index in map(begun.__getitem__, self._starts.among(len(begun))):
            self._expect(index, "start", self.start, self.seen[seen])
        for row in self._updates.among(len(self.values) * len(self.actions)):
            memory, action = divmod(row, len(self.actions))
            known = self.moves[memory][action]
            for seen in islice(known, 0, None, len(known) // 8 + 1):
                arguments = self.values[memory], self.actions[action], self.seen[seen]
                self._expect(known[seen], "update", self.update, *arguments)

    def _expect(self, index: int, name: str, function: Any, *arguments: Any) -> None:
        if differ(self.values[index], again := function(*arguments)):
            raise impure(name, arguments, self.values[index], again, ADVICE)

    def _index(self, value: Hashable, depth: int) -> int:
        index = self._indices.setdefault(checked(value), len(self.values))
        if index == len(self.values):
            _limit(index + 1, MAX_NUMBERED, "values")
            _limit(depth, MAX_DEPTH, "new values in a row")
            self.values.append(value)
            self.moves.append([{} for _ in self.actions])
            self._depths.append(depth)
        return index

    def finish(
        self, first: dict[int, int], terminal: int | None
    ) -> tuple[list[int], list[Hashable], dict[int, int], list[list[dict[int, int]]]]:
        """Renumber in sorted order. Returns each old index's new one, and the table's parts."""
        self.call_again(first)
        order = list(range(len(self.values)))
        values: list[Any] = self.values
        # Values that do not compare keep the order in which they turned up.
        with contextlib.suppress(TypeError):
            order = sorted(order, key=values.__getitem__)
        rank = np.argsort(order).tolist()
        ending = {} if terminal is None else {terminal: len(order)}

        def renumber(known: dict[int, int]) -> dict[int, int]:
            return {seen: rank[index] for seen, index in known.items()} | ending

        moves = [[renumber(known) for known in self.moves[old]] for old in order]
        return rank, [self.values[old] for old in order], renumber(first), moves


def tabulate_spaces(
    start: Start, update: Update, seen: Sequence[Any], actions: Sequence[Any], terminal: int | None
) -> MemoryTable:
    """The table for an env in which any observation may follow any action."""
    explorer, observations = _Explorer(start, update, seen, actions), range(len(seen))
    _limit(len(observations) * len(actions), MAX_UPDATES, "transitions")
    first = explorer.begin(observations)
    for index, _ in enumerate(explorer.values):
        _limit(len(explorer.values) * len(actions) * len(observations), MAX_UPDATES, "transitions")
        for action in range(len(actions)):
            for observation in observations:
                explorer.move(index, action, observation)
    return MemoryTable(*explorer.finish(first, terminal)[1:], model=None)


def tabulate_model(
    start: Start, update: Update, model: Model, name: Callable[[Model, Any], str] | None = None
) -> MemoryTable:
    """The table of the memories that can occur in a model, and the model of (state, memory)."""
    explorer = _Explorer(start, update, range(model.n_features), range(model.n_actions))
    own, shown = model.underlying.multiplied, model.observations.tolist()
    starts = np.flatnonzero(model.start).tolist()
    first = explorer.begin(shown[state] for state in starts)
    begun = [(state, first[shown[state]]) for state in starts]
    pairs, sources, targets = _pairs(explorer, own, shown, begun)
    rank, values, first, moves = explorer.finish(first, model.n_features)

    states, memories = np.array(pairs).T
    memories = np.array(rank)[memories]
    legal = _legal(model, states, memories, values) if model.has_illegal_actions else None
    if legal is not None:
        moves = [[row[a] for a in own] for row, own in zip(moves, stand_ins(legal), strict=True)]
    order = np.lexsort((memories, states))
    place = np.append(np.argsort(order), len(pairs))  # -1 is the terminal state
    # A state of the product is a pair of one of the user's states and a memory.
    keys, state_of = np.unique(own.state_of[states] * len(values) + memories, return_inverse=True)
    state, memory = np.divmod(keys, len(values))
    transitions = own.moves_of(own.state_of[states[sources]], state_of[sources])
    labels = map(model.states.__getitem__, state.tolist()), map(values.__getitem__, memory.tolist())
    made = Underlying(
        len(keys),
        model.n_actions,
        transitions._replace(next_state=place[targets]),
        state_of[order],
        legal=None if own.legal is None else own.legal[state],
        values=list(zip(*labels, strict=True)),
    )
    joined = product(
        model,
        made,
        None if model.positions is None else model.positions[states[order]],
        start=np.where(order < len(starts), model.start[states[order]], 0),
        features=memories[order],
        feature_names=name and [name(model, value) for value in values],
        action_names=model.action_names,
    )
    return MemoryTable(values, first, moves, joined)


def _pairs(
    explorer: _Explorer, own: Underlying, shown: list[int], pairs: list[tuple[int, int]]
) -> tuple[list[tuple[int, int]], list[int], list[int]]:
    """The pairs of a hidden state and a memory that some first `pairs` can lead to.

    Pairs that differ only in what they show go on alike, so only the first of them is followed.
    Also returns those that were, and the pair that each of their transitions enters, or -1.
    """
    joint, bounds, state_of = own.transitions, own.bounds.tolist(), own.state_of.tolist()
    # A memory takes in the action that was really taken, which for an illegal one is another.
    taken = joint.action if own.legal is None else stand_ins(own.legal)[joint.state, joint.action]
    counts, terminal = np.diff(own.bounds)[own.state_of].tolist(), len(state_of)
    found = {pair: index for index, pair in enumerate(pairs)}
    size, n_states = sum(counts[hidden] for hidden, _ in pairs), own.n_states
    edges: dict[int, list[tuple[int, int]]] = {}
    followed: dict[int, int] = {}
    targets: list[int] = []
    for source, (hidden, memory) in enumerate(pairs):
        if size > MAX_UPDATES or len(pairs) > MAX_STATES:
            _limit(size, MAX_UPDATES, "transitions")
            _limit(len(pairs), MAX_STATES, "states")
        if followed.setdefault((state := state_of[hidden]) + n_states * memory, source) != source:
            continue
        if state not in edges:
            span = slice(bounds[state], bounds[state + 1])
            edges[state] = [
                *zip(taken[span].tolist(), joint.next_state[span].tolist(), strict=True)
            ]
        for action, next_state in edges[state]:
            if next_state == terminal:
                targets.append(-1)
                continue
            pair = next_state, explorer.move(memory, action, shown[next_state])
            targets.append(index := found.setdefault(pair, len(pairs)))
            if index == len(pairs):
                pairs.append(pair)
                size += counts[next_state]
    return pairs, list(followed.values()), targets


def _legal(model: Model, states: Ints, memories: Ints, values: Sequence[Hashable]) -> Bools:
    """The mask of each memory, from the pairs of a state and a memory that can occur."""

    def name(kind: str, index: int) -> str:
        if kind == "feature":
            return f"the memory {reprlib.repr(values[index])}"
        return model.name(kind, states[index] if kind == "state" else index)

    return by_feature(model.legal[model.features[states]], memories, len(values), name)


def first_observation(observation: int) -> tuple[int, int]:
    """Start the memory (y₀, yₜ) of EVM Fig. 5."""
    return observation, observation


def keep_first_observation(memory: tuple[int, int], _: int, observation: int) -> tuple[int, int]:
    """Update the memory (y₀, yₜ)."""
    return memory[0], observation


def checked(memory: Any) -> Hashable:
    """`memory`, if it can be one."""
    try:
        hash(memory)
    except TypeError:
        raise TypeError(
            f"a memory must be hashable, such as a tuple, got {reprlib.repr(memory)}"
        ) from None
    return memory  # type: ignore[no-any-return]


def _limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(f"this memory is past the limit of {limit:,} {what}")
