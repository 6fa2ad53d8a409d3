"""What an episode pays under a policy: exactly where that is possible, and otherwise by trial."""

import copy
import math
from collections import deque
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from typing import Any, Self

import numpy as np

from committed_agents import streams
from committed_agents.training.cycles import cycles_of, skipping
from committed_agents.training.env_source import EnvLike, EnvSource, closed_together
from committed_agents.training.exact import Scorer, finite, is_exact
from committed_agents.training.generators import own_generators_seeded, policy_for
from committed_agents.training.rollouts import play_batch
from committed_agents.training.task_return import ReturnMeter
from committed_agents.training.wrapper_globals import WrapperGlobals
from committed_gym.policies import Policy, as_policy
from committed_gym.policies.episodes import moments
from committed_gym.policies.protocol import plays_batches
from committed_gym.policies.spaces import UniformPolicy
from committed_gym.policies.storage import is_built_in, kind_of
from committed_gym.task import Env, discount_of, hides_state
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats
from committed_gym.utils.limits import DEFAULT_HORIZON
from committed_gym.utils.masks import MaskReader
from committed_gym.utils.meter import Meter, Tally
from committed_gym.utils.seeding import seeded_globals
from committed_gym.wrappers.learned_state import State, restore

#: Without a model, a score is the mean of this many episodes. Before the end it is of a tenth.
EPISODES = 100
# The envs on which a policy that has `batch` plays those.
_COPIES = 25


class SampledScore(float):
    """A mean of episodes, which is a float that knows how well it is known.

    Attributes:
        error: Its standard error.
        episodes: How many were played.
        endless: Whether an episode was cut at 100,000 steps, on an env that declares no limit.
    """

    error: float
    episodes: int
    endless: bool

    def __new__(
        cls, mean: float, error: float = math.nan, episodes: int = 0, endless: bool = False
    ) -> Self:
        score = super().__new__(cls, mean)
        score.error, score.episodes, score.endless = error, episodes, endless
        return score

    def __repr__(self) -> str:
        return f"{self!s} (standard error {self.error:.2g})"

    def __str__(self) -> str:
        return float.__repr__(self)  # so that a file of scores holds plain numbers


def score(policy: Any, env: EnvLike, *, episodes: int | None = None, seed: int = 0) -> float:
    """A policy's expected return within the env's horizon, at the env's discount.

    It is exact for a finite policy on an env with a model. Otherwise it is the mean of seeded
    episodes on a copy of the env, and `seed=run.seeds[i]` repeats the final score of a run.
    On a model, the exact belief takes most of the luck out of each episode.

    Args:
        policy: A `TablePolicy`, a `StochasticPolicy`, a `Controller`, an array with an action or
            with probabilities for each feature, or any object with `reset()` and a call.
        env: An id, a .POMDP or .pomdpx path, a `Model`, an env, or a function that makes one.
        episodes: How many episodes to play where the score is not exact. By default 100, and on a
            model as many as bring the standard error down to 0.005 of the task's range.
        seed: The seed of those episodes.

    Returns:
        The return. If it is a mean of episodes, it also has `.error`, its standard error, and
        `.episodes`.

    >>> score([1, 1], "Corridor-v0")
    0.0
    """
    episodes = checked_episodes(episodes)
    seed = checks.whole("seed", seed, 0, streams.MAX_SEED)
    source = EnvSource(env)
    acting: Any = as_policy(policy, source.sample)
    if is_exact(acting, source.task):
        return float(Scorer(source.task).policies([acting])[0])
    with WrapperGlobals(source.reachable), closed_together() as envs:
        return sample(acting, source, episodes, seed, getattr(acting, "wrapper_state", {}), envs)


def checked_episodes(episodes: int | None) -> int | None:
    """`episodes`, if it is a count or None."""
    return None if episodes is None else checks.whole("episodes", episodes)


def is_on_model(source: EnvSource) -> bool:
    """Whether an env's scores are the returns of a model within it."""
    return bool(source.wrapped or source.task.beneath_observations or hides_state(source.sample))


def sample(
    policy: Policy,
    source: EnvSource,
    episodes: int | None,
    seed: int,
    state: State,
    envs: list[Env],
) -> SampledScore:
    """Play seeded episodes on a fresh env, whose wrappers are put in `state`. It joins `envs`."""
    env_seed, own_seed = (streams.derived_seed(seed, streams.SCORING_ENV, i) for i in (0, 1))
    seeds = [env_seed, *[None] * ((episodes or EPISODES) - 1)]
    with seeded_globals(own_seed):
        envs.append(env := source())
        restore(env, state)
        with own_generators_seeded(env, env_seed), seeded_policy(policy, own_seed) as acting:
            if is_on_model(source):
                from committed_agents.training.precise import estimate

                return SampledScore(*estimate(acting, env, source, episodes, env_seed))
            if source.task.horizon is None:
                return _without_limit(acting, env, seeds)
            if _suits_batches(acting, env):
                returns = _in_batches(acting, source, state, len(seeds), env_seed, envs)
                return SampledScore(*_mean(returns), len(seeds))
            mask_of = MaskReader(env)
            returns = [_total(acting, env, each, mask_of) for each in seeds]
            return SampledScore(*_mean(returns), len(seeds))


