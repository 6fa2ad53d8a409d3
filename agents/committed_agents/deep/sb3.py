"""Thin adapters that run stable-baselines3's own training loops under the agent protocol."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import sb3_contrib
from gymnasium.spaces import Discrete
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import HumanOutputFormat, KVWriter, Logger
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import configure_logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

from committed_agents.deep.actions import FiniteActions
from committed_agents.deep.inputs import Inputs, flags
from committed_agents.deep.memories.lstm import LSTMMemory
from committed_agents.deep.policy import NetworkPolicy
from committed_agents.deep.sb3_masks import LatestMask, MaskedLstmPolicy, with_illegal
from committed_agents.deep.sb3_spaces import Translation
from committed_agents.deep.sb3_storage import predictor_of
from committed_agents.deep.settings import PPOSettings
from committed_agents.deep.torch_tools import isolated, layer_rows, lstm_rows
from committed_agents.protocol import Policy, Report, StepCounter, learning_discount
from committed_gym.policies import TablePolicy
from committed_gym.task import Env, task_of
from committed_gym.utils import checks
from committed_gym.utils.copies import copy_of
from committed_gym.utils.masks import MaskReader
from committed_gym.utils.meter import BudgetSpent
from committed_gym.utils.numbering import numbering_of
from committed_gym.utils.seeding import seeded_globals
from committed_gym.wrappers.common import actions_of


def learn_recurrent_ppo(
    agent: PPOSettings, env: Env, steps: int, seed: int, report: Report
) -> Policy:
    """Train sb3-contrib's RecurrentPPO on normalised copies of `env`."""
    inputs, actions = Inputs.of(env.observation_space), actions_of(env, "RecurrentPPO")
    discount = learning_discount(env, agent.discount)
    normalise = not flags(env.observation_space).all()

    fresh = getattr(env, "fresh_copy", None)  # which the env has within `train`
    unused = copy_of(env) if fresh is None else env
    with seeded_globals(0):
        masked = MaskReader(unused)(unused.reset(seed=0)[1]) is not None

    def make_copy() -> Env:
        own, translation = copy_of(env) if fresh is None else fresh(), Translation(inputs, actions)
        if not masked:
            return translation.wrap(own)
        return with_illegal(translation.wrap(masks := LatestMask(own)), masks)

    def policy() -> Policy:
        network: Any = model.policy
        scaled = inputs
        if normalise:
            rms: Any = copies.obs_rms
            seen = rms["seen"] if masked else rms
            scale = np.sqrt(seen.var + copies.epsilon)
            scaled = replace(inputs, shift=seen.mean, scale=scale, limit=copies.clip_obs)
        layers = layer_rows([*network.mlp_extractor.policy_net, network.action_net])
        memory = LSTMMemory(lstm_rows(network.lstm_actor))
        return NetworkPolicy(scaled, memory, layers, FiniteActions(actions))

    budget = BudgetCallback(env, steps, report, policy)
    with isolated(seed, agent.device) as own_seed:
        copies = VecNormalize(
            DummyVecEnv([make_copy] * agent.envs),
            norm_obs=normalise,
            gamma=discount,
            norm_obs_keys=["seen"] if masked else None,
        )
        model = sb3_contrib.RecurrentPPO(
            MaskedLstmPolicy if masked else "MlpLstmPolicy",
            copies,
            # By the start of a rollout: by its end, the last would be learned at a rate of 0.
            learning_rate=lambda _: agent.learning_rate * budget.left_at_rollout,
            clip_range=lambda _: agent.clip_range * budget.left_at_rollout,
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
            device=agent.device,
        )
        _drive(model, budget, Logger(None, []), own_seed)
        return policy()


