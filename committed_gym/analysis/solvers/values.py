"""The exact value of a finite policy, and of the best policy that sees the state."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from committed_gym.analysis.arguments import Horizon, model_and_horizon
from committed_gym.analysis.solvers.chains import chain_of, chain_with_memory, state_values
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.horizons import (
    LONG,
    return_by_steps,
    return_within,
    returns_side_by_side,
)
from committed_gym.analysis.solvers.induction import best_within, long_return
from committed_gym.analysis.solvers.lanes import LANES
from committed_gym.analysis.solvers.lazy_compilation import lazy_jit
from committed_gym.analysis.solvers.phases import phased_process, phases_of
from committed_gym.analysis.solvers.policy_iteration import Solver
from committed_gym.analysis.solvers.process import Process, labels_of, mdp_process, process_of
from committed_gym.analysis.solvers.tolerance import ROUNDING, TAIL
from committed_gym.model import Model
from committed_gym.policies import ControllerArrays, as_policy
from committed_gym.policies.conversion import on_model
from committed_gym.policies.finite import FinitePolicy, is_finite
from committed_gym.policies.table import evenly
from committed_gym.task import Env, model_of
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.compiled import helper
from committed_gym.utils.limits import MAX_TRANSITIONS

# Policies go side by side if there are at least so many, with no more memory states than this.
_FEW, _LANE_MEMORY = 4, 8
# Past so many edges, one policy is followed only where its episodes go.
_QUICK = 10**8


def evaluate(model: Env | Model, policy: Any, horizon: Horizon = "env") -> float:
    """The exact expected discounted return of a finite policy from the start.

    On an env it equals `score(policy, env)`. Undiscounted and with no horizon, a policy that can
    reach a closed cycle is worth its finite sum if all such cycles pay nothing, +inf if all that
    pay anything gain, and -inf otherwise.

    Args:
        model: An env that has a model, or a `Model`.
        policy: A `TablePolicy`, a `StochasticPolicy` or a `Controller`. Or an array with one
            action, or one distribution over actions, for each feature.
        horizon: The steps that count, or None for all. By default an env's, or all for a `Model`.

    Returns:
        The return.

    >>> from committed_gym.envs.corridors import corridor
    >>> evaluate(corridor(5), [1, 1]), evaluate(corridor(5), [1, 1], horizon=3)
    (0.0, -3.0)
    """
    env, (model, horizon) = model, model_and_horizon(model, horizon, under_commit=True)
    if isinstance(env, gym.Env) and (isinstance(policy, FinitePolicy) or not callable(policy)):
        if not is_finite(policy := as_policy(policy, env)):
            raise TypeError(
                f"{type(policy).__name__} may not act as its tables say. score plays it"
            )
        if model_of(env) is None:
            policy_table(model, policy, "under Commit, the policy")
    fsc = on_model(policy, model)
    return representable(Evaluator(model).controllers([fsc], horizon)[0])


def mdp_value(model: Env | Model, horizon: Horizon = "env") -> float:
    """The best expected discounted return from the start, for a policy that sees the hidden state.

    Args:
        model: An env that has a model, or a `Model`.
        horizon: The steps that count, or None for all. By default an env's, or all for a `Model`.
            The policy knows how many are left.

    Returns:
        The return, which no policy of any kind can beat.

    >>> from committed_gym.envs.corridors import corridor
    >>> mdp_value(corridor(5)), mdp_value(corridor(5), horizon=3)
    (0.0, -1.0)
    """
    model, horizon = model_and_horizon(model, horizon)
    return representable(mdp_in_time(mdp_process(model), horizon, Clock(None)))


def mdp_in_time(process: Process, horizon: int | None, clock: Clock) -> float:
    """`mdp_value`, which is NaN if it is beyond floating point. It may raise `OutOfTimeError`."""
    if horizon is not None:
        return best_within(process, horizon, clock)
    solver = Solver(process)
    return float(solver.solve(solver.everything, clock=clock.at_least_a_moment()).values[-1])


class Evaluator:
    """Evaluates many policies on one model, within a horizon or with None.

    A policy's result depends on that policy alone, to the last bit.

    Attributes:
        phases: The steps of `process` that make one step of the model.
        labels: The entry of a policy's table for each of the first choices of `process`.
    """

    def __init__(self, model: Model, phases: int | None = None) -> None:
        self.model, self.phases, self.labels = model, phases or phases_of(model), labels_of(model)
        self.process = process_of(model) if self.phases == 1 else phased_process(model)
        # The states between phases show one more feature, whose first action is their choice.
        between = len(self.process.stopping) - 1 - len(self.labels)
        self._labels = np.append(self.labels, np.full(between, model.legal.size))
        self._random = model.underlying.n_expanded > len(self.labels)
        self._widespread = 4 * np.count_nonzero(model.start) >= max(model.n_states, 32)
        first = len(self.labels) * (self.phases > 1)  # of the choices that may stop
        rows = model.underlying.n_states * model.n_actions if first else len(self.labels)
        self._survival = 1 - self.process.stopping[first : first + rows].min()

    def tables(self, policies: Floats, horizon: int | None) -> Floats:
        """The return of each policy in a stack of probabilities (policies, features, actions)."""
        memories = np.zeros((len(policies), 1, policies.shape[1]), dtype=np.int64)
        return self._score(np.array(policies[:, None], np.float64, order="C"), memories, horizon)

    def controllers(self, fscs: Sequence[ControllerArrays], horizon: int | None) -> Floats:
        """The return of each of some finite policies, which may differ in size."""
        sizes, returns = np.array([len(fsc.probabilities) for fsc in fscs]), np.empty(len(fscs))
        for size in np.unique(sizes):
            if size > 1 and (edges := size * len(self.process.target)) > 10 * MAX_TRANSITIONS:
                raise ValueError(
                    f"a controller of {size:,} states has {edges:,} transitions on this model, "
                    f"past the limit of {10 * MAX_TRANSITIONS:,}"
                )
            which = np.flatnonzero(sizes == size).tolist()
            probabilities = np.array([fscs[i].probabilities for i in which], np.float64, order="C")
            memories = np.array([fscs[i].memories for i in which], np.int64, order="C")
            returns[which] = self._score(probabilities, memories, horizon)
        return returns

    def in_time(self, policy: Floats, horizon: int | None, clock: Clock) -> float:
        """The return of one table of probabilities. Long work raises `OutOfTimeError` in time."""
        if self._too_long(horizon):
            return self._listed.in_time(policy, horizon, clock)
        with clock.at_least_a_moment().enforced():
            if (
                horizon is None
                or horizon * self.phases * len(self.process.target) <= _QUICK
                or self.fades(horizon)
            ):
                return float(self.tables(policy[None], horizon)[0])
            return _return(chain_of(self.process, self.shares(policy)), horizon * self.phases)

    def value_scale(self, policy: Floats, horizon: int | None) -> float:
        """The expected discounted sum of |reward| under one table of probabilities."""
        if self._too_long(horizon):
            return self._listed.value_scale(policy, horizon)
        return value_scale_of(self.process, self.shares(policy), horizon and horizon * self.phases)

    def shares(self, policy: Floats) -> Floats:
        """The probability of each of the process's choices under one table of probabilities."""
        share = np.ones(len(self.process.stopping))
        share[: len(self.labels)] = policy.ravel()[self.labels]
        return share

    def fades(self, horizon: int) -> bool:
        """Whether so little weight is left at the horizon that the value with none is near."""
        return bool(self._survival < 0.97 and self._survival**horizon <= ROUNDING)

    def _too_long(self, horizon: int | None) -> bool:
        """Whether phases would hide the steady gain by which a long horizon is cut short."""
        long = self.phases > 1 and horizon is not None and horizon * self.phases > LONG
        return long and not self.fades(horizon or 0)

    @cached_property
    def _listed(self) -> "Evaluator":
        return Evaluator(self.model, phases=1)

    def _score(self, probabilities: Floats, memories: Ints, horizon: int | None) -> Floats:
        if self._too_long(horizon):
            return self._listed._score(probabilities, memories, horizon)
        if self.phases > 1:
            probabilities = np.pad(probabilities, [(0, 0), (0, 0), (0, 1), (0, 0)])
            memories = np.pad(memories, [(0, 0), (0, 0), (0, 1)])
            probabilities[:, :, -1, 0], memories[:, :, -1] = 1, np.arange(memories.shape[1])
        if horizon is not None and not self.fades(horizon):
            return self._step_by_step(probabilities, memories, horizon)
        returns, largest = _values(self.process, self._labels, probabilities, memories)
        if horizon is None:
            return returns
        # A return may itself be so small that the steps after the horizon matter.
        if (small := ~(largest * self._survival**horizon <= TAIL * np.abs(returns))).any():
            returns[small] = self._step_by_step(probabilities[small], memories[small], horizon)
        return returns

    def _step_by_step(self, probabilities: Floats, memories: Ints, horizon: int) -> Floats:
        (count, size), horizon = memories.shape[:2], horizon * self.phases
        if horizon > LONG:
            fscs = zip(probabilities, memories, strict=True)
            chains = (chain_with_memory(self.process, self._labels, *fsc) for fsc in fscs)
            return np.array([long_return(chain, horizon) for chain in chains])
        # Side by side suits a policy whose episodes fork, and spread over most states.
        spreads = np.full(count, self._random)
        if self._widespread and not self._random:
            spreads = np.count_nonzero(probabilities.reshape(count, -1), axis=1) > memories[0].size
        spreads &= size <= _LANE_MEMORY
        returns, apart, together = np.empty(count), ~spreads, np.flatnonzero(spreads)
        if apart.any():
            returns[apart] = _returns(
                self.process, self._labels, probabilities[apart], memories[apart], horizon
            )
        parts = np.split(together, range(LANES, len(together), LANES))
        last = parts.pop()
        parts += [np.resize(last, LANES)] if len(last) >= _FEW else list(last[:, None])
        for part in parts:
            goes = memories[part, :, :, None] == np.arange(size)
            moves = probabilities[part, :, :, :, None] * goes[:, :, :, None]
            moves = moves.transpose(2, 3, 4, 1, 0).reshape(-1, size, size, len(goes))
            returns[part] = returns_side_by_side(self.process, self._labels, moves, horizon)
        return returns


