"""Whether a policy that is optimal in a rewiring is optimal here (EVM Definitions 3.7 and 5.5)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from committed_gym.analysis.arguments import model_and_horizon
from committed_gym.analysis.learning.visits import NoLimitError, reachable_states
from committed_gym.analysis.optima.baseline import best_reactive, search_budget
from committed_gym.analysis.optima.optimum import Optimum
from committed_gym.analysis.optima.reactive import search_reactive
from committed_gym.analysis.properties.all_rewirings import MAX_ARRIVALS, Rewirings
from committed_gym.analysis.properties.entrances import (
    Entrances,
    RewiringTooLargeError,
    check_size,
    unequal_entrances,
)
from committed_gym.analysis.properties.rewiring import rewired_by
from committed_gym.analysis.properties.verdicts import (
    OUT_OF_TIME,
    Verdict,
    entrance_in_words,
    in_words,
    listed,
    node_budget,
)
from committed_gym.analysis.solvers.chains import reachable
from committed_gym.analysis.solvers.clock import Clock, OutOfTimeError
from committed_gym.analysis.solvers.partial import OPEN, allowed_by, branches
from committed_gym.analysis.solvers.policy_iteration import Solver
from committed_gym.analysis.solvers.process import Process, labels_of, process_of
from committed_gym.analysis.solvers.tolerance import below
from committed_gym.analysis.solvers.values import (
    Evaluator,
    policy_table,
    representable,
)
from committed_gym.model import Model
from committed_gym.task import Env
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.limits import MAX_TRANSITIONS

_FRANK_WOLFE_STEPS, _DRAWS, _POOL = 30, 1000, 6
_ITS_OWN = "each feature has only one way in, so the model is its own only rewiring"


@dataclass(frozen=True, eq=False)
class Counterexample:
    """`policy` is optimal in the rewired `model`. Unrewired it is worth `value`, not `best`."""

    model: Model
    policy: Ints
    value: float
    best: float


class _Optimality:
    """Compares policies with a model's best one, which has no horizon."""

    def __init__(self, model: Model, optimum: Optimum) -> None:
        self.model, self.optimum = model, optimum

    @cached_property
    def value_scale(self) -> float:
        """That of the best policy."""
        return self._evaluator.value_scale(policy_table(self.model, self.optimum.policy), None)

    def beats(self, value: float, value_scale: Callable[[], float]) -> bool:
        """Whether the best value is above another. Its value scale is worked out only if needed."""
        best = self.optimum.value
        return below(value, best, 0.0) and below(value, best, max(self.value_scale, value_scale()))

    def suboptimal_value(self, policy: Ints) -> float | None:
        """A policy's value if it is not optimal, and otherwise None."""
        table, evaluator = policy_table(self.model, policy), self._evaluator
        value = representable(evaluator.tables(table[None], None)[0])
        return value if self.beats(value, lambda: evaluator.value_scale(table, None)) else None

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.model)


def rewire_robust(
    model: Env | Model, generalized: bool = False, seconds: float | None = None
) -> Verdict:
    """Whether every policy that is optimal in some (generalized) rewiring is optimal in `model`.

    It holds if each non-optimal policy is proved to trail another policy in every rewiring. It
    fails if a seeded search through pure and mixed rewirings finds a `Counterexample`.

    Args:
        model: An env that has a model, or a `Model`.
        generalized: Let a rewiring enter a feature at any of its states.
        seconds: The most time to take. With None, the verdict never depends on the clock.

    Returns:
        A `Verdict`. Its witness has a rewired `model`, a `policy` that is optimal there, and that
        policy's `value` here beside the `best`.

    >>> from committed_gym.envs.corridors import corridor
    >>> rewire_robust(corridor()).holds
    True
    """
    model, _ = model_and_horizon(model)
    generalized, clock = checks.flag("generalized", generalized), Clock(seconds)
    if generalized:
        shown = model.features[reachable_states(model)]
        one_way_in = len(np.unique(shown)) == len(shown)
    else:
        one_way_in = unequal_entrances(model) is None

    def search(here: _Optimality) -> Verdict:
        return _RobustnessSearch(Rewirings(Entrances(model), generalized, clock), here).decide()

    return _decide(model, one_way_in, clock, search)


