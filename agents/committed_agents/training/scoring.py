"""What an episode pays under a policy: exactly where that is possible, and otherwise by trial."""

import math
from contextlib import closing

from committed_agents._support import streams
from committed_agents.protocol import Policy, TablePolicy, check_table, discrete_spaces
from committed_agents.training.env_source import EnvLike, EnvSource
from committed_gym import discount_of
from committed_gym._support import checks
from committed_gym._support.checks import Floats
from committed_gym.task import episode_limit

#: Where a score is not exact, it is the mean of this many episodes, and a tenth before the end.
EPISODES = 100


def score(policy: Policy, env: EnvLike, *, episodes: int = EPISODES, seed: int = 0) -> float:
    """A policy's expected return within the env's horizon, at the env's discount.

    It is exact for a `TablePolicy` on an env with a model. Otherwise it is the mean of seeded
    episodes on a copy of the env, and `seed=run.seeds[i]` repeats the final score of a run.
    """
    episodes = checks.whole("episodes", episodes)
    seed = checks.whole("seed", seed, 0, streams.MAX_SEED)
    source = EnvSource(env)
    table = exact_table(policy, source)
    if table is None or source.model is None:
        return mean_return(policy, source, episodes, seed)
    from committed_agents.training.exact_scores import Scorer, encode

    scorer = Scorer(source.model, episode_limit(source.sample), best=None)
    return finite(scorer(encode(table[None].copy())[None])[0].item())


def exact_table(policy: Policy, source: EnvSource) -> Floats | None:
    """The policy's row for each feature, if it can be scored exactly. Raises if it does not fit."""
    if not (callable(policy) and hasattr(policy, "reset")):
        raise TypeError(
            f"a policy needs reset() and a call from observation to action, got {policy!r}. "
            "TablePolicy(q) and TablePolicy.from_function(act, env) make one"
        )
    if type(policy) is not TablePolicy:
        return None
    first_observation, first_action, _ = discrete_spaces(source.sample)
    check_table("the policy's table", policy.q.shape, source.sample)
    if (policy.spaces.observations.first, policy.spaces.actions.first) != (first_observation, first_action):
        raise ValueError(
            f"this env needs TablePolicy(q, first_observation={first_observation}, "
            f"first_action={first_action})"
        )
    return None if source.model is None else policy.q[: source.model.n_features]


def mean_return(policy: Policy, source: EnvSource, episodes: int, seed: int) -> float:
    """The mean return of seeded episodes on a fresh env."""
    env_seed: int | None = streams.derived_seed(seed, streams.SCORING_ENV)
    if type(policy) is TablePolicy:  # whatever ties it has broken so far must not matter
        ties = streams.derived_seed(seed, streams.SCORING_ENV, 1)
        policy = policy.seeded(ties)
    discount = discount_of(source.sample)
    total = 0.0
    with closing(source()) as env:
        for _ in range(episodes):
            observation, env_seed = env.reset(seed=env_seed)[0], None
            policy.reset()
            weight, terminated, truncated = 1.0, False, False
            while not (terminated or truncated):
                observation, reward, terminated, truncated, info = env.step(policy(observation))
                if discount in (None, 1):
                    total += float(reward)
                else:  # one step under Commit is several of the env's own
                    total += weight * float(info.get("discounted_reward", reward))
                    weight *= discount ** info.get("duration", 1)
    return finite(total / episodes)


def finite(value: float) -> float:
    """`value`, unless rewards have overflowed or were no numbers."""
    if not math.isfinite(value):
        raise FloatingPointError(
            f"a return came out as {value}: rewards must sum to a finite number"
        )
    return value