def _suits_batches(policy: Any, env: Env) -> bool:
    """A batch adds up plain rewards, and cannot hand a policy the env that it asks for masks.

    A network of plain arrays steps in microseconds, so it needs no more envs.
    """
    alone = hasattr(policy, "read_masks_from") or kind_of(policy) == "network"
    return plays_batches(policy) and not alone and discount_of(env) in (None, 1)


def _in_batches(
    policy: Any, source: EnvSource, state: State, episodes: int, seed: int, envs: list[Env]
) -> list[float]:
    """The returns of episodes that are played side by side on new envs, which join `envs`."""
    copies, returns = [source() for _ in range(min(episodes, _COPIES))], list[float]()
    envs += copies
    with ExitStack() as stack:
        for i, env in enumerate(copies):
            restore(env, state)
            own = streams.derived_seed(seed, streams.TRAINING_ENV, i)
            stack.enter_context(own_generators_seeded(env, own))
        for done in range(0, episodes, _COPIES):
            own = streams.derived_seed(seed, streams.SCORING_ENV, done)
            returns += play_batch(policy, copies[: episodes - done], own)
    return returns


def keeps_returns(source: EnvSource) -> bool:
    """Whether some episodes of random actions pay the same outside the wrappers as within."""
    with (
        seeded_globals(0),
        WrapperGlobals(source.reachable),
        closing(source()) as env,
        own_generators_seeded(env, 0),
    ):
        meter, policy = ReturnMeter(env, Tally()), UniformPolicy(env, 0)
        return all(
            math.isclose(_total(policy, env, seed), meter.total, rel_tol=1e-6, abs_tol=1e-12)
            for seed in range(5)
        )


def _total(policy: Policy, env: Env, seed: int | None, mask_of: MaskReader | None = None) -> float:
    return deque(moments(policy, env, seed, mask_of), maxlen=1)[0].total


def _without_limit(policy: Policy, env: Env, seeds: list[int | None]) -> SampledScore:
    """The return of the first `ENDLESS` steps, without playing every endless episode that far.

    An episode's *head* is its first 1,000 steps, and its *tail* the rest. Every head is played,
    but tails only until r of them have been cut. Stopping there favours cut tails, so each counts
    as (r - 1) / r of one, which makes the mean unbiased (Haldane's inverse sampling).
    """
    cycles = cycles_of(policy, env)
    meter, r = Meter(env, tally := Tally(), cuts=True), max(2, len(seeds) // 20)
    heads, goes_on, tails, cut = list[float](), list[bool](), list[float](), list[bool]()
    for seed in seeds:
        with closing(moments(policy, env, seed)) as episode:
            played = skipping(episode, cycles, meter) if cycles else episode
            head = next(
                moment
                for moment in played
                if moment.terminated or moment.truncated or meter.elapsed >= DEFAULT_HORIZON
            )
            heads.append(head.total)
            goes_on.append(not (head.terminated or head.truncated))
            if goes_on[-1] and sum(cut) < r:
                tails.append(deque(played, maxlen=1)[0].total - head.total)
                cut.append(meter.elapsed >= meter.limit)
    returns = np.array(heads)
    if sum(cut) < r:
        returns[goes_on] += tails
        return SampledScore(*_mean(returns), len(seeds), tally.endless)
    weights = np.where(cut, (r - 1) / r, 1)
    returns[goes_on] += tails[0] + np.average(np.subtract(tails, tails[0]), weights=weights)
    mean, error = _mean(returns)
    error = math.hypot(error, np.mean(goes_on) * _mean(tails)[1])
    return SampledScore(mean, error, len(seeds), tally.endless)


def _mean(values: Floats | list[float]) -> tuple[float, float]:
    """The mean, which is exactly their value if all agree, and its standard error."""
    differences = finite(np.asarray(values)) - values[0]
    spread = differences.std(ddof=1) if len(values) > 1 else math.nan
    return float(finite(values[0] + differences.mean())), float(spread / math.sqrt(len(values)))


def seeded_policy(policy: Policy, seed: int) -> AbstractContextManager[Policy]:
    """A policy for some episodes, whose random choices depend on `seed` alone."""
    if not is_built_in(policy):
        return policy_for(policy, seed)
    return nullcontext(policy.seeded(seed) if hasattr(policy, "seeded") else copy.copy(policy))
