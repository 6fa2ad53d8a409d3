"""Plays an env and logs what happens."""

import math
from array import array
from typing import Any

import numpy as np

from committed_gym.episodes.log import UNSEEN, Log, Values, assemble
from committed_gym.model import Model
from committed_gym.policies.conversion import on_model
from committed_gym.policies.episodes import acting, equip
from committed_gym.policies.finite import ControllerArrays, is_finite, reactive
from committed_gym.policies.protocol import Policy, act
from committed_gym.task import Env, horizon_of, model_of
from committed_gym.utils import masks
from committed_gym.utils.meter import meter_of
from committed_gym.utils.numbering import Numbering
from committed_gym.utils.progress import Progress
from committed_gym.utils.seeding import seeded_globals
from committed_gym.wrappers.common import actions_of, observations_of

_BLOCK = 4096


def collect(env: Env, steps: int, policy: Any, seed: int) -> Log:
    """`Episodes.collect`, with checked arguments."""
    observations_of(env, "Episodes.collect")
    actions = actions_of(env, "Episodes.collect")
    # With one seed for both, the policy's draws would be those of the env.
    env_seed, policy_seed, global_seed = np.random.SeedSequence(seed).generate_state(3).tolist()
    if policy is not None:
        policy = acting(policy, env)
        equip(env, policy)
    # An env that has a meter is being trained on, and must see each step.
    model = model_of(env) if meter_of(env) is None else None
    if model is not None and (policy is None or is_finite(policy)):
        uniform = np.full((model.n_features, model.n_actions), 1 / model.n_actions)
        fsc = reactive(uniform).legal_in(model) if policy is None else on_model(policy, model)
        return _simulate(model, fsc, horizon_of(env) or steps, steps, env_seed)
    if policy is None:
        policy = _AtRandom(actions, policy_seed)
    elif hasattr(policy, "seeded"):
        policy = policy.seeded(policy_seed)
    with seeded_globals(global_seed):
        return _play(env, policy, steps, env_seed)


def _simulate(model: Model, fsc: ControllerArrays, horizon: int, steps: int, seed: int) -> Log:
    from committed_gym.episodes.kernel import simulate

    cumulative = fsc.probabilities.cumsum(axis=2)
    # Dividing makes each row exactly 1 from its last possible action on.
    rules = (cumulative / cumulative[..., -1:]).ravel(), np.array(fsc.memories, np.int64)
    seen, taken, outcomes = (np.empty(steps, np.int64) for _ in range(3))
    ends, tables = np.zeros(steps, bool), model.sampler.arrays
    simulate(tables, *rules, model.n_actions, horizon, seed, seen, taken, outcomes, ends)
    ends[-1] = True
    finals = np.flatnonzero(ends)
    last = tables.observation[outcomes[finals]]
    logged = seen, taken, tables.reward[outcomes], last, last == model.n_features
    values = range(model.n_features), range(model.n_actions)
    return assemble(np.diff(finals, prepend=-1), *logged, *values)


def _play(env: Env, policy: Policy, steps: int, seed: int) -> Log:
    seen, taken, mask_of = Values("observation"), Values("action"), masks.MaskReader(env)
    observations, actions, rewards = array("q"), array("q"), array("d")
    finals, last, ended, over, asks = [], [], [], True, mask_of.asks
    with Progress("collecting", steps) as progress:
        for step in range(steps):
            if over:
                observation, info = env.reset(seed=None if step else seed)
                policy.reset()
            observations.append(seen.number(observation))
            if asks or (info and masks.KEY in info):
                action = act(policy, observation, mask_of(info))
            else:
                action = policy(observation)
            actions.append(taken.number(action))
            observation, reward, terminated, truncated, info = env.step(action)
            if not math.isfinite(paid := float(reward)):
                raise ValueError(f"at step {step:,}, the env's reward is {paid}. It must be finite")
            rewards.append(paid)
            if over := terminated or truncated or step == steps - 1:
                finals.append(step)
                last.append(UNSEEN if terminated else seen.number(observation))
                ended.append(bool(terminated))
            if not step % _BLOCK:
                progress.show(step)
    logged = observations, actions, rewards, last, ended
    return assemble(np.diff(finals, prepend=-1), *logged, seen.values, taken.values)


class _AtRandom:
    """Uniform among the legal actions. `Space.sample` would take longer than most envs' steps."""

    def __init__(self, actions: Numbering, seed: int) -> None:
        self._actions, self._random = actions, np.random.default_rng(seed)
        self._uniforms: list[float] = []

    def reset(self) -> None:
        pass

    def __call__(self, observation: Any, /, mask: Any = None) -> Any:
        if not self._uniforms:
            self._uniforms = self._random.random(_BLOCK).tolist()
        if mask is None:
            return self._actions.value(int(self._uniforms.pop() * self._actions.size))
        (legal,) = mask.nonzero()
        return self._actions.value(legal.item(int(self._uniforms.pop() * len(legal))))