def learn_any(agent: Any, env: Env, steps: int, seed: int, report: Report) -> Policy:
    """Train an algorithm as its own documentation would, on `env` itself."""
    algorithm, network = checks.function("algorithm", agent.algorithm), agent.policy
    settings, recurrent = {"device": "cpu", **agent.settings}, agent.has_memory
    if "gamma" in checks.parameters(algorithm):
        settings.setdefault("gamma", learning_discount(env, None))
    if isinstance(frequency := settings.get("train_freq"), list):  # as TOML and JSON give it
        settings["train_freq"] = tuple(frequency)
    translation = Translation.needed(
        env,
        takes_dicts=not isinstance(network, str) or "MultiInput" in network,
        takes_arrays=isinstance(algorithm, type) and issubclass(algorithm, OnPolicyAlgorithm),
    )
    finite = isinstance(env.observation_space, Discrete) and numbering_of(env.action_space)
    task, masks = task_of(env), LatestMask(env) if isinstance(env.action_space, Discrete) else None
    known = task.model or task.beneath_commit

    def policy() -> Policy:
        predictor = predictor_of(model, translation)
        if not finite or recurrent:
            return predictor
        if known is not None:
            return TablePolicy.from_function(lambda seen: predictor(seen, known.masks[seen]), env)
        # Another env's mask may depend on more than the observation. And a table would obey it,
        # even where the algorithm did not.
        if predictor.masked or (masks is not None and masks.shown):
            return predictor
        return TablePolicy.from_function(predictor, env)

    with isolated(seed, settings["device"]) as own_seed:
        model = algorithm(network, translation.wrap(masks or env), **settings)
        budget = BudgetCallback(env, steps, report, policy)
        _drive(model, budget, _logger(model, seed), own_seed)
        return policy()


class BudgetCallback(BaseCallback):
    """Tells an algorithm and the runner how much of the budget is spent, and ends the run there.

    It ends it by raising, as returning False would not stop ARS.

    Attributes:
        left_at_rollout: The share of the budget that was left when the latest rollout began.
    """

    def __init__(self, env: Env, steps: int, report: Report, policy: Callable[[], Policy]) -> None:
        super().__init__()
        self.steps, self.counter, self.report, self.policy = steps, StepCounter(env), report, policy
        self.taken, self.left_at_rollout = 0, 1.0

    def _on_rollout_start(self) -> None:
        self.left_at_rollout = 1 - self.taken / self.steps

    def _on_step(self) -> bool:
        model, before = self.model, self.taken
        self.taken = min(self.counter.after(self.n_calls * model.n_envs), self.steps)
        for step in range(before + 1, self.taken + 1):
            self.report(step, self.policy)
        last = self.taken + model.n_envs > self.steps
        model.num_timesteps = self.steps if last else self.taken
        # A rollout that ends on the last step is still learned from.
        rollout = getattr(model, "rollout_buffer", None)
        if last and not (rollout is not None and rollout.pos == rollout.buffer_size - 1):
            raise BudgetSpent
        return True


class _Rates(KVWriter):
    """Notes whether an algorithm has logged an update at a rate above 0."""

    learned = False

    def write(
        self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0
    ) -> None:
        self.learned |= key_values.get("train/learning_rate", 0) > 0

    def close(self) -> None:
        pass


def _logger(model: BaseAlgorithm, seed: int) -> Logger:
    """The outputs that the settings ask for. The default logger leaves empty folders behind."""
    if model.tensorboard_log is None:
        return Logger(None, [HumanOutputFormat(sys.stdout)] if model.verbose else [])
    name = f"{type(model).__name__}_seed{seed}"
    return configure_logger(model.verbose, model.tensorboard_log, name)


def _drive(model: BaseAlgorithm, budget: BudgetCallback, logger: Logger, seed: int) -> None:
    """One call of `learn`, since several would distort its schedules."""
    # `isolated` has seeded the rest. The algorithm's own `seed` would also reseed every GPU.
    model.action_space.seed(seed)
    if model.env is not None:
        model.env.seed(seed)
    logger.output_formats.append(rates := _Rates())
    model.set_logger(logger)
    try:
        model.learn(budget.steps, callback=budget)
    except BudgetSpent:
        pass
    except ValueError:  # which is how torch's distributions answer NaN
        layer_rows(model.policy.modules())
        raise
    finally:
        logger.dump(budget.taken)
        logger.close()
    if not rates.learned:
        raise ValueError(
            f"{type(model).__name__} made no update at a learning rate above 0, so "
            f"steps={budget.steps} is too few"
        )