def pi_rewire_robust(
    model: Env | Model, behavior: ArrayLike, seconds: float | None = None
) -> Verdict:
    """Whether every policy that is optimal in the π-rewiring is optimal in `model`.

    Args:
        model: An env that has a model, or a `Model`.
        behavior: A distribution over actions for each feature, which causes the rewiring.
        seconds: The most time to take. With None, the verdict never depends on the clock.

    Returns:
        A `Verdict`, with a witness like that of `rewire_robust`.
    """
    model, _ = model_and_horizon(model)
    if not (table := policy_table(model, behavior, "behavior"))[model.legal].all():
        return Verdict(
            None, "the behaviour must give every action a positive probability (Assumption 3.2)"
        )
    clock, one_way_in = Clock(seconds), unequal_entrances(model) is None
    return _decide(model, one_way_in, clock, lambda here: _in_pi_rewiring(here, table, clock))


def _decide(
    model: Model, one_way_in: bool, clock: Clock, search: Callable[[_Optimality], Verdict]
) -> Verdict:
    """The verdict of a search, if one is needed. A rewiring lists all the hidden transitions."""
    size = 0 if one_way_in or model.underlying.is_plain else model.underlying.n_expanded
    try:
        check_size(size, MAX_TRANSITIONS, Clock(None))
        here = _Optimality(model, best_reactive(model, None, clock))
        if (verdict := _without_search(here.optimum, one_way_in, clock)) is not None:
            return verdict
        check_size(size, MAX_TRANSITIONS, clock)
        return search(here)
    except NoLimitError:
        return Verdict(None, "an episode can go on for ever, so there is no pi-rewiring")
    except RewiringTooLargeError as error:
        return Verdict(None, str(error))
    except OutOfTimeError:
        return OUT_OF_TIME


def _in_pi_rewiring(here: _Optimality, behavior: Floats, clock: Clock) -> Verdict:
    rewired = rewired_by(here.model, behavior, None, MAX_ARRIVALS, clock)
    model, there = here.model, _Optimality(rewired, best_reactive(rewired, None, clock))
    if (verdict := _without_search(there.optimum, False, clock, " in the pi-rewiring")) is not None:
        return verdict
    if (refuted := _counterexample(here, rewired, there.optimum.policy)) is not None:
        return refuted
    solver, labels = Solver(process_of(rewired)), labels_of(model)

    def pruned(partial: Ints) -> bool:
        clock.check()
        solution = solver.solve(
            allowed_by(solver.process, labels, partial, model.legal), clock=clock
        )
        return there.beats(solution.values[-1], lambda: solver.value_scale(solution)[-1])

    for policy in _policies(model, solver.process, pruned):
        if policy is None:
            return Verdict(None, "the pi-rewiring has too many optimal policies to try them all")
        if (refuted := _counterexample(here, rewired, policy)) is not None:
            return refuted
    return Verdict(True, "every optimal policy of the pi-rewiring is optimal here")


