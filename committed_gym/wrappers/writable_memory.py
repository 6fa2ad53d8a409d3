"""A memory that the agent writes, so that a reactive learner can learn what to remember."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from committed_gym.formats.underlying import Sensor, Underlying
from committed_gym.model import MAX_STATES, Model
from committed_gym.task import Env, model_of, understood
from committed_gym.utils import checks
from committed_gym.utils.checks import Bools, Ints, action_index
from committed_gym.utils.limits import MAX_TRANSITIONS
from committed_gym.wrappers.common import Step, actions_of, observations_of
from committed_gym.wrappers.discretize import indexed
from committed_gym.wrappers.products import product, source_of
from committed_gym.wrappers.remasking import Remasking


@understood
class WritableMemory(Remasking):
    """The agent sees a memory beside the observation, and each action also picks the next memory.

    Each episode starts with memory 0. The observation is `memory * features + observation`, and the
    action is `next_memory * actions + action`. `Controller.from_table` turns a table that was
    learned here into a policy for the env within.

    Args:
        env: An env with finite observations and actions.
        size: The number of memory states.

    Attributes:
        memory: The present memory.

    >>> import gymnasium as gym
    >>> WritableMemory(gym.make("committed_gym/TMaze-v0"), 2).action_space
    Discrete(8)
    """

    remembers = True

    def __init__(self, env: Env, size: int) -> None:
        self.size = checks.whole("size", size, 1, MAX_STATES)
        super().__init__(indexed(env, "WritableMemory"), size=self.size)
        self.discretized = self.env is not env
        self.features = int(observations_of(self.env, "WritableMemory").size)
        self.actions = int(actions_of(self.env, "WritableMemory").size)
        for name, count in ("features", self.features), ("actions", self.actions):
            checks.whole(f"size × {name}", self.size * count, 1, MAX_STATES)
        self._show(self.size * self.features)
        self.action_space = Discrete(self.size * self.actions)
        self.memory = 0
        if (model := model_of(env)) is not None:
            self.model = _product(model, self.size)
            self.state_memory = self.model.features // self.features
            self.memory_names = [f"memory {memory}" for memory in range(self.size)]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Start an episode with memory 0."""
        observation, info = self.env.reset(seed=seed, options=options)
        self.memory = 0
        return int(observation), self._remasked(observation, info)

    def step(self, action: Any) -> Step:
        """Act in the env, and write the memory."""
        action = self._legal(action_index(action, self.size * self.actions))
        memory, action = divmod(action, self.actions)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.memory, seen = memory, int(observation)
        shown = self.terminal if seen == self.features else memory * self.features + seen
        return shown, reward, terminated, truncated, self._remasked(shown, info)

    def _mask_for(self, inner: Bools) -> Bools:
        return np.tile(inner, self.size)


def _product(model: Model, size: int) -> Model:
    """The model whose hidden state is `memory * hidden states + hidden state`."""
    hidden, actions, memories = model.n_states, model.n_actions, range(size)
    checks.whole("size × states", size * hidden, 1, MAX_STATES)
    own = source_of(model, size**2)
    count, sensor = len(own.transitions.state), own.sensor
    checks.whole("size² × transitions", size**2 * count, 1, MAX_TRANSITIONS)
    memory, edge, written = np.indices((size, count, size)).reshape(3, -1)
    moves = own.transitions.take(edge)

    def with_memory(memory: Ints, target: Ints) -> Ints:
        return np.where(target == hidden, size * hidden, memory * hidden + target)

    if sensor is None:
        target = with_memory(written, moves.next_state)
    else:  # each memory has its copy of the sensor's rows
        target = written * (len(sensor.offsets) - 1) + moves.next_state
        sensor = Sensor(
            np.append(0, np.tile(np.diff(sensor.offsets), size).cumsum()),
            with_memory(np.arange(size)[:, None], sensor.hidden).ravel(),
            np.tile(sensor.probability, size),
        )
    state, action = memory * own.n_states + moves.state, written * actions + moves.action
    made = Underlying(
        size * own.n_states,
        size * actions,
        moves._replace(state=state, action=action, next_state=target),
        (np.arange(size)[:, None] * own.n_states + own.state_of).ravel(),
        sensor,
        None if own.legal is None else np.tile(own.legal, (size, size)),
        [(state, m) for m in memories for state in model.states],
    )
    return product(
        model,
        made,
        None if model.positions is None else np.tile(model.positions, (size, 1)),
        start=np.append(model.start, np.zeros((size - 1) * hidden)),
        features=(np.arange(size)[:, None] * model.n_features + model.features).ravel(),
        n_features=size * model.n_features,
        feature_names=[
            f"{model.name('feature', z)}, memory {m}"
            for m in memories
            for z in range(model.n_features)
        ],
        action_names=[
            f"{model.name('action', u)}, write {m}" for m in memories for u in range(actions)
        ],
    )
