"""Whether a model is proper, q*-realizable or quasi-Markov. A verdict never guesses."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from committed_gym.analysis.arguments import model_and_horizon
from committed_gym.analysis.learning.limits import optimal_q
from committed_gym.analysis.learning.visits import reachable_states
from committed_gym.analysis.properties.entrances import Entrances, unequal_entrances
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.partial import OPEN, allowed_by, branches
from committed_gym.analysis.solvers.phases import edges_of, smallest_process
from committed_gym.analysis.solvers.policy_iteration import Solver
from committed_gym.analysis.solvers.process import labels_of
from committed_gym.analysis.solvers.tolerance import tied
from committed_gym.model import Model
from committed_gym.task import Env
from committed_gym.utils.checks import Ints

_LISTED = 8


@dataclass(frozen=True, eq=False)
class Verdict:
    """Whether a model has a property. It is true or false in an `if`, unless it is undecided.

    Attributes:
        holds: Whether the property holds, or None if that could not be decided.
        reason: Why, in words.
        witness: Where it fails, an example that shows it.
    """

    holds: bool | None
    reason: str
    witness: Any = None

    def __bool__(self) -> bool:
        if self.holds is None:
            raise ValueError(
                f"this verdict is undecided, so it is neither true nor false: {self.reason}"
            )
        return self.holds


@dataclass(frozen=True, eq=False)
class EndlessPolicy:
    """From `state`, this reactive policy never ends."""

    policy: Ints
    state: int


@dataclass(frozen=True)
class UnequalStates:
    """Two states of one feature in which `action` has these optimal values."""

    states: tuple[int, int]
    action: int
    values: tuple[float, float]


@dataclass(frozen=True)
class UnequalEntrances:
    """Two ways into a feature, each a (state, action) or None for the start, and their arrivals."""

    feature: int
    sources: tuple[tuple[int, int] | None, ...]
    arrivals: tuple[dict[int, float], ...]


#: What a search says when its `seconds` are spent.
OUT_OF_TIME = Verdict(None, "the time ran out")


def proper(model: Env | Model, seconds: float | None = None) -> Verdict:
    """Whether every reactive policy ends, from every reachable state (EVM Assumption 3.1).

    Args:
        model: An env that has a model, or a `Model`.
        seconds: The most time to take. With None, the verdict never depends on the clock.

    Returns:
        A `Verdict`. Its witness has a `policy` and a `state` from which that never ends.
    """
    model, _ = model_and_horizon(model)
    clock = Clock(seconds)
    solver, labels = Solver(smallest_process(model, 1.0)), labels_of(model)
    relevant = np.ones(len(solver.process.stopping), dtype=bool)
    relevant[: len(labels)] = np.repeat(reachable_states(model), model.n_actions)

    def endless(partial: Ints) -> Ints:
        allowed = allowed_by(solver.process, labels, partial, model.legal)
        return np.flatnonzero(solver.nonterminating(allowed & relevant)[: len(labels)])

    pending = [np.full(model.n_features, OPEN)]
    for _ in range(node_budget(edges_of(model))):
        partial = pending.pop()
        if len(rows := endless(partial)):
            votes = np.bincount(labels[rows], minlength=model.n_features * model.n_actions)
            votes = votes.reshape(model.n_features, -1)
            policy = np.where(partial == OPEN, (votes + model.legal).argmax(axis=1), partial)
            if len(loop := endless(policy)):
                state = int(loop[0]) // model.n_actions
                where, words = model.name("state", state), in_words(model, policy)
                reason = f"from state {where}, the policy {words} never ends"
                return Verdict(False, reason, EndlessPolicy(policy, state))
            feature = int((votes.sum(axis=1) * (partial == OPEN)).argmax())
            pending += branches(partial, feature, model.legal)
        if not pending:
            return Verdict(True, "every reactive policy ends")
        if clock.expired:
            return OUT_OF_TIME
    return Verdict(None, "the search for a policy that never ends ran out of budget")


def realizable(model: Env | Model) -> Verdict:
    """Whether q* is the same in all reachable states of a feature (EVM Definition 3.4).

    Args:
        model: An env that has a model, or a `Model`.

    Returns:
        A `Verdict`. Its witness has two `states`, an `action` and its two `values`.
    """
    model, _ = model_and_horizon(model)
    states = np.flatnonzero(reachable_states(model))
    _, firsts, which = np.unique(model.features[states], return_index=True, return_inverse=True)
    q, value_scale = (table[states] for table in optimal_q(model))
    equal = tied(q, q[firsts[which]], np.maximum(value_scale, value_scale[firsts[which]]))
    equal |= ~model.legal[model.features[states]]
    if equal.all():
        return Verdict(True, "states that look alike have the same optimal action values")
    second, action = divmod(int(equal.argmin()), model.n_actions)
    first = firsts[which[second]]
    pair = int(states[first]), int(states[second])
    values = float(q[first, action]), float(q[second, action])
    reason = (
        f"states {model.name('state', pair[0])} and {model.name('state', pair[1])} look alike, but "
        f"action {model.name('action', action)} is worth {values[0]:.6g} in one and "
        f"{values[1]:.6g} in the other"
    )
    return Verdict(False, reason, UnequalStates(pair, action, values))


def quasi_markov(model: Env | Model) -> Verdict:
    """Whether each feature is always entered in the same way (EVM Definition 4.1).

    Args:
        model: An env that has a model, or a `Model`.

    Returns:
        A `Verdict`. Its witness has a `feature`, two `sources` and their `arrivals`.
    """
    model, _ = model_and_horizon(model)
    if (found := unequal_entrances(model)) is None:
        return Verdict(True, "each feature has one distribution of entrance states")
    entrances, pair = found
    feature, rows = int(entrances.feature[pair[0]]), entrances.row[list(pair)].tolist()
    sources = tuple(
        None if row == entrances.start_row else divmod(row, model.n_actions) for row in rows
    )
    arrivals = tuple(arrival_of(entrances.arrival, entrance) for entrance in pair)
    ways = " but ".join(
        entrance_in_words(entrances, entrance, entrances.arrival) for entrance in pair
    )
    reason = f"in feature {model.name('feature', feature)}, {ways}"
    return Verdict(False, reason, UnequalEntrances(feature, sources, arrivals))


def node_budget(transitions: int) -> int:
    """How many cases a proof may go through. It never depends on the clock."""
    return min(20_000, max(50, 10**7 // transitions))


def arrival_of(arrival: Any, entrance: int) -> dict[int, float]:
    """One entrance's probability of each state."""
    row = arrival[[entrance]]
    return {int(state): float(p) for state, p in zip(row.indices, row.data, strict=True) if p > 0}


def entrance_in_words(entrances: Entrances, entrance: int, arrival: Any) -> str:
    """Such as "up from state a arrives at c"."""
    model, probabilities = entrances.model, arrival_of(arrival, entrance)
    state, action = divmod(int(entrances.row[entrance]), model.n_actions)
    source = "the start"
    if state != model.n_states:
        source = f"action {model.name('action', action)} from state {model.name('state', state)}"
    places = [
        model.name("state", place) + (f" ({probability:.3g})" if len(probabilities) > 1 else "")
        for place, probability in probabilities.items()
    ]
    return f"{source} arrives at {listed(places, ' or ')}"


def in_words(model: Model, policy: Any) -> str:
    """A policy of actions or of distributions, such as (a: up; b: up or right)."""
    parts = []
    for feature, choice in enumerate(policy[: _LISTED + 1]):
        actions = np.flatnonzero(choice) if np.ndim(choice) else [choice]
        names = " or ".join(model.name("action", action) for action in actions)
        parts.append(f"{model.name('feature', feature)}: {names}")
    return f"({listed(parts, '; ')})"


def listed(parts: list[str], separator: str) -> str:
    """The first few of some phrases."""
    return separator.join(parts[:_LISTED] + ["..."] * (len(parts) > _LISTED))
