"""The exact value of a reactive policy, and of the best policy that sees the state."""

import reprlib

import numpy as np
from numpy.typing import ArrayLike

from committed_gym._support import checks
from committed_gym._support.checks import Floats, Ints
from committed_gym._support.compiled import helper, jit
from committed_gym.analysis.solvers.chains import chain_of, state_values
from committed_gym.analysis.solvers.control import Solver
from committed_gym.analysis.solvers.horizons import return_within, returns_side_by_side
from committed_gym.analysis.solvers.process import Process, labels_of, process_of
from committed_gym.model import MAX_HORIZON, Model

#: The steps after a horizon are ignored if their total weight is no more than this share.
NEGLIGIBLE = 1e-12
# A loop over this few policies is not worth compiling.
_FEW = 64
_LANES = 32


def evaluate(model: Model, policy: ArrayLike, horizon: int | None = None) -> float:
    """The expected discounted return of a reactive policy from the start.

    Undiscounted and with no horizon, a policy that can reach a closed cycle is worth its finite sum
    if all such cycles pay nothing, +inf if all that pay anything gain, and -inf otherwise.

    Args:
        model: The environment.
        policy: One action, or one distribution over actions, for each feature.
        horizon: Count only this many steps.
    """
    policies = policy_table(model, policy)[None]
    evaluator = Evaluator(model)
    if horizon is None:
        return representable(evaluator.values(policies)[0])
    return representable(evaluator.returns(policies, checked_horizon(horizon))[0][0])


def mdp_value(model: Model) -> float:
    """The best value from the start for a policy that sees the hidden state."""
    solver = Solver(process_of(checked_model(model)))
    return representable(solver.solve(solver.everything).values[-1])


class Evaluator:
    """Evaluates stacks of policies, of shape (policies, features, actions), on one model.

    A policy's result depends on that policy alone, to the last bit.
    """

    def __init__(self, model: Model) -> None:
        self.process = process_of(model)
        self.labels = labels_of(model)
        self._random = len(model.row) > len(self.labels)
        self._survival = 1 - self.process.leak[:-1].min()

    def values(self, policies: Floats) -> Floats:
        """The values with no horizon."""
        if len(flat := _flat(policies)) > _FEW:
            return _values(self.process, self.labels, flat)
        return np.array([value_of(self.process, _shares(self.labels, policy)) for policy in flat])

    def returns(self, policies: Floats, horizon: int) -> tuple[Floats, checks.Bools]:
        """The returns within `horizon`, and which are known to be the values with no horizon."""
        flat, count = _flat(policies), len(policies)
        if self._survival**horizon <= NEGLIGIBLE and self._survival < 0.97:
            return self.values(policies), np.ones(count, dtype=bool)
        if self._random:
            lanes = (flat[i : i + _LANES].T.copy() for i in range(0, count, _LANES))
            parts = [
                returns_side_by_side(self.process, self.labels, part, horizon) for part in lanes
            ]
            returns, settled = zip(*parts, strict=True)
            return np.concatenate(returns), np.concatenate(settled)
        if count > _FEW:
            return _returns(self.process, self.labels, flat, horizon), np.zeros(count, dtype=bool)
        chains = (chain_of(self.process, _shares(self.labels, policy)) for policy in flat)
        return np.array([return_within(chain, horizon) for chain in chains]), np.zeros(
            count, dtype=bool
        )


def policy_table(model: Model, policy: ArrayLike, name: str = "policy") -> Floats:
    """A policy as a distribution for each feature, without any terminal row."""
    features, actions = checked_model(model).n_features, model.n_actions
    array = checks.floats(name, policy)
    if array.ndim not in (1, 2) or len(array) not in (features, features + 1):
        raise ValueError(
            f"{name} must give one action, or one distribution over the {actions} actions, for "
            f"each of the {features} features, got shape {array.shape}"
        )
    if array.ndim == 2:
        return checks.distributions(name, array[:features], (features, actions))
    table: Floats = (array[:features, None] == np.arange(actions)).astype(np.float64)
    if not table.any(axis=1).all():
        raise ValueError(
            f"{name} must hold actions from 0 to {actions - 1}, got {reprlib.repr(array.tolist())}"
        )
    return table


def checked_model(model: object) -> Model:
    """`model`, if it is one. An env is the usual mistake."""
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a Model, got {model!r}. Use model_of(env), which is None if the env or "
            "one of its wrappers has no model"
        )
    return model


def checked_horizon(horizon: object) -> int:
    """`horizon`, if it is a valid one."""
    return checks.whole("horizon", horizon, 1, MAX_HORIZON)


def representable(value: float) -> float:
    """`value`, unless the solvers gave up on it."""
    if np.isnan(value):
        raise ValueError(
            "this value is beyond floating point: episodes end, but only after astronomically "
            "many steps. Give a horizon or a discount"
        )
    return float(value)


def _flat(policies: Floats) -> Floats:
    return np.array(policies, dtype=np.float64, order="C").reshape(len(policies), -1)


@helper
def value_of(process: Process, share: Floats) -> float:
    """The value from the start if each choice is taken with the chance in `share`."""
    root = len(process.first) - 2
    value: float = state_values(chain_of(process, share), root)[0][root]
    return value


def stakes_of(process: Process, share: Floats, horizon: int | None = None) -> float:
    """The expected discounted sum of |reward| if each choice has the chance in `share`."""
    chain = chain_of(process, share)
    chain = chain._replace(reward=np.abs(chain.reward))
    if horizon is not None:
        return return_within(chain, horizon)
    return float(state_values(chain, len(chain.leak) - 1)[0][-1])


@jit
def _shares(labels: Ints, policy: Floats) -> Floats:
    share = np.full(len(labels) + 1, 1.0)
    for choice in range(len(labels)):
        share[choice] = policy[labels[choice]]
    return share


@jit
def _values(process: Process, labels: Ints, policies: Floats) -> Floats:
    values = np.empty(len(policies))
    for i in range(len(policies)):
        values[i] = value_of(process, _shares(labels, policies[i]))
    return values


@jit
def _returns(process: Process, labels: Ints, policies: Floats, horizon: int) -> Floats:
    returns = np.empty(len(policies))
    for i in range(len(policies)):
        returns[i] = return_within(chain_of(process, _shares(labels, policies[i])), horizon)
    return returns
