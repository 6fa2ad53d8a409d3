"""Any env's spaces as ones that a stable-baselines3 algorithm takes, and its policy for the env."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from numpy.typing import ArrayLike

from committed_agents.deep.inputs import Inputs
from committed_gym.task import Env
from committed_gym.utils import checks
from committed_gym.utils.checks import Bools, Ints
from committed_gym.utils.numbering import Numbering
from committed_gym.wrappers.common import actions_of


@dataclass(frozen=True)
class Translation:
    """Between an env and an algorithm.

    Attributes:
        inputs: Flattens observations. None leaves them as they are.
        actions: Numbers the actions from 0. None leaves them as they are.
        in_dict: Whether flattened observations go into a `Dict`, for a policy that needs one.
        scalar_action: Whether an action is a real number of shape (), and goes in a vector of one.
    """

    inputs: Inputs | None = None
    actions: Numbering | None = None
    in_dict: bool = False
    scalar_action: bool = False

    @classmethod
    def needed(cls, env: Env, *, takes_dicts: bool, takes_arrays: bool) -> Self:
        """The least that an algorithm needs.

        Args:
            env: The env.
            takes_dicts: Whether its policy takes `Dict` observations.
            takes_arrays: Whether it takes `MultiDiscrete` and `MultiBinary` actions.
        """
        seen, taken = env.observation_space, env.action_space
        in_dict = takes_dicts and isinstance(seen, Dict)
        parts = seen.values() if in_dict and isinstance(seen, Dict) else [seen]
        continuous = isinstance(taken, Box) and taken.low.dtype.kind == "f"
        finite = Discrete | MultiDiscrete | MultiBinary if takes_arrays else Discrete
        as_it_is = continuous or (isinstance(taken, finite) and _native(taken))
        return cls(
            None if all(map(_native, parts)) else Inputs.of(seen, "SB3Agent"),
            None if as_it_is else actions_of(env, "SB3Agent"),
            in_dict,
            continuous and taken.shape == (),
        )

    def observation(self, observation: Any) -> Any:
        """An observation of the env, for the algorithm."""
        if self.inputs is None:
            return observation
        flat = self.inputs(self.inputs.raw(observation))
        return {"flat": flat} if self.in_dict else flat

    def action(self, action: Any) -> Any:
        """An action of the algorithm, for the env."""
        if self.scalar_action:
            return np.reshape(action, ())
        return action if self.actions is None else self.actions.value(int(action))

    def wrap(self, env: Env) -> Env:
        """The env as the algorithm sees it."""
        if self.inputs is not None:
            box = Box(-np.inf, np.inf, (len(self.inputs),))
            env = gym.wrappers.TransformObservation(
                env, self.observation, Dict(flat=box) if self.in_dict else box
            )
        if self.actions is not None:
            env = gym.wrappers.TransformAction(env, self.action, Discrete(int(self.actions.size)))
        if self.scalar_action:
            env = gym.wrappers.TransformAction(
                env, self.action, gym.spaces.flatten_space(env.action_space)
            )
        return env


def _native(space: gym.Space[Any]) -> bool:
    """Whether stable-baselines3 takes a space, which must be flat and from 0 if it is discrete."""
    if space.shape == () and not isinstance(space, Discrete):
        return False
    if isinstance(space, Discrete | MultiDiscrete | MultiBinary):
        return len(space.shape or ()) <= 1 and not np.any(getattr(space, "start", 0))
    return isinstance(space, Box)


class Predictor:
    """A stable-baselines3 policy that acts deterministically and carries its recurrent state.

    Attributes:
        masked: Whether it chooses among the actions that a mask allows. If not, it ignores masks.
    """

    _state: Any = None
    _masks: Callable[[], Any] | None = None

    def __init__(self, network: Any, translation: Translation | None = None) -> None:
        self.network, self.translation = network, translation or Translation()
        self.masked = "action_masks" in checks.parameters(network.predict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_masks": None}  # a copy does not take the env along

    def read_masks_from(self, env: Env) -> None:
        """Take the masks of the env on which the policy is about to act."""
        if self.masked:
            has_masks = env.has_wrapper_attr("action_masks")
            self._masks = env.get_wrapper_attr("action_masks") if has_masks else lambda: None

    def reset(self) -> None:
        """Forget the episode so far."""
        self._state = None

    def __call__(self, observation: Any, /, mask: ArrayLike | None = None) -> Any:
        """The action to take."""
        from committed_agents.deep.torch_tools import one_thread  # not before it is needed

        if self.masked and mask is None:
            if self._masks is None:
                raise ValueError(
                    "this policy needs the env's action masks: pass mask=, or first call "
                    "committed_gym.policies.episodes.equip(env, policy)"
                )
            mask = self._masks()
        seen = self.translation.observation(observation)
        masks = {"action_masks": np.array(mask)} if self.masked and mask is not None else {}
        with one_thread():
            action, self._state = self.network.predict(
                seen, self._state, deterministic=True, **masks
            )
        return self.translation.action(action[()])

    def batch(self, size: int, seed: int = 0) -> "_Batch":
        """An object that plays `size` episodes at once."""
        return _Batch(self, size)


class _Batch:
    def __init__(self, predictor: Predictor, size: int) -> None:
        self.predictor, self.size = predictor, size
        self.state: tuple[Any, ...] = ()

    def __call__(self, observations: Any, mask: Bools | None = None) -> Any:
        from committed_agents.deep.torch_tools import one_thread

        own, inputs = self.predictor, self.predictor.translation.inputs
        if inputs is not None:
            flat = inputs(inputs.stacked(observations, self.size))
            observations = {"flat": flat} if own.translation.in_dict else flat
        masks = {"action_masks": mask} if own.masked and mask is not None else {}
        with one_thread():
            actions, state = own.network.predict(
                observations, self.state or None, deterministic=True, **masks
            )
        self.state = state or ()
        return [own.translation.action(action) for action in actions]

    def keep(self, rows: Ints) -> None:
        self.size, self.state = len(rows), tuple(part[:, rows] for part in self.state)
