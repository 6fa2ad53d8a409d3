"""Thin adapters that run stable-baselines3's own training loops under the agent protocol."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import sb3_contrib
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

from committed_agents.deep.inputs import Inputs, raw_observation
from committed_agents.deep.policy import NetworkPolicy
from committed_agents.deep.settings import RecurrentPPO, SB3Agent
from committed_agents.deep.torch_tools import isolated, layer_rows, lstm_rows
from committed_agents.protocol import Policy, Report, TablePolicy, action_space, learning_discount
from committed_gym._support import checks
from committed_gym.task import Env


def learn_recurrent_ppo(
    agent: RecurrentPPO, env: Env, steps: int, seed: int, report: Report
) -> Policy:
    """Train sb3-contrib's RecurrentPPO on normalised copies of `env`."""
    inputs, (first_action, actions) = Inputs.of(env.observation_space), action_space(env, "PPO")
    discount, continuous = learning_discount(env, agent.discount), len(inputs.places) == 0

    def make_copy() -> Env:
        box = Box(-np.inf, np.inf, (len(inputs),))
        flat: Env = gym.wrappers.TransformObservation(
            copy.deepcopy(env), lambda seen: inputs(raw_observation(seen)), box
        )
        return gym.wrappers.TransformAction(flat, lambda u: u + first_action, Discrete(actions))

    def policy() -> Policy:
        network: Any = model.policy
        scaled = inputs
        if continuous:
            seen: Any = copies.obs_rms
            scaled = Inputs(
                seen.mean, np.sqrt(seen.var + copies.epsilon), inputs.places, copies.clip_obs
            )
        layers = layer_rows([*network.mlp_extractor.policy_net, network.action_net])
        return NetworkPolicy(scaled, lstm_rows(network.lstm_actor), layers, first_action)

    with isolated(seed, agent.device) as library_seed:
        copies = VecNormalize(
            DummyVecEnv([make_copy] * agent.envs), norm_obs=continuous, gamma=discount
        )
        model = sb3_contrib.RecurrentPPO(
            "MlpLstmPolicy",
            copies,
            learning_rate=lambda left: agent.learning_rate * left,
            clip_range=lambda left: agent.clip_range * left,
            n_steps=agent.rollout_steps,
            batch_size=agent.batch_size,
            n_epochs=agent.epochs,
            gamma=discount,
            gae_lambda=agent.gae_lambda,
            policy_kwargs={
                "lstm_hidden_size": agent.state_size,
                "net_arch": list(agent.layers),
                "activation_fn": nn.ReLU,
                "ortho_init": False,
            },
            seed=library_seed,
            device=agent.device,
        )
        return _drive(model, steps, report, policy)


def learn_any(agent: SB3Agent, env: Env, steps: int, seed: int, report: Report) -> Policy:
    """Train an algorithm as its own documentation would, on `env` itself."""
    spaces = env.observation_space, env.action_space
    if any(isinstance(space, Discrete) and space.start != 0 for space in spaces):
        raise ValueError(f"stable-baselines3 needs Discrete spaces that start at 0, got {spaces}")
    settings = {"gamma": learning_discount(env, None), "device": "cpu", **agent.settings}

    def policy() -> Policy:
        network = model.policy
        if hasattr(network, "lstm_actor") or not all(isinstance(s, Discrete) for s in spaces):
            return Predictor(network)
        return TablePolicy.from_function(lambda z: network.predict(z, deterministic=True)[0], env)

    with isolated(seed, settings["device"]) as library_seed:
        algorithm = checks.function("algorithm", agent.algorithm)
        model = algorithm(agent.policy, env, seed=library_seed, **settings)
        return _drive(model, steps, report, policy)


class Predictor:
    """A stable-baselines3 policy that acts deterministically and carries its recurrent state."""

    def __init__(self, network: Any) -> None:
        self.network, self._state = network, None

    def reset(self) -> None:
        """Forget the episode so far."""
        self._state = None

    def __call__(self, observation: Any, /) -> Any:
        """The action to take."""
        action, self._state = self.network.predict(observation, self._state, deterministic=True)
        return action[()]


def _drive(
    model: BaseAlgorithm, steps: int, report: Report, policy: Callable[[], Policy]
) -> Policy:
    """One call of `learn`, since several would distort its schedules, stopped at the budget."""

    def on_step(*_: object) -> bool:
        done = model.num_timesteps
        for step in range(done - model.n_envs + 1, min(done, steps) + 1):
            report(step, policy)
        # A rollout that ends on the last step is still learned from.
        rollout = getattr(model, "rollout_buffer", None)
        completes = rollout is not None and rollout.pos == rollout.buffer_size - 1
        return done < steps or (done == steps and completes)

    model.set_logger(Logger(None, []))  # the default one leaves folders behind
    try:
        model.learn(steps, callback=on_step)
    except ValueError:  # which is how torch's distributions answer NaN
        layer_rows(model.policy.modules())
        raise
    if model._n_updates == 0:
        raise ValueError(f"{type(model).__name__} made no update, so steps={steps} is too few")
    return policy()
