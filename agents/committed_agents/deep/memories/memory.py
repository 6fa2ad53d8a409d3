"""The interface of a learned memory: the agent dynamics Sₙ₊₁ = f(Sₙ, Uₙ, Oₙ₊₁) of CSBD (1.1)."""

import contextlib
import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from committed_agents.deep.inputs import Vector
from committed_gym.policies.storage import Arrays
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.seeding import seeded_globals

#: The only memories that loading a file can make, by the name under which they are stored.
KINDS: dict[str, type["LearnedMemory"]] = {}

_CHECKED_ROWS = 100


class Problem(NamedTuple):
    """What a memory is made for.

    Attributes:
        observations: The length of an observation's vector.
        actions: The number of actions. A hold counts as an action of its own.
        flags: Which entries of the vector are always 0 or 1, as those of a one-hot vector are.
        random: The generator for all of the memory's random choices.
    """

    observations: int
    actions: int
    flags: Bools
    random: np.random.Generator


class History(NamedTuple):
    """The episodes in the replay, one after another, with a row for each observation.

    Attributes:
        observations: (rows, length) The vectors.
        actions: The action that led to each, or -1 for an episode's first.
        rewards: The reward that came with each, in the env's units. 0 for an episode's first. For a
            hold it is the discounted sum, divided by the steps.
        progress: The share of the run's steps that have been taken.
    """

    observations: Vector
    actions: Ints
    rewards: Floats
    progress: float = 0.0

    def ages(self) -> Ints:
        """For each row, the number of rows since its episode's first."""
        return ages_of(self.actions)


def ages_of(actions: Ints) -> Ints:
    """For each row, the number of rows since the latest whose action is -1."""
    rows = np.arange(len(actions))
    return rows - np.maximum.accumulate(np.where(actions < 0, rows, 0))


class LearnedMemory(ABC):
    """Sums up an episode so far in a vector of fixed length, its *state*.

    Write `start` and `step`, and `fit` if the memory learns. They get observations as vectors:
    numbers are standardised, and discrete parts are one-hot. A saved run holds every attribute
    that is an array, a number or a string, unless its name starts with an underscore, which
    is for what only `fit` needs. To load the run, the class must have been defined.

    >>> class Trace(LearnedMemory):
    ...     def start(self, observation):
    ...         return observation
    ...     def step(self, state, action, observation):
    ...         return state / 2 + observation
    >>> Trace().states(History(np.eye(2), np.array([-1, 0]), np.zeros(2))).tolist()
    [[1.0, 0.0], [0.5, 1.0]]
    """

    #: The name under which files hold the class. By default its own name.
    kind: ClassVar[str]
    #: The noise that DQN may add to each entry of a state while it learns, so as not to overfit.
    noise = 0.0

    def __init_subclass__(cls, kind: str | None = None) -> None:
        cls.kind = kind or cls.__qualname__
        KINDS[cls.kind] = cls

    @abstractmethod
    def start(self, observation: Vector) -> Vector:
        """The state after an episode's first observation."""

    @abstractmethod
    def step(self, state: Vector, action: int, observation: Vector) -> Vector:
        """The state after one more action and observation. It must change nothing."""

    def fit(self, history: History) -> float | None:
        """Learn, while DQN is fixed. It is called after the warm-up, and then once a turn.

        Args:
            history: All that the replay holds.

        Returns:
            A loss for the run's `prediction_loss` log, or None.
        """
        return None

    def shown(self, states: Vector) -> Vector:
        """The part of a state, or of each row of states, that DQN sees. By default all of it."""
        return states

    def states(self, history: History) -> Vector:
        """The state at each row of a history. Write your own only to make it faster."""
        states: list[Vector] = []
        for action, seen in zip(history.actions.tolist(), history.observations, strict=True):
            states.append(self.start(seen) if action < 0 else self.step(states[-1], action, seen))
        return np.array(states, dtype=np.float32)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Copies of all that `start` and `step` need."""
        arrays = {name: np.array(value) for name, value in vars(self).items() if name[0] != "_"}
        for name, array in arrays.items():
            if array.dtype.hasobject:
                raise TypeError(
                    f"{type(self).__name__}.{name} is no array, number or string, so it cannot be "
                    f"stored. Call it _{name} if only fit needs it, or write to_arrays and "
                    "from_arrays"
                )
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """A memory that starts and steps like the one that gave these arrays."""
        memory = object.__new__(cls)
        vars(memory).update({name: a if a.ndim else a.item() for name, a in arrays.items()})
        return memory


def stepped(
    memory: LearnedMemory, states: Vector | list[Vector], actions: NDArray[Any], seen: Vector
) -> Vector:
    """One step of several episodes. Those beyond the last of `states` start."""
    made = [
        *map(memory.step, states, actions.tolist(), seen),
        *map(memory.start, seen[len(states) :]),
    ]
    shapes = {np.shape(state) for state in (*made, *states[:1])}
    if len(shapes) > 1 or len(next(iter(shapes))) != 1:
        raise ValueError(
            f"{type(memory).__name__} gave states of the shapes {sorted(shapes)}. A memory's "
            "states must be vectors of one length"
        )
    return np.array(made, dtype=np.float32)


def check_copy(memory: LearnedMemory, history: History) -> None:
    """Raise unless the copy that is scored and saved gives the memory's own states, of late."""
    actions = np.append(-1, history.actions[-_CHECKED_ROWS:][1:])
    recent = History(history.observations[-_CHECKED_ROWS:], actions, np.zeros(len(actions)))
    stored = memory.from_arrays(memory.to_arrays())

    def shown(own: LearnedMemory) -> Vector:
        with seeded_globals(0):
            return own.shown(LearnedMemory.states(own, recent))

    _check_no_side_effects(copy.copy(memory), recent)
    expected = shown(copy.copy(memory))
    with contextlib.suppress(AttributeError, TypeError):
        if np.allclose(shown(stored), expected, 1e-4, 1e-6 * np.abs(expected).max()):
            return
    missing = [name for name in vars(memory) if name not in vars(stored)]
    raise ValueError(
        f"{type(memory).__name__} gives other states once it has gone through to_arrays and "
        "from_arrays, as it must to be scored or saved. "
        + f"The copy lacks {', '.join(missing)}. " * bool(missing)
        + "Name what start and step need without an underscore, or have those two methods keep it"
    )


def _check_no_side_effects(memory: LearnedMemory, history: History) -> None:
    """One memory steps many episodes in turn, so a step must not depend on the calls before it."""
    seen, results = history.observations, []
    state = np.asarray(memory.start(seen[0]), np.float32)
    for _ in range(2):
        with seeded_globals(0):
            results.append(np.array(memory.step(state.copy(), 0, seen[-1])))
        LearnedMemory.states(memory, history)
    if not np.array_equal(results[0], results[1]):
        raise ValueError(
            f"{type(memory).__name__}.step gave two results for the same arguments. Many episodes "
            "run at once, so keep all that an episode has shown in the state, not in an attribute"
        )


class NoMemory(LearnedMemory, kind="committed-gym none"):
    """The state is the latest observation."""

    def start(self, observation: Vector) -> Vector:
        """The observation."""
        return observation

    def step(self, state: Vector, action: int, observation: Vector) -> Vector:
        """The observation."""
        return observation

    def states(self, history: History) -> Vector:
        """The observations."""
        return history.observations