def policy_table(model: Model, policy: Any, name: str = "policy") -> Floats:
    """A policy with no memory as a distribution for each feature, without any terminal row."""
    probabilities = on_model(policy, model, name).probabilities
    if len(probabilities) > 1:
        raise ValueError(
            f"{name} must have no memory, got a controller of {len(probabilities)} states. "
            "controller.wrap(env) makes its memory part of the features"
        )
    table: Floats = probabilities[0]
    return table


def uniform_policy(model: Model) -> Floats:
    """The table in which all legal actions are equally likely."""
    return evenly(model.legal)


def representable(value: float) -> float:
    """`value`, unless the solvers gave up on it."""
    if np.isnan(value):
        raise ValueError(
            "this value is beyond floating point: episodes end, but only after astronomically "
            "many steps. Give a horizon or a discount"
        )
    return float(value)


@helper
def value_of(process: Process, share: Floats) -> float:
    """The value from the start if each choice is taken with the probability in `share`."""
    return _value(chain_of(process, share))


def value_scale_of(process: Process, share: Floats, horizon: int | None = None) -> float:
    """The expected discounted sum of |reward| if each choice has the probability in `share`."""
    chain = chain_of(process, share)
    chain = chain._replace(reward=np.abs(chain.reward))
    return float(_value(chain) if horizon is None else _return(chain, horizon))


