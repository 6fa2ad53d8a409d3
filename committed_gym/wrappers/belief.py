"""The perfect memory: the exact posterior over hidden states."""

import operator
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from committed_gym.model import Model
from committed_gym.task import Env, model_of
from committed_gym.utils import checks
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import expand, offsets_of, sums_by
from committed_gym.wrappers.common import Layer, Step

# About how many transitions a filter keeps sorted for its next steps.
_MOST_KEPT = 20_000_000
# T and O are applied in turn where their product has so many times more entries, and this many.
_SAVING, _MANY = 4, 100_000
# In place of the last observation, while the belief is the start that was given.
_GIVEN = -1


class _Moves(NamedTuple):
    """The transitions from one feature into another under one action, by place in each feature."""

    source: Ints
    target: Ints
    probability: Floats


class _Step(NamedTuple):
    """What an action does to a belief.

    Attributes:
        predict: T, into the sensor's rows. It is None where `observe` has T and O multiplied out.
        observe: For each next observation, the moves into the states that show it.
    """

    predict: _Moves | None
    observe: dict[int, _Moves]


class Filter:
    """Bayes' rule on a model (CSBD equation 3.3). It sees observations and actions, not rewards.

    Only the states that show the last observation can have any probability, so it holds only those.

    Args:
        model: The problem.
        start: A belief over `model.states` to start from, in place of the first observation.

    Attributes:
        feature: The last observation, or None before an episode's first.
    """

    def __init__(self, model: Model, start: Floats | None = None) -> None:
        self.model, self._start = model, start
        self._order = np.argsort(model.observations, kind="stable")
        self._first = offsets_of(model.observations, model.n_features + 1)
        self._place = np.argsort(self._order) - self._first[model.observations]
        self._steps: dict[tuple[int, int], _Step] = {}
        self._alike: dict[tuple[bytes, int], _Step] = {}
        self.reset()

    def reset(self) -> None:
        """Forget the episode."""
        self.feature: int | None = None
        self._probabilities = np.zeros(0)

    def update(self, action: int, observation: Any) -> int:
        """Take in an action and what was seen after it, and return that as an int.

        The action is ignored for an episode's first observation.
        """
        model, feature = self.model, self._checked(observation)
        if self.feature is None and self._start is not None:
            self.feature, self._probabilities = _GIVEN, self._start[self._start > 0]
            return feature
        if self.feature is None:
            ended = feature == model.n_features
            probabilities = np.zeros(1) if ended else model.start[self._states(feature)]
        else:
            (predict, observe), before = self._step(self.feature, action), self._probabilities
            if predict is not None:
                before = sums_by(predict.target, before[predict.source] * predict.probability)
            probabilities = np.zeros(1)
            if (moves := observe.get(feature)) is not None:
                size = self._first[feature + 1] - self._first[feature]
                probabilities = sums_by(
                    moves.target, before[moves.source] * moves.probability, size
                )
        if not (total := probabilities.sum()) > 0:
            raise ValueError(self._impossible(action, feature))
        self.feature, self._probabilities = feature, probabilities / total
        return feature

    @property
    def belief(self) -> Floats:
        """The probability of each hidden state. It is all zeros once the episode has ended."""
        if self._start is not None and self.feature in (None, _GIVEN):
            return self._on_hidden_states(self._start)
        if self.feature is None:
            return self.model.start.copy()
        belief = np.zeros(self.model.n_states + 1)
        belief[self._states(self.feature)] = self._probabilities
        return belief[:-1]

    @property
    def legal(self) -> Bools | None:
        """The actions that are allowed now, or None if the model has no illegal ones."""
        if (legal := self.model.underlying.legal) is None or self.feature in (
            None,
            self.model.n_features,
        ):
            return None
        assert self.feature is not None
        return np.asarray(legal[self._own_states(self.feature)[0]])

    def _on_hidden_states(self, belief: Floats) -> Floats:
        """A belief over the user's states, with each probability on its first hidden state."""
        states, first = np.unique(self.model.underlying.state_of, return_index=True)
        if np.delete(belief, states).any():
            raise ValueError(
                "the start has a state that cannot occur in the model, and so no belief"
            )
        return sums_by(first, belief[states], self.model.n_states)

    def _own_states(self, feature: int) -> Ints:
        if feature == _GIVEN and self._start is not None:
            return np.flatnonzero(self._start)
        return self.model.underlying.state_of[self._states(feature)]

    def _states(self, feature: int) -> Ints:
        return self._order[self._first[feature] : self._first[feature + 1]]

    def _step(self, feature: int, action: int) -> _Step:
        if feature == self.model.n_features:
            raise ValueError("the episode has ended: call reset() before the next observation")
        if (feature, action) not in self._steps:
            # Features that the same states show have the same steps.
            states = self._own_states(feature)
            if (key := (states.tobytes(), action)) not in self._alike:
                self._alike[key] = self._new_step(states, action)
            self._steps[feature, action] = self._alike[key]
        return self._steps[feature, action]

    def _new_step(self, states: Ints, action: int) -> _Step:
        own, predict = self.model.underlying, None
        joint, sensor = own.joint_counts.sum(), own.sensor
        if sensor is not None and joint > max(_MANY, _SAVING * len(own.transitions.state)):
            moves = own.moves_of(states, np.arange(len(states)))
            moves = moves.take(np.flatnonzero(moves.action == action))
            rows, row = np.unique(moves.next_state, return_inverse=True)
            probability = moves.probability / sums_by(moves.state, moves.probability)[moves.state]
            predict = _Moves(moves.state, row, probability)
            source, entry = expand(sensor.offsets[rows], sensor.offsets[rows + 1])
            target, probability = sensor.hidden[entry], sensor.probability[entry]
        else:
            rows = states * own.n_actions + action
            source, edge = expand(own.joint_offsets[rows], own.joint_offsets[rows + 1])
            target, probability = own.joint.next_state[edge], own.joint.probability[edge]
        if len(self._alike) * (len(source) + len(predict.source if predict else ())) > _MOST_KEPT:
            self._steps.clear()
            self._alike.clear()
        order = np.argsort(seen := self.model.observations[target], kind="stable")
        shown, begins = np.unique(seen[order], return_index=True)
        observe = {
            feature: _Moves(source[part], self._place[target[part]], probability[part])
            for feature, part in zip(shown.tolist(), np.split(order, begins[1:]), strict=True)
        }
        return _Step(predict, observe)

    def _checked(self, observation: Any) -> int:
        try:
            feature = operator.index(observation)
        except TypeError:
            feature = -1
        if not 0 <= feature <= self.model.n_features:
            raise ValueError(
                f"observation {observation!r} is impossible: the model's observations are the "
                f"whole numbers from 0 to {self.model.n_features}"
            )
        return feature

    def _impossible(self, action: int, feature: int) -> str:
        model = self.model
        name = "the end" if feature == model.n_features else model.name("feature", feature)
        when = "at the start of an episode"
        if self.feature is not None:
            when = f"after action {model.name('action', action)} and this episode's history"
        return (
            f"observation {feature}{f' ({name})' * (name != str(feature))} is impossible {when}, "
            "according to the model. Call reset() before each episode, take the actions as given, "
            "and use the env that the model describes"
        )