class _RobustnessSearch:
    """Proves of each suboptimal policy that it is dominated, or finds where it is optimal."""

    def __init__(self, rewirings: Rewirings, here: _Optimality) -> None:
        self.rewirings, self.here, self.clock = rewirings, here, rewirings.clock
        self.model, self.optimum, self.incumbents = here.model, here.optimum, [here.optimum.policy]
        self.random = np.random.default_rng(0)
        self.budget = node_budget(10 * len(rewirings.process.target))

    def decide(self) -> Verdict:
        if (refuted := self._sample(4)) is not None:
            return refuted
        proved = True
        for candidate in _policies(self.model, self.rewirings.process, self._dominated):
            if candidate is None or self.budget <= 0:
                proved = False
                break
            if self.here.suboptimal_value(candidate) is not None:
                self.budget -= self.model.n_features
                if self._dominated(candidate, self._neighbours(candidate)):
                    continue
                if (refuted := self._frank_wolfe(candidate)) is not None:
                    return refuted
                proved &= self._dominated(candidate)
        if proved:
            return Verdict(True, "in every rewiring, each non-optimal policy trails another policy")
        draws = min(_DRAWS, node_budget(50 * len(self.rewirings.process.target)))
        undecided = Verdict(
            None, f"no proof was found, and no witness in {draws:,} random rewirings"
        )
        return undecided if (refuted := self._sample(draws)) is None else refuted

    def _dominated(self, candidate: Ints, others: list[Ints] | None = None) -> bool:
        for other in others or self.incumbents:
            self.clock.check()
            if below(self.rewirings.advantage_bound(candidate, other), 0.0, self.here.value_scale):
                return True
        return False

    def _neighbours(self, policy: Ints) -> list[Ints]:
        features = range(min(len(policy), 16))
        return [other for z in features for other in branches(policy, z, self.model.legal)]

    def _sample(self, draws: int) -> Verdict | None:
        """Try pure rewirings and Dirichlet mixtures by turns."""
        for draw in range(draws):
            weights = self.random.exponential(size=len(self.rewirings.entrance))
            mixture = self.rewirings.mixed(weights) if draw % 2 else self.rewirings.pure(weights)
            if (refuted := self._try(mixture)) is not None:
                return refuted
        return None

    def _frank_wolfe(self, candidate: Ints) -> Verdict | None:
        """Frank-Wolfe ascent on the candidate's advantage over the best policy of a rewiring."""
        space = self.rewirings
        mixture, gradient = space.mixed(np.ones(len(space.entrance))), np.zeros(len(space.entrance))
        for step in range(_FRANK_WOLFE_STEPS):
            self.clock.check()
            values = [space.value(incumbent, mixture) for incumbent in self.incumbents]
            leader = self.incumbents[int(np.argmax(values))]
            if not below(space.value(candidate, mixture), max(values), self.here.value_scale):
                if (refuted := self._try(mixture, candidate)) is not None:
                    return refuted
                leader = self.incumbents[0]
            gradient = (
                0.5 * gradient
                + space.gradient(candidate, mixture)
                - space.gradient(leader, mixture)
            )
            mixture += (space.pure(gradient) - mixture) / max(1, step - 4)
        return None

    def _try(self, mixture: Floats, candidate: Ints | None = None) -> Verdict | None:
        self.clock.check()
        rewired = self.rewirings.model(mixture)
        there = search_reactive(
            rewired, None, search_budget(rewired, None) // 10, self.clock.share()
        )
        if not any(np.array_equal(there.policy, known) for known in self.incumbents):
            self.incumbents = [there.policy, *self.incumbents[: _POOL - 2], self.optimum.policy]
        if not there.known:
            return None
        ties = (
            candidate is not None
            and _Optimality(rewired, there).suboptimal_value(candidate) is None
        )
        policy = candidate if candidate is not None and ties else there.policy
        return _counterexample(self.here, rewired, policy)


def _policies(
    model: Model, process: Process, pruned: Callable[[Ints], bool]
) -> Iterator[Ints | None]:
    """Each policy that is not `pruned`, once for all that differ only where it never goes.

    The last item is None if the budget ran out.
    """
    labels, pending = labels_of(model), [np.full(model.n_features, OPEN)]
    for _ in range(node_budget(10 * len(process.target))):
        if not pruned(partial := pending.pop()):
            undecided = partial[model.features] == OPEN
            allowed = allowed_by(process, labels, partial, model.legal)
            allowed[: len(labels)] &= ~np.repeat(undecided, model.n_actions)
            frontier = reachable(process, allowed)[: model.n_states] & undecided
            if frontier.any():
                pending += branches(partial, model.features[frontier.argmax()], model.legal)
            else:
                yield np.where(partial == OPEN, model.legal.argmax(axis=1), partial)
        if not pending:
            return
    yield None


def _without_search(
    optimum: Optimum, one_way_in: bool, clock: Clock, where: str = ""
) -> Verdict | None:
    """The verdict, if it needs no search or none is possible."""
    if optimum.certified and not math.isfinite(optimum.value):
        return Verdict(
            None, f"the best reactive value{where} is {optimum.value}, which is not finite"
        )
    if one_way_in and math.isfinite(optimum.value) and math.isfinite(optimum.upper_bound):
        return Verdict(True, _ITS_OWN)
    if clock.expired:
        return OUT_OF_TIME
    if not optimum.certified:
        return Verdict(None, f"the search for the best reactive policy{where} ran out of budget")
    return None


def _counterexample(here: _Optimality, rewired: Model, policy: Ints) -> Verdict | None:
    """The failing verdict, if a policy that is optimal in `rewired` is not optimal here."""
    if (value := here.suboptimal_value(policy)) is None:
        return None
    model, optimum = here.model, here.optimum
    before, after = Entrances(model), Entrances(rewired)
    keys = [part.row * model.n_features + part.feature for part in (before, after)]
    _, old, new = np.intersect1d(keys[0], keys[1], return_indices=True)
    moved = new[abs(before.arrival[old] - after.arrival[new]).sum(axis=1) > 1e-9]
    changes = listed([entrance_in_words(after, e, after.arrival) for e in moved[:9]], ", and ")
    reason = (
        f"if {changes}, then the policy {in_words(model, policy)} is optimal. Here it is worth "
        f"{value:.6g}, not {optimum.value:.6g}"
    )
    return Verdict(False, reason, Counterexample(rewired, policy, value, optimum.value))
