"""Actions that are drawn at random."""

import dataclasses
from bisect import bisect_right
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike

from committed_gym.model import Model
from committed_gym.task import Env, model_of, terminal_of, understood
from committed_gym.utils import checks
from committed_gym.utils.checks import Bools, Floats, action_index
from committed_gym.utils.indexing import expand, offsets_of
from committed_gym.wrappers.common import Step, actions_of
from committed_gym.wrappers.products import product, source_of
from committed_gym.wrappers.remasking import Remasking


@understood
class Options(Remasking, gym.ActionWrapper[Any, Any, Any]):
    """Action i draws one of the env's actions from `distributions[i]`, afresh at every step.

    These are EVM's options. With them a deterministic policy can act at random. An option is legal
    where all its actions are.

    Args:
        env: An env with finitely many actions.
        distributions: For each option, the probability of each of the env's actions.

    >>> Options(gym.make("committed_gym/ShortCorridor-v0"), [[0.5, 0.5]]).action_space
    Discrete(1)
    """

    def __init__(self, env: Env, distributions: ArrayLike) -> None:
        given = checks.floats("distributions", distributions)
        super().__init__(env, distributions=given.tolist())
        self._actions = actions_of(env, "Options")
        shape = (len(np.atleast_2d(given)), int(self._actions.size))
        options = checks.distributions("distributions", given, shape)
        self._draws, cumulative = options > 0, options.cumsum(axis=1)
        self._cumulative = (cumulative / cumulative[:, -1:]).tolist()
        self.action_space = Discrete(len(options))
        model = model_of(env)
        self.model = None if model is None else _with_options(model, options)
        self.terminal = terminal_of(env)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode."""
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._remasked(observation, info)

    def step(self, action: Any) -> Step:
        """Take one step of an option."""
        observation, reward, terminated, truncated, info = self.env.step(self.action(action))
        return observation, reward, terminated, truncated, self._remasked(observation, info)

    def action(self, action: Any) -> Any:
        """Draw from an option, with the env's own generator."""
        cumulative = self._cumulative[self._legal(action_index(action, len(self._cumulative)))]
        return self._actions.value(bisect_right(cumulative, self.np_random.random()))

    def _mask_for(self, inner: Bools) -> Bools:
        return _allowed(inner, self._draws)


def _with_options(model: Model, options: Floats) -> Model:
    """The model whose action i is a draw from the distribution `options[i]`."""
    option, action = np.nonzero(options)
    own = source_of(model, 1)
    row = own.transitions.rows(model.n_actions)
    order, offsets = np.argsort(row, kind="stable"), offsets_of(row, own.n_states * own.n_actions)
    rows = (np.arange(own.n_states)[:, None] * model.n_actions + action).ravel()
    source, edge = expand(offsets[rows], offsets[rows + 1])
    moves, part = own.transitions.take(order[edge]), source % len(option)
    probability = moves.probability * options[option, action][part]
    if model.has_illegal_actions:
        _require_an_option(model, options)
    made = dataclasses.replace(
        own,
        n_actions=len(options),
        transitions=moves._replace(action=option[part], probability=probability),
        legal=None if own.legal is None else _allowed(own.legal, options > 0),
        values=own.values if own.is_plain else own.states,
    )
    kept = "start", "features", "n_features", "feature_names"
    return product(model, made, model.positions, **{name: getattr(model, name) for name in kept})


def _allowed(legal: Bools, draws: Bools) -> Bools:
    """For one mask or a row of masks, which options can draw only legal actions."""
    return np.asarray(~(~legal @ draws.T))


def _require_an_option(model: Model, options: Floats) -> None:
    if not (some := _allowed(model.legal, options > 0).any(axis=1)).all():
        raise ValueError(
            f"no option is legal on the observation {model.name('feature', some.argmin())}. An "
            "option is legal only where all its actions are"
        )