class Belief(Layer):
    """Shows the probability of each hidden state, given the observations and actions so far.

    No memory can tell an agent more, so this is the baseline for agents that learn a memory. The
    observation is a `Box` with an entry for each state of the model, and is all zeros on
    termination.

    Args:
        env: An env that has a model.

    >>> import gymnasium as gym
    >>> env = Belief(gym.make("committed_gym/ShortCorridor-v0"))
    >>> env.reset(seed=0)[0], env.step(1)[0]
    (array([1., 0., 0.]), array([0., 1., 0.]))
    """

    remembers = True

    def __init__(self, env: Env) -> None:
        if (model := model_of(env)) is None:
            raise ValueError(
                f"Belief needs an env with a model, but model_of gives None for {env}. Put it "
                "inside any wrapper that hides the model, or make one with Model.from_env"
            )
        super().__init__(env)
        self._filter = Filter(model)
        self.observation_space = Box(0.0, 1.0, (model.n_states,), np.float64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start an episode, and show the belief after its first observation."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._filter.reset()
        self._filter.update(0, observation)
        return self._filter.belief, info

    def step(self, action: Any) -> Step:
        """Take a step, and show the belief after it."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        model = self._filter.model
        if terminated:
            return np.zeros(model.n_states), reward, terminated, truncated, info
        self._filter.update(checks.action_index(action, model.n_actions), observation)
        return self._filter.belief, reward, terminated, truncated, info
