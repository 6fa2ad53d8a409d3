"""A problem over the user's own states, from which a model's hidden states follow.

Under a noisy sensor, a model's hidden state is a pair of a state and its latest observation.
Listing the transitions between those pairs would cost the square of the number of observations. So
a model keeps T and O apart, and multiplies them out only for code that asks:

    transitions   T(s' | s, a) and R           from a state to a row of the sensor
    sensor        O(z | a, s')                 from there to a hidden state (s', z)
    joint         T(s' | s, a) O(z | a, s')    from a state to a hidden state
    expanded      the same for each (s, z)     from a hidden state to a hidden state
"""

from __future__ import annotations

import dataclasses
import reprlib
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from committed_gym.formats.legal import filled
from committed_gym.formats.transitions import Transitions, check_rows, normalised
from committed_gym.utils import checks
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import expand, listable, offsets_of, pieces, sums_by


class Sensor(NamedTuple):
    """Row k has the entries from `offsets[k]` up to `offsets[k + 1]`, all of one next state."""

    offsets: Ints
    hidden: Ints
    probability: Floats


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Underlying:
    """T, O and R over the user's own states. The hidden state after the last one is the end.

    Attributes:
        transitions: Sorted by state and action. Without a `sensor` they are normalised, and lead
            straight to hidden states.
        state_of: The state behind each hidden state. A state that cannot occur has none.
        legal: (states, actions) Which actions are allowed, or None if all are. An illegal action
            has the transitions of the first legal one.
        values: What the user calls the states, if not numbers.
        given_names: Their names, where those are not just the values as text.
        copies: How often `Model.replace` has copied this. Each time normalises `joint` again, which
            can change its last bit, and with that the fingerprint.
    """

    n_states: int
    n_actions: int
    transitions: Transitions
    state_of: Ints
    sensor: Sensor | None = None
    legal: Bools | None = None
    values: Sequence[Hashable] | None = None
    given_names: Sequence[str] | None = None
    copies: int = 0

    @cached_property
    def is_plain(self) -> bool:
        """Whether the hidden states are the user's own."""
        return self.sensor is None and np.array_equal(self.state_of, np.arange(self.n_states))

    @cached_property
    def states(self) -> tuple[Hashable, ...]:
        """The user's values, or else the names if they are distinct, or else numbers."""
        named = self.given_names is not None and len(set(self.given_names)) == self.n_states
        return tuple(self.values or (named and self.given_names) or range(self.n_states))

    @cached_property
    def names(self) -> Sequence[str] | None:
        """Each state as text."""
        return self.given_names or (None if self.values is None else tuple(names_of(self.values)))

    @cached_property
    def joint(self) -> Transitions:
        """The transitions from the states into the hidden states."""
        if self.sensor is None:
            return self.transitions.frozen()
        size, filled_to = listable(int(self.joint_counts.sum())), 0
        joint = Transitions._make(np.empty(size, column.dtype) for column in self.transitions)
        for states in pieces(self.joint_counts):
            part = self._sensed(self.moves_of(states, states))
            for column, values in zip(joint, part, strict=True):
                column[filled_to : filled_to + len(values)] = values
            filled_to += len(part.state)
        return Transitions._make(column[:filled_to] for column in joint).frozen()

    @cached_property
    def joint_counts(self) -> Ints:
        """How many transitions of `joint` each state has, counted before equal ones are merged."""
        moves = self.transitions
        counts = None if self.sensor is None else np.diff(self.sensor.offsets)[moves.next_state]
        return sums_by(moves.state, counts, self.n_states).astype(np.int64)

    @cached_property
    def joint_offsets(self) -> Ints:
        """Where each row of `joint`, `state * n_actions + action`, begins."""
        return offsets_of(self.joint.rows(self.n_actions), self.n_states * self.n_actions)

    @cached_property
    def unobserved(self) -> Transitions:
        """The transitions from state to state. The state after the last one is the end."""
        if self.is_plain:
            return self.joint
        hidden = self.transitions.next_state
        if self.sensor is not None:
            hidden = self.sensor.hidden[self.sensor.offsets[hidden]]
        moves = self.transitions._replace(
            next_state=np.append(self.state_of, self.n_states)[hidden]
        )
        return normalised(moves, self.n_states, self.n_actions).frozen()

    @cached_property
    def n_expanded(self) -> int:
        """How many transitions `expanded` has, counted before equal ones are merged."""
        return int(self.joint_counts[self.state_of].sum())

    def expanded(self, hidden: Ints | None = None) -> Transitions:
        """The transitions from all hidden states, or from some."""
        if hidden is not None:
            return self._sensed(self.moves_of(self.state_of[hidden], hidden))
        if self.is_plain:
            return self.joint
        every = np.arange(len(self.state_of))
        return self.multiplied.moves_of(self.state_of, every).frozen()

    def moves_of(self, states: Ints, numbers: Ints) -> Transitions:
        """The `transitions` from some states, with `numbers` in the place of those."""
        source, edge = expand(self.bounds[states], self.bounds[states + 1])
        return self.transitions.take(edge)._replace(state=numbers[source])

    @cached_property
    def bounds(self) -> Ints:
        """Where the `transitions` of each state begin."""
        return offsets_of(self.transitions.state, self.n_states)

    @cached_property
    def multiplied(self) -> Underlying:
        """The same problem with `joint` for its transitions, and no table for its sensor."""
        return dataclasses.replace(self, transitions=self.joint, sensor=None, copies=0)

    def _sensed(self, moves: Transitions) -> Transitions:
        """Whole rows of `transitions`, multiplied by the sensor."""
        if (sensor := self.sensor) is None:
            return moves
        edge, entry = expand(sensor.offsets[moves.next_state], sensor.offsets[moves.next_state + 1])
        joint = moves.take(edge)
        probability = joint.probability * sensor.probability[entry]
        joint = joint._replace(probability=probability, next_state=sensor.hidden[entry])
        for _ in range(1 + self.copies):
            joint = normalised(joint, len(self.state_of), self.n_actions)
        return joint

    def copied(self) -> Underlying:
        """The same problem, for a copy of its model."""
        if self.sensor is not None:
            return dataclasses.replace(self, copies=self.copies + 1)
        again = normalised(self.transitions, len(self.state_of), self.n_actions)
        return dataclasses.replace(self, transitions=again)

    def named(self, names: Sequence[str] | None) -> Underlying:
        """The same problem, with these names for its states."""
        return dataclasses.replace(self, given_names=names)

    def grouped(self, state_of: Ints, values: Sequence[Hashable]) -> Underlying:
        """This plain problem with `values` as its states, if those in each group act alike."""
        kept, first = np.unique(state_of, return_index=True)
        grouped = Underlying(
            n_states=len(kept),
            n_actions=self.n_actions,
            transitions=self.moves_of(first, np.arange(len(first))),
            state_of=kept.searchsorted(state_of),
            legal=None if self.legal is None else self.legal[first],
            values=[values[state] for state in kept.tolist()],
        )
        return grouped if all(map(np.array_equal, grouped.expanded(), self.joint)) else self

    def vector(self, name: str, belief: Any) -> Floats:
        """A belief over the states, given as `{state: probability}` or as a vector."""
        if isinstance(belief, Mapping):
            given, belief = belief, [0.0] * self.n_states
            for state, probability in given.items():
                if state not in self._numbers:
                    raise ValueError(
                        f"{name} has the unknown state {reprlib.repr(state)}. The model's states "
                        f"are {reprlib.repr(self.states)}"
                    )
                belief[self._numbers[state]] = probability
        return checks.distributions(name, belief, (self.n_states,))

    def require_one_mask(self, name: str, belief: Floats) -> None:
        """Raise unless all the states of a belief allow the same actions."""
        if self.legal is not None:
            first, *others = np.flatnonzero(belief)
            for other in (s for s in others if (self.legal[s] != self.legal[first]).any()):
                raise ValueError(
                    f"{name} has the states {self.name(first)} and {self.name(other)}, which allow "
                    "different actions. An agent can always tell such states apart"
                )

    def name(self, state: SupportsIndex) -> str:
        """A state's name, safe to print, or its number as text."""
        return str(state) if self.names is None else checks.printable(self.names[int(state)])

    def with_hidden_states(self, states: Ints) -> Underlying:
        """The same problem with a new hidden state for each of `states`, which nothing enters."""
        end, moves, sensor = len(self.state_of), self.transitions, self.sensor
        if sensor is None:
            moves = moves._replace(
                next_state=moves.next_state + len(states) * (moves.next_state == end)
            )
        else:
            sensor = sensor._replace(hidden=sensor.hidden + len(states) * (sensor.hidden == end))
        state_of = np.append(self.state_of, states)
        return dataclasses.replace(self, transitions=moves, sensor=sensor, state_of=state_of)

    def to_arrays(self) -> dict[str, Any]:
        """All that a file needs. The states are kept by name."""
        arrays = self.transitions._asdict() | {"state_of": self.state_of}
        arrays["sizes"] = np.array([self.n_states, self.n_actions, self.copies])
        if self.sensor is not None:
            arrays |= {f"sensor_{name}": column for name, column in self.sensor._asdict().items()}
        optional = {"legal": self.legal, "names": self.names}
        return arrays | {name: np.array(x) for name, x in optional.items() if x is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Underlying:
        """The inverse of `to_arrays`."""
        states, actions, copies = arrays["sizes"].tolist()
        columns = [arrays.get(f"sensor_{name}") for name in Sensor._fields]
        return cls(
            states,
            actions,
            Transitions(*(arrays[name] for name in Transitions._fields)),
            arrays["state_of"],
            None if columns[0] is None else Sensor._make(columns),
            arrays.get("legal"),
            given_names=tuple(arrays["names"].tolist()) if "names" in arrays else None,
            copies=copies,
        )

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {state: number for number, state in enumerate(self.states)}

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle  # a user's states may be of a class that pickle cannot find

        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return fields | {"values": cloudpickle.dumps(self.values)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import cloudpickle

        vars(self).update(state, values=cloudpickle.loads(state["values"]))


def names_of(values: Collection[Any]) -> list[str]:
    """Each value as text, with quotes only if two would read alike without, as 1 and "1" do."""
    names = list(map(str, values))
    return names if len(set(names)) == len(names) else list(map(repr, values))


def plain(moves: Transitions, n_states: int, legal: Bools | None = None) -> Underlying:
    """The problem whose hidden states are its own, checked. `legal` is over those states."""
    n_actions = int(moves.action.max(initial=0)) + 1 if legal is None else legal.shape[1]
    moves = filled(moves, legal)
    check_rows(moves, n_states, n_actions)
    moves = normalised(moves, n_states, n_actions)
    return Underlying(n_states, n_actions, moves, np.arange(n_states), legal=legal)


def regrouped(made: Underlying, source: Underlying | None) -> Underlying:
    """A plain problem with the states of its `source`, if they still describe it."""
    if source is None:
        return made
    if source.is_plain:
        return dataclasses.replace(made, values=source.values, given_names=source.given_names)
    return made.grouped(source.state_of, source.states)
