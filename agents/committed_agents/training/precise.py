"""Sampled scores on a model: with the luck taken out, and from as many episodes as they need."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from committed_agents import streams
from committed_agents.training.belief_returns import BeliefReturns
from committed_agents.training.env_source import EnvSource
from committed_agents.training.exact import finite
from committed_agents.training.rollouts import Rollout, Tracer, on_copies, on_model
from committed_gym.model import Model
from committed_gym.policies.protocol import plays_batches
from committed_gym.suite.anchors import stored
from committed_gym.task import Env, hides_state, horizon_of, model_of
from committed_gym.utils import sources
from committed_gym.utils.checks import Floats
from committed_gym.utils.copies import copy_of

#: The standard error at which a score is done, as a share of the task's range.
PRECISION = 0.005
#: The cap: the most episodes, and the most steps with batches on a model and otherwise.
MOST_EPISODES, MOST_BATCHED_STEPS, MOST_STEPS = 50_000, 2_000_000, 500_000

# The first episodes, and how many are played whatever they show, if they fit in so many steps.
_FIRST, _LEAST, _LEAST_STEPS = 450, 1000, 50_000
# The largest unseen loss that is allowed for, in ranges of a suite task, which may be narrow.
_WORST = 10
# The sizes of a batch: on a model, and on copies of a stack. Very long episodes get the least.
_BATCH, _COPIES, _FEW = 4096, 64, 10
# The multiplications that beliefs may take: in all, a few seconds, and for a step. Where steps need
# more than that, the state is followed in place of the belief.
_MOST_WORK, _STEP_WORK = 2 * 10**9, 10**5

_belief_returns = functools.lru_cache(maxsize=1)(BeliefReturns)


def estimate(
    policy: Any, env: Env, source: EnvSource, episodes: int | None, seed: int
) -> tuple[float, float, int]:
    """A policy's return on `env`, which is a copy from `source`, its error, and the episodes."""
    player = _Player(policy, env, source, seed)
    if episodes is not None:
        player.play(episodes)
        return *_mean(player.sums, player.returns.range), episodes
    target, cap = PRECISION * player.range, MOST_BATCHED_STEPS if player.compiled else MOST_STEPS
    # A loss may be too rare to have shown yet. So the error allows for one more episode, which is
    # as far below random play as the optimum is above. That keeps the rule from stopping early too.
    loss = min(2 * player.returns.range, _WORST * player.range)
    wanted = min(_FIRST, max(_FEW, cap // player.returns.horizon))
    while True:
        player.play(wanted - player.count)
        (mean, sampling), count = _mean(player.sums, player.returns.range), player.count
        error, length = math.hypot(sampling, loss / count), player.steps / count
        needed = min(_LEAST, _LEAST_STEPS / length)
        if error > target:  # solve variance / n + (loss / n)² = target², and add a tenth
            half = count * (sampling / target) ** 2 / 2
            needed = max(needed, 1.1 * (half + math.hypot(half, loss / target)))
        wanted = int(min(needed, MOST_EPISODES, cap / length, count * _MOST_WORK / player.work))
        if wanted < 1.05 * count:
            return mean, error, count


class _Player:
    """Plays episodes in the quickest way that a policy and an env allow, and keeps their sums."""

    def __init__(self, policy: Any, env: Env, source: EnvSource, seed: int) -> None:
        base, task = env.unwrapped, source.task
        model, horizon = model_of(base), horizon_of(base)
        assert model is not None
        assert horizon is not None
        assert task.horizon is not None
        # A user's policy that is handed the env may look at anything.
        handed = hasattr(policy, "read_masks_from")
        self._blind = hides_state(env) and (not handed or sources.is_ours(type(policy).__module__))
        self._batched = self._blind and plays_batches(policy)
        self.compiled = self._batched and task.model is not None
        # A limit around a stack with no model may count holds, and not steps.
        horizon = horizon if task.model is None else task.horizon
        self.returns = _belief_returns(task.model if self.compiled else model, horizon)
        self.range = _suite_range(model, horizon) or self.returns.range or math.inf
        self._policy, self._model, self._seed = policy, task.model, seed
        limit = self.returns.horizon if self._blind else horizon
        # A function that made `env` may have shown it to the policy, but not a copy. Beneath
        # memories alone, `env` is such a copy already.
        copied = self._batched or (self._blind and task.beneath_memory is None)
        self._tracer: Callable[[], Tracer] = lambda: Tracer(
            copy_of(env) if copied else env, limit, whole=source.wrapped is not None
        )
        self._tracers: list[Tracer] = []
        self.sums, self.steps, self.work, self._states_seen = np.zeros((3, 0)), 0, 1.0, False

    @property
    def count(self) -> int:
        return int(self.sums.shape[1])

    def play(self, episodes: int) -> None:
        while episodes > 0:
            length = self.steps / self.count if self.count else self.returns.horizon
            largest = _COPIES if self._batched and not self.compiled else _BATCH
            size = min(episodes, largest, max(_FEW, int(MOST_BATCHED_STEPS / length)))
            rollouts = self._rollouts(size)
            self.sums = np.hstack([self.sums, self._sums_of(rollouts)])
            self.steps += sum(max(1, len(rollout.path) // 2) for rollout in rollouts)
            episodes -= size

    def _rollouts(self, size: int) -> list[Rollout]:
        seed = streams.derived_seed(self._seed, streams.SCORING_ENV, self.count)
        if self.compiled:
            assert self._model is not None
            return on_model(self._policy, self._model, self.returns.horizon, size, seed)
        while len(self._tracers) < (size if self._batched else 1):
            self._tracers.append(self._tracer())
        if self._batched:
            return on_copies(self._policy, self._tracers[:size], seed)
        seeds = [None if self.count else self._seed, *[None] * (size - 1)]
        return [self._tracers[0].play(self._policy, each) for each in seeds]

    def _sums_of(self, rollouts: list[Rollout]) -> Floats:
        if not self._blind:
            return np.array([(rollout.total, 0, 0) for rollout in rollouts], dtype=float).T
        paths = [rollout.path for rollout in rollouts]
        if not self._states_seen:
            most = _STEP_WORK * (1000 + sum(map(len, paths)) // 2)
            sums, work = self.returns.sums(paths, most)
            self._states_seen = work > most
            if not self._states_seen:
                self.work += work
                return sums
        return self.returns.sums(paths, math.inf, states_seen=True)[0]


def _mean(sums: Floats, unit: float) -> tuple[float, float]:
    """The mean of the expected rewards less c times the luck, and its standard error.

    The best c is 1 for a policy that makes the most of its luck, and less for a poor one. Each
    episode's c is fitted on the others, which keeps the mean unbiased.
    """
    rewards, luck, variance = finite(sums)
    count, unit, first = len(luck), unit or 1.0, rewards[0] - luck[0]
    if count == 1:
        return float(first), math.nan
    rest, luck = (rewards - luck - first) / unit, luck / unit
    x, y, share = luck - luck.mean(), rest - rest.mean(), count / (count - 1)
    covariance = (x * y).sum() - share * x * y
    spread = (x * x).sum() - share * x * x + (variance.sum() - variance) / (count - 1)
    if count >= _FEW:
        fitted = spread > 1e-9 * (x * x).sum()
        slope = np.divide(covariance, spread, out=np.zeros(count), where=fitted)
        rest = rest - slope.clip(-1, 0) * luck
    # The model says how much luck to expect. If far less has shown, rare events are missing.
    unseen = max(0.0, variance.mean() - 2 * luck.var(ddof=1))
    error = math.sqrt((rest.var(ddof=1) + unseen) / count)
    return float(finite(first + unit * rest.mean())), unit * error


def _suite_range(model: Model, horizon: int) -> float | None:
    """From floor to ceiling, if this is a task of the suite. It may be one on both tracks."""
    alike = (t for t in stored().values() if (t.states, t.horizon) == (model.n_states, horizon))
    ranges = [task.ceiling - task.floor for task in alike if task.fingerprint == model.fingerprint]
    return min(ranges, default=None)
