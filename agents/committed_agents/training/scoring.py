"""What an episode pays under a policy: exactly where that is possible, and otherwise by trial."""

import copy
import math
from collections import deque
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any, NamedTuple

import numpy as np

from committed_agents._support import streams
from committed_agents.training.chance import borrowed, own_generators_seeded, seeded_globals
from committed_agents.training.env_source import EnvLike, EnvSource
from committed_agents.training.exact import Scorer, finite, is_exact
from committed_gym._support import checks
from committed_gym._support.meter import Tally
from committed_gym.policies import Policy, as_policy
from committed_gym.policies.episodes import moments
from committed_gym.policies.storage import kind_of
from committed_gym.wrappers.learned_state import State, restore

#: Where a score is not exact, it is the mean of this many episodes, and a tenth before the end.
EPISODES = 100


class SampledScore(float):
    """A mean of episodes, which is a float that knows how well it is known.

    Attributes:
        error: Its standard error.
        endless: Whether episodes were cut at 1,000 steps, because one had passed 100,000.
    """

    error: float
    endless: bool

    def __repr__(self) -> str:
        return f"{self!s} (standard error {self.error:.2g})"

    def __str__(self) -> str:
        return float.__repr__(self)  # so that a file of scores holds plain numbers


class Sample(NamedTuple):
    """The mean of some episodes, its standard error, and whether the env counted as endless."""

    mean: float
    error: float
    endless: bool


def score(policy: Any, env: EnvLike, *, episodes: int = EPISODES, seed: int = 0) -> float:
    """A policy's expected return within the env's horizon, at the env's discount.

    It is exact for a finite policy on an env with a model. Otherwise it is the mean of seeded
    episodes on a copy of the env, and `seed=run.seeds[i]` repeats the final score of a run.

    Args:
        policy: A `TablePolicy`, a `StochasticPolicy`, a `Controller`, an array with an action or
            with chances for each feature, or any object with `reset()` and a call.
        env: An id, a .POMDP path, a `Model`, an env, or a function that makes one.
        episodes: How many episodes to play where the score is not exact.
        seed: The seed of those episodes.

    Returns:
        The return. If it is a mean of episodes, it also has `.error`, its standard error.

    >>> score([1, 1], "Corridor-v0")
    0.0
    """
    episodes = checks.whole("episodes", episodes)
    seed = checks.whole("seed", seed, 0, streams.MAX_SEED)
    source = EnvSource(env)
    acting: Any = as_policy(policy, source.sample)
    if is_exact(acting, source.task):
        return float(Scorer(source.task).policies([acting])[0])
    mean, error, endless = sample(
        acting, source, episodes, seed, getattr(acting, "wrapper_state", {})
    )
    result = SampledScore(mean)
    result.error, result.endless = error, endless
    return result


def sample(
    policy: Policy, source: EnvSource, episodes: int, seed: int, state: State, endless: bool = False
) -> Sample:
    """Play seeded episodes on a fresh env, whose wrappers are put in `state`."""
    tally, returns = Tally(), np.empty(episodes)
    tally.endless = endless
    env_seed, own_seed = (streams.derived_seed(seed, streams.SCORING_ENV, i) for i in (0, 1))
    with (
        seeded_globals(own_seed),
        closing(source.metered(tally)) as env,
        own_generators_seeded(env, env_seed),
        lent(policy, own_seed) as acting,
    ):
        restore(env, state)
        for episode in range(episodes):
            played = moments(acting, env, None if episode else env_seed)
            returns[episode] = deque(played, maxlen=1)[0].total
            if tally.endless != endless:
                break
    if tally.endless != endless:
        return sample(policy, source, episodes, seed, state, endless=True)
    spread = (finite(returns) - returns[0]).std(ddof=1) if episodes > 1 else math.nan
    mean = returns[0] + (returns - returns[0]).mean()  # exactly their value if all agree
    return Sample(float(finite(mean)), float(spread / math.sqrt(episodes)), endless)


def lent(policy: Policy, seed: int) -> AbstractContextManager[Policy]:
    """A policy for some episodes, whose random choices depend on `seed` alone."""
    if kind_of(policy) is None:
        return borrowed(policy, seed)
    return nullcontext(policy.seeded(seed) if hasattr(policy, "seeded") else copy.copy(policy))
