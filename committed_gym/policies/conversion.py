"""Whatever users pass as a policy, checked against the problem that it is meant for."""

import reprlib
from typing import Any

import numpy as np

from committed_gym.model import Model
from committed_gym.policies.finite import ControllerArrays, FinitePolicy, is_finite, reactive
from committed_gym.policies.protocol import Policy
from committed_gym.policies.spaces import Spaces
from committed_gym.policies.stochastic import StochasticPolicy
from committed_gym.policies.table import TablePolicy
from committed_gym.task import Env, task_of, terminal_of
from committed_gym.utils import checks
from committed_gym.utils.numbering import Whole
from committed_gym.wrappers.common import actions_of, observations_of, register_of, too_many_to_list


def as_controller(
    policy: Any, features: int, actions: int, name: str = "policy"
) -> ControllerArrays:
    """A finite policy, or an action or probabilities for each feature, as a controller."""
    if isinstance(policy, FinitePolicy):
        return policy.as_controller(features, actions)
    if callable(policy):
        raise TypeError(
            f"{name} must be a TablePolicy, a StochasticPolicy, a Controller or an array, got "
            f"{reprlib.repr(policy)}. TablePolicy.from_function(act, env) makes a table of a "
            "function, and score takes any policy"
        )
    array = checks.floats(name, policy)
    if array.ndim not in (1, 2) or len(array) not in (features, features + 1):
        raise ValueError(
            f"{name} must give one action, or one distribution over the {actions} actions, for "
            f"each of the {features} features, got shape {array.shape}"
        )
    if array.ndim == 2:
        return reactive(checks.distributions(name, array[:features], (features, actions)))
    table = (array[:features, None] == np.arange(actions)).astype(np.float64)
    if not table.any(axis=1).all():
        raise ValueError(
            f"{name} must hold actions from 0 to {actions - 1}, got {reprlib.repr(array.tolist())}"
        )
    return reactive(table)


def on_model(policy: Any, model: Model, name: str = "policy") -> ControllerArrays:
    """`as_controller`, as the policy acts under a model's masks."""
    if isinstance(policy, FinitePolicy):
        return policy.on_model(model)
    return as_controller(policy, model.n_features, model.n_actions, name).legal_in(model)


def as_policy(policy: Any, env: Env) -> Policy:
    """`policy` as an object that acts on `env`. A finite one that does not fit it is refused."""
    if isinstance(policy, np.ndarray | list | tuple):
        task = task_of(env)
        model = task.model or task.beneath_commit
        fsc = as_controller(policy, *_size(env)) if model is None else on_model(policy, model)
        probabilities = fsc.probabilities[0]
        return (TablePolicy if np.ndim(policy) == 1 else StochasticPolicy)(probabilities).on(env)
    if not (callable(policy) and hasattr(policy, "reset")):
        raise TypeError(
            f"a policy needs reset() and a call from observation to action, got {policy!r}. "
            "TablePolicy(q) and TablePolicy.from_function(act, env) make one"
        )
    if is_finite(policy):
        if policy.lists_values:
            return policy.on(env)
        _check_fit(policy, env)
    return policy  # type: ignore[no-any-return]


def _size(env: Env) -> tuple[int, int]:
    observations = observations_of(env, "A finite policy")
    if too_many_to_list(observations):
        raise ValueError(f"{env} has too many observations to list. Wrap it in Discretize")
    return int(observations.size), int(actions_of(env, "A finite policy").size)


def _check_fit(policy: FinitePolicy, env: Env) -> None:
    own, wanted = policy.spaces, Spaces.of(env, policy.spaces.keys)
    if own != wanted:
        advice = "policy.on(env)"
        if isinstance(wanted.observations, Whole) and isinstance(wanted.actions, Whole):
            first = wanted.observations.first, wanted.actions.first
            advice += ", or TablePolicy(q, first_observation={}, first_action={})".format(*first)
        raise ValueError(
            f"the policy was made for other spaces than {env.observation_space} and "
            f"{env.action_space}. This env needs {advice}"
        )
    if own.keys is not None:
        if register_of(env) is None and isinstance(own.observations, Whole):
            raise ValueError(
                f"the policy's observations were numbered as they occurred, unlike those of {env}"
            )
        policy.as_controller(policy.n_rows, int(actions_of(env, "A finite policy").size))
        return
    features, actions = _size(env)
    # Only an env with a terminal observation leaves room for a row beyond its features.
    if terminal_of(env) is None and policy.n_rows > features:
        raise ValueError(
            f"the policy must have shape {(features, actions)}, but has {policy.n_rows} rows"
        )
    policy.as_controller(features, actions)
