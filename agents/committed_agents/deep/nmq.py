"""The training loop of NMQ (CSBD section 4). Without its encoder it is the DQN baseline.

The Q-networks, the replay buffer and the updates are stable-baselines3's.
"""

from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import create_mlp
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from committed_agents.deep.encoder import Encoder
from committed_agents.deep.history import History
from committed_agents.deep.inputs import Inputs, raw_observation
from committed_agents.deep.policy import NetworkPolicy, replay_lstm
from committed_agents.deep.settings import DQN, NMQ
from committed_agents.deep.torch_tools import layer_rows, lstm_rows
from committed_agents.protocol import Policy, Report, TablePolicy, action_space, learning_discount
from committed_gym._support.checks import Floats
from committed_gym.task import Env


class Learner:
    """One seed of `NMQ` or `DQN`. It must run inside `isolated`."""

    def __init__(self, settings: DQN, env: Env, steps: int, seed: int) -> None:
        self.settings, self.env, self.steps, self.seed = settings, env, steps, seed
        self.first_action, self.actions = action_space(env, type(settings).__name__)
        self.random = np.random.default_rng(seed)
        inputs, size = Inputs.of(env.observation_space), min(settings.replay_size, steps)
        width = settings.state_size if isinstance(settings, NMQ) else len(inputs)
        self.history = History(size, len(inputs.places) or len(inputs))
        self.dqn = self._make_dqn(width, size)
        self.replay: Any = self.dqn.replay_buffer
        self.encoder: Encoder | None = None
        self.actor = NetworkPolicy(inputs, lstm_rows(None), [], self.first_action)
        self.memory = np.zeros((2, size, width * isinstance(settings, NMQ)), dtype=np.float32)
        self.losses: list[tuple[int, float]] = []
        self.reward_scale = 0.0
        self._hold = (0, 0)

    def run(self, report: Report) -> Policy:
        """Act, and let the encoder and DQN take turns to learn."""
        settings, actor = self.settings, self.actor
        seen = self._begin(self.seed)
        for t in range(1, self.steps + 1):
            action, state = self._choose(t), actor.state
            observation, reward, terminated, truncated, _ = self.env.step(
                action + self.first_action
            )
            next_seen = raw_observation(observation)
            self.history.add(actor.last_action, seen, action, float(reward), next_seen)
            actor.last_action, seen = action, next_seen
            self._observe(seen)
            self._remember(state, action, float(reward), terminated, truncated)

            if t == settings.warm_up:
                self._end_warm_up()
            elif isinstance(settings, NMQ) and self._due(t, settings.turn_steps):
                self.train_encoder(settings.encoder_updates)
            if self._due(t, settings.update_steps):
                self.train_dqn()
            if self._due(t, settings.target_steps):
                self.dqn.q_net_target.load_state_dict(self.dqn.q_net.state_dict())

            if terminated or truncated:
                seen = self._begin()
            report(t, self.policy)
        return self.policy()

    def train_encoder(self, updates: int) -> None:
        """The encoder's turn, while DQN is fixed."""
        assert self.encoder is not None
        if updates:
            # DQN must be able to follow, so the encoder comes to rest before it does.
            rate = self.encoder.settings.encoder_rate * min(1, 2.5 * self._remaining()) ** 2
            loss = self.encoder.learn(updates, rate, self.memory, self.random)
            self.losses.append((self.history.added, loss))
        self.actor.lstm = lstm_rows(self.encoder.state_network)
        self._encode_again()

    def train_dqn(self) -> None:
        """DQN's turn, while the encoder is fixed. It sees only states, so no gradient gets past."""
        if self.reward_scale == 0 and (rewards := self.history.reward[self.history.slots()]).any():
            self.reward_scale = self.settings.reward_size / float(np.sqrt(np.mean(rewards**2)))
            self.replay.rewards[:, 0] = self.history.reward * self.reward_scale
        # The replay buffer draws from NumPy's global generator, which an env may use as well.
        np.random.seed(self.random.integers(2**32))  # noqa: NPY002
        self.dqn.train(self.settings.updates, self.settings.batch_size)
        self.actor.layers = layer_rows(self.dqn.q_net.q_net)

    def policy(self) -> Policy:
        """The greedy policy as it is now, with a memory of its own."""
        actor, space = self.actor, self.env.observation_space
        layers = actor.layers or [np.zeros((len(actor.inputs) + 1, self.actions), np.float32)]
        policy = NetworkPolicy(actor.inputs, actor.lstm, layers, self.first_action)
        if isinstance(self.settings, NMQ):
            policy.logs = {"prediction_loss": list(self.losses)}
        elif isinstance(space, gym.spaces.Discrete):
            rows = []
            for observation in range(space.start, space.start + space.n):
                policy.observe(raw_observation(observation))
                rows.append(policy.values() / (self.reward_scale or 1))
            return TablePolicy(rows, int(space.start), self.first_action)
        return policy

    def _remaining(self) -> float:
        return 1 - self.history.added / self.steps

    def _due(self, t: int, period: int) -> bool:
        return t > self.settings.warm_up and (t - self.settings.warm_up) % period == 0

    def _begin(self, seed: int | None = None) -> Floats:
        seen = raw_observation(self.env.reset(seed=seed)[0])
        self.actor.reset()
        self._observe(seen)
        self._hold = (0, 0)
        return seen

    def _observe(self, seen: Floats) -> None:
        if self.encoder is not None:
            self.memory[:, self.history.added % len(self.history.reward)] = (
                self.actor.state,
                self.actor.cell,
            )
        self.actor.observe(seen)

    def _choose(self, t: int) -> int:
        """ε-greedy, where a random action is held for a Zipf(2) number of steps."""
        settings, random, (action, left) = self.settings, self.random, self._hold
        if left == 0:
            warming = t <= settings.warm_up
            epsilon = 1 - (1 - settings.epsilon) * min(1, t / (settings.exploration * self.steps))
            if not warming and random.random() >= epsilon:
                return self.actor.best()
            action, left = int(random.integers(self.actions)), min(random.zipf(2), settings.hold)
            if warming and random.random() < 0.5:
                left = int(random.integers(settings.hold)) + 1
        self._hold = (action, left - 1)
        if self.actor.last_action >= 0 and (t <= settings.warm_up or action != self.actor.best()):
            # An n-step return must not run on through this action, or it would charge the last
            # one for exploring. The buffer stops, and bootstraps, at what looks like a time limit.
            self.replay.dones[self.replay.pos - 1] = self.replay.timeouts[self.replay.pos - 1] = 1
        return action

    def _remember(
        self, state: Any, action: int, reward: float, terminated: bool, truncated: bool
    ) -> None:
        states = (state, self.actor.state) if self.actor.layers else (0.0, 0.0)  # encoded later
        info = {"TimeLimit.truncated": truncated and not terminated}
        self.replay.add(
            *states, np.array(action), reward * self.reward_scale, terminated or truncated, [info]
        )

    def _end_warm_up(self) -> None:
        """Fix the scales, and give the encoder its first and longest turn."""
        self.actor.inputs = self.actor.inputs.fitted(self.history.seen[self.history.slots()])
        self.actor.layers = layer_rows(self.dqn.q_net.q_net)
        if isinstance(self.settings, NMQ):
            self.encoder = Encoder(self.settings, self.actor.inputs, self.actions, self.history)
            self.train_encoder(self.settings.first_encoder_updates)
        else:
            self._encode_again()

    def _encode_again(self) -> None:
        """Bring the replay, and the running episode, up to date with the encoder."""
        history, actor, slots = self.history, self.actor, self.history.slots()
        states, next_states = self.replay.observations[:, 0], self.replay.next_observations[:, 0]
        seen, next_seen = actor.inputs(history.seen[slots]), actor.inputs(history.next_seen[slots])
        if self.encoder is None:
            states[slots], next_states[slots], actor.state = seen, next_seen, next_seen[-1]
            return
        steps = slots, seen, next_seen, history.last_action, history.action
        actor.state, actor.cell = replay_lstm(actor.lstm, *steps, states, next_states, self.memory)

    def _make_dqn(self, width: int, size: int) -> stable_baselines3.DQN:
        settings = self.settings
        spaces: Any = gym.Env()
        spaces.observation_space = gym.spaces.Box(-np.inf, np.inf, (width,))
        spaces.action_space = gym.spaces.Discrete(self.actions)
        dqn = stable_baselines3.DQN(
            _NormalisedPolicy if settings.layer_norm else DQNPolicy,
            spaces,
            learning_rate=lambda _: settings.learning_rate * self._remaining(),
            buffer_size=size,
            gamma=learning_discount(self.env, settings.discount),
            n_steps=settings.return_steps,
            policy_kwargs={"net_arch": list(settings.layers), "optimizer_kwargs": {"fused": True}},
            seed=self.seed,
            device=settings.device,
        )
        dqn.set_logger(Logger(None, []))
        return dqn


class _NormalisedPolicy(DQNPolicy):
    """stable-baselines3's Q-network, with layer normalisation before each ReLU."""

    def make_q_net(self) -> QNetwork:
        network = super().make_q_net()
        shape = network.features_dim, int(network.action_space.n), self.net_arch
        network.q_net = nn.Sequential(*create_mlp(*shape, post_linear_modules=[nn.LayerNorm]))
        return network.to(self.device)