def _return(chain: Process, horizon: int) -> float:
    return (long_return if horizon > LONG else return_within)(chain, horizon)


@helper
def _value(chain: Process) -> float:
    root = len(chain.stopping) - 1
    value: float = state_values(chain, root)[0][root]
    return value


# The two loops are worth compiling only for many policies, however large each of them is.
@lazy_jit(lambda process, labels, probabilities, *_: 100 * len(probabilities))
def _values(
    process: Process, labels: Ints, probabilities: Floats, memories: Ints
) -> tuple[Floats, Floats]:
    """Each policy's value from the start, and the largest |value| of a state that it reaches."""
    values, largest = np.empty(len(probabilities)), np.zeros(len(probabilities))
    for i in range(len(probabilities)):
        chain = chain_with_memory(process, labels, probabilities[i], memories[i])
        by_state = state_values(chain, len(chain.stopping) - 1)[0]
        values[i], largest[i] = by_state[-1], _largest(by_state)
    return values, largest


@lazy_jit(lambda values: len(values) / 4)
def _largest(values: Floats) -> float:
    largest = 0.0
    for value in values:
        largest = max(largest, abs(value))
    return largest


@lazy_jit(lambda process, labels, probabilities, *_: 100 * len(probabilities))
def _returns(
    process: Process, labels: Ints, probabilities: Floats, memories: Ints, horizon: int
) -> Floats:
    returns = np.empty(len(probabilities))
    for i in range(len(probabilities)):
        chain = chain_with_memory(process, labels, probabilities[i], memories[i])
        returns[i] = return_by_steps(chain, horizon)
    return returns
