"""Plays a policy's episodes, as scores and pictures need them."""

import functools
import inspect
from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import gymnasium as gym

from committed_gym.policies.conversion import as_policy
from committed_gym.policies.protocol import Policy, act
from committed_gym.task import Env, discount_of, is_foreign, layers
from committed_gym.utils import checks, masks
from committed_gym.utils.meter import innermost_rewards
from committed_gym.wrappers.commit import Holds
from committed_gym.wrappers.learned_state import restore

_ONE_STEP = (gym.ActionWrapper.step, gym.ObservationWrapper.step, gym.RewardWrapper.step)


class Moment(NamedTuple):
    """An episode just after its reset, with no action yet, or just after a step.

    Attributes:
        action, reward: Those of the step.
        observation: What is seen now.
        total: The discounted return so far.
    """

    action: Any
    reward: float
    observation: Any
    terminated: bool
    truncated: bool
    total: float


class _Function:
    """A plain function of the observation, as a policy with nothing to forget."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._masked = function, "mask" in checks.parameters(function)

    def reset(self) -> None:
        pass

    def __call__(self, observation: Any, /, mask: Any = None) -> Any:
        if mask is None or not self._masked:
            return self._function(observation)
        return self._function(observation, mask=mask)


def acting(policy: Any, env: Env) -> Policy:
    """`as_policy`, which also takes a plain function. Any other object needs `reset`."""
    is_function = inspect.isroutine(policy) or isinstance(policy, functools.partial)
    if is_function and not hasattr(policy, "reset"):
        return _Function(policy)
    return as_policy(policy, env)


def equip(env: Env, policy: Policy) -> None:
    """Prepare an env and a policy that was trained on one like it, for a loop of your own.

    The env's wrappers get what they had learned, and a policy that needs them the action masks.
    """
    restore(env, getattr(policy, "wrapper_state", None) or {})
    show_masks(env, policy)


def show_masks(env: Env, policy: Any) -> None:
    """Let a policy that chooses among the allowed actions ask this env which those are."""
    if hasattr(policy, "read_masks_from"):
        policy.read_masks_from(env)


def play(policy: Any, env: Env, seed: int | None = None) -> Iterator[Moment]:
    """One episode on `env` itself, which can be rendered at each moment. It may have no end."""
    policy = acting(policy, env)
    equip(env, policy)
    return moments(policy, env, seed)


def moments(
    policy: Policy, env: Env, seed: int | None, mask_of: masks.MaskReader | None = None
) -> Generator[Moment, None, None]:
    """`play`, for a policy that is known to fit. It discounts in place of random ends."""
    holds, discount = Holds(env), discount_of(env)
    discount = 1.0 if discount is None else discount
    holds.draw_ends(False)
    show_masks(env, policy)
    mask_of = mask_of or masks.MaskReader(env)
    asks = mask_of.asks
    try:
        observation, info = env.reset(seed=seed)
        policy.reset()
        total, steps, terminated, truncated = 0.0, 0, False, False
        yield Moment(None, 0.0, observation, False, False, total)
        with innermost_rewards(env) if may_repeat(env) else nullcontext() as inner:
            while not (terminated or truncated):
                repeats = 0 if discount == 1 else holds.repeats()
                weight = discount ** (steps + repeats)
                if asks or (info and masks.KEY in info):
                    action = act(policy, observation, mask_of(info))
                else:  # those two calls would add a quarter to a quick step
                    action = policy(observation)
                observation, reward, terminated, truncated, info = env.step(action)
                paid, steps = float(reward), steps + 1
                if inner is not None:
                    # Another library's wrapper may repeat the action, and add up the rewards.
                    extra = len(inner) - 1 - (holds.repeats() - repeats)
                    if extra and _is_sum(holds.undiscounted(paid), inner):
                        paid = sum(discount**t * each for t, each in enumerate(inner))
                    steps += extra
                    inner.clear()
                total += weight * paid
                yield Moment(action, float(reward), observation, terminated, truncated, total)
    finally:
        holds.draw_ends(True)


def may_repeat(env: Env) -> bool:
    """Whether a foreign wrapper stands around an env that discounts its steps."""
    *wrappers, base = layers(env)
    own_steps = (layer for layer in wrappers if type(layer).step not in _ONE_STEP)
    return discount_of(base) not in (None, 1) and any(map(is_foreign, own_steps))


def _is_sum(total: float, rewards: list[float]) -> bool:
    """It may have been added up in single precision."""
    return abs(total - sum(rewards)) <= 1e-6 * sum(map(abs, rewards))
