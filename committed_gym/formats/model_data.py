"""What a `Model` holds. The readers and writers stand between this class and that one."""

from __future__ import annotations

import dataclasses
import hashlib
import reprlib
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from committed_gym.formats.fingerprint import Columns, listed_columns, stored_columns
from committed_gym.formats.legal import by_feature, by_state
from committed_gym.formats.transitions import Transitions, indices, read_transitions
from committed_gym.formats.underlying import Underlying, plain, regrouped
from committed_gym.utils import checks
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import expand, offsets_of, sums_by
from committed_gym.utils.limits import DEFAULT_HORIZON, MAX_HORIZON, MAX_STATES, MAX_TRANSITIONS
from committed_gym.utils.sampling import Sampler

#: The attributes that are also arguments, besides the transitions.
DETAILS = (
    *("start", "features", "discount", "n_features", "default_horizon", "positions"),
    *("feature_names", "action_names"),
)


class ModelData:
    """The data of a `Model`, whose docstring describes it, and what follows from that data."""

    start: Floats
    features: Ints
    discount: float
    n_features: int
    n_actions: int
    default_horizon: int
    positions: Floats | None
    feature_names: Sequence[str] | None
    action_names: Sequence[str] | None
    underlying: Underlying
    _hidden_names: Sequence[str] | None = None

    def __init__(
        self,
        *,
        state: ArrayLike = (),
        action: ArrayLike = (),
        probability: ArrayLike = (),
        next_state: ArrayLike = (),
        reward: ArrayLike = (),
        start: ArrayLike,
        features: ArrayLike,
        discount: float = 1.0,
        n_features: int = 0,
        default_horizon: int = DEFAULT_HORIZON,
        legal: ArrayLike | None = None,
        positions: ArrayLike | None = None,
        state_names: Sequence[str] | None = None,
        feature_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        underlying: Underlying | None = None,
    ) -> None:
        self._set(features=indices("features", features, MAX_STATES))
        checks.whole("the number of states", self.n_states, 1, MAX_STATES)
        shown = int(self.features.max()) + 1
        self._set(
            start=checks.distributions("start", start, (self.n_states,)),
            discount=checks.real("discount", discount, 0, 1),
            n_features=checks.whole("n_features", n_features or shown, shown, MAX_STATES),
            default_horizon=checks.whole("default_horizon", default_horizon, 1, MAX_HORIZON),
        )
        if underlying is None or legal is not None:
            given = (state, action, probability, next_state, reward)
            moves = read_transitions(
                self.n_states, *(underlying.expanded() if underlying else given)
            )
            mask = None if legal is None else by_state(legal, self.features, self.n_features, moves)
            underlying = regrouped(plain(moves, self.n_states, mask), underlying)
        self._set(underlying=underlying, n_actions=underlying.n_actions)
        self._label(positions, state_names, feature_names, action_names)
        if self.has_illegal_actions:
            self.legal  # noqa: B018  (it refuses states that look alike and differ in that)

    def marginal(self, belief: ArrayLike) -> dict[Hashable, float]:
        """A belief in terms of your own states.

        Args:
            belief: A probability for each hidden state, such as `policy.belief` or `model.start`.

        Returns:
            The probability of each of `states`.
        """
        own, vector = self.underlying, checks.floats("belief", belief)
        if vector.shape != (self.n_states,):
            raise ValueError(
                f"belief must have a probability for each of the {self.n_states:,} hidden states, "
                f"got shape {vector.shape}"
            )
        sums = sums_by(own.state_of, vector, own.n_states)
        return dict(zip(self.states, sums.tolist(), strict=True))

    def name(self, kind: str, index: SupportsIndex) -> str:
        """What a state, a feature or an action is called.

        Args:
            kind: "state", "feature" or "action".
            index: Its number. A hidden state has the name of your state behind it.

        Returns:
            The name, safe to print, or the number as text if there are no names.
        """
        if kind == "state":
            own, ended = self.underlying, int(index) == self.terminal
            return "the end" if ended else own.name(own.state_of[int(index)])
        names = getattr(self, f"{kind}_names")
        return str(index) if names is None else checks.printable(names[index])

    def transitions_of(self, rows: Ints, count: int = 1) -> tuple[Ints, Ints]:
        """All transitions of `count` rows from each of `rows` on: whose they are, and which."""
        return expand(self.offsets[rows], self.offsets[rows + count])

    @property
    def n_states(self) -> int:
        """The number of hidden states, without the terminal one. Yours are `len(states)`."""
        return len(self.features)

    @property
    def terminal(self) -> int:
        """The `next_state` of a transition that ends the episode."""
        return len(self.features)

    @property
    def states(self) -> tuple[Hashable, ...]:
        """Your own states, each once: the values that you wrote, a file's names, or numbers."""
        return self.underlying.states

    @cached_property
    def state_names(self) -> Sequence[str] | None:
        """A name for each hidden state: the state's, and under a noisy sensor what it shows."""
        own, hidden = self.underlying, range(self.n_states)
        if own.is_plain or self._hidden_names:
            return self._hidden_names or own.names
        names = [self.name("state", state) for state in hidden]
        if len(np.unique(own.state_of)) < self.n_states:
            names = [f"{names[s]}/{self.name('feature', self.features[s])}" for s in hidden]
        return tuple(names)

    @property
    def has_illegal_actions(self) -> bool:
        """Whether any state forbids an action."""
        return self.underlying.legal is not None

    @cached_property
    def legal(self) -> Bools:
        """(features, actions) Which actions each feature allows."""
        if (legal := self.underlying.legal) is None:
            return np.broadcast_to(True, (self.n_features, self.n_actions))
        hidden = legal[self.underlying.state_of]
        return _frozen(by_feature(hidden, self.features, self.n_features, self.name))

    @cached_property
    def masks(self) -> Bools:
        """`legal`, and after it a row for the terminal observation, which allows every action."""
        return _frozen(np.vstack([self.legal, np.ones(self.n_actions, dtype=bool)]))

    @cached_property
    def mdp(self) -> Self:
        """The fully observed problem over your own `states`, which are its hidden states."""
        own, every = self.underlying, np.arange(self.underlying.n_states)
        seen = {"transitions": own.unobserved, "state_of": every, "sensor": None, "copies": 0}
        return type(self)(
            underlying=dataclasses.replace(own, **seen),  # type: ignore[arg-type]
            start=sums_by(own.state_of, self.start, own.n_states),
            features=every,
            discount=self.discount,
            default_horizon=self.default_horizon,
            action_names=self.action_names,
        )

    @cached_property
    def _expanded(self) -> Transitions:
        return self.underlying.expanded()

    @cached_property
    def state(self) -> Ints:
        """The source of each transition between hidden states."""
        return self._expanded.state

    @cached_property
    def action(self) -> Ints:
        """The action of each transition between hidden states."""
        return self._expanded.action

    @cached_property
    def probability(self) -> Floats:
        """The probability of each transition between hidden states."""
        return self._expanded.probability

    @cached_property
    def next_state(self) -> Ints:
        """The target of each transition between hidden states."""
        return self._expanded.next_state

    @cached_property
    def reward(self) -> Floats:
        """The reward of each transition between hidden states."""
        return self._expanded.reward

    @cached_property
    def row(self) -> Ints:
        """`state * n_actions + action` of each transition."""
        return _frozen(self.state * self.n_actions + self.action)

    @cached_property
    def offsets(self) -> Ints:
        """Row r has the transitions from `offsets[r]` up to `offsets[r + 1]`."""
        return _frozen(offsets_of(self.row, self.n_states * self.n_actions))

    @cached_property
    def observations(self) -> Ints:
        """`features`, and after them the terminal observation, to be indexed by `next_state`."""
        return _frozen(np.append(self.features, self.n_features))

    @cached_property
    def sampler(self) -> Sampler:
        """The cumulative tables from which every simulation of this model draws."""
        own = self.underlying
        outcomes = own.joint.probability, own.joint.next_state, own.joint.reward
        state_of = np.append(own.state_of, own.n_states)
        return Sampler(own.joint_offsets, *outcomes, self.start, self.observations, state_of)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the decision problem, without names, positions or the default horizon."""
        listed = self.underlying.is_plain or self.underlying.n_expanded <= MAX_TRANSITIONS
        return self._hash(listed_columns if listed else stored_columns)

    @cached_property
    def cache_key(self) -> str:
        """Tells models apart as `fingerprint` does, but never multiplies T and O out."""
        own = self.underlying
        return self.fingerprint if own.is_plain else f"{self._hash(stored_columns)} {own.copies}"

    def _hash(self, columns: Columns) -> str:
        digest = hashlib.sha256(repr((self.n_states, self.n_actions, self.discount)).encode())
        for part in columns(self.underlying, self.observations, self.start):
            digest.update(part)
        if self.has_illegal_actions:
            digest.update(self.legal.tobytes())
        return digest.hexdigest()

    def __repr__(self) -> str:
        return (
            f"Model(states={self.underlying.n_states}, features={self.n_features}, "
            f"actions={self.n_actions}, discount={self.discount:g})"
        )

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        kept = (*DETAILS, "n_actions", "underlying", "_hidden_names")
        return {name: value for name, value in vars(self).items() if name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Model cannot be changed: use model.replace({name}=...)")

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            vars(self)[name] = _frozen(value) if isinstance(value, np.ndarray) else value

    def _label(self, positions: Any, states: Any, features: Any, actions: Any) -> None:
        """Take the names and positions. Those of states may be for yours or for the hidden ones."""
        own = self.underlying
        self._set(
            feature_names=_names("feature", features, self.n_features),
            action_names=_names("action", actions, self.n_actions),
        )
        if states is not None and len(states) == self.n_states != own.n_states:
            self._set(_hidden_names=_names("state", states, self.n_states))
        elif states is not None:
            self._set(underlying=own.named(_names("state", states, own.n_states)))
        if positions is not None:
            positions = checks.floats("positions", positions)
            if positions.shape == (own.n_states, 2):
                positions = positions[own.state_of]
            if positions.shape != (self.n_states, 2) or not np.isfinite(positions).all():
                raise ValueError(
                    f"positions must be a finite (column, row) for each of the {own.n_states} "
                    f"states, got {reprlib.repr(positions.tolist())}"
                )
        self._set(positions=positions)


def _names(kind: str, names: Sequence[Any] | None, count: int) -> tuple[str, ...] | None:
    if names is not None and len(names) != count:
        raise ValueError(f"{kind}_names must have {count} names, got {len(names)}")
    return None if names is None else tuple(map(str, names))


def _frozen(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    array.flags.writeable = False
    return array
