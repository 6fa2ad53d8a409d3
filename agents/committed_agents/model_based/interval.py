"""What a plan is worth, when the same episodes must both choose it and judge it.

A plan looks too good in the model that chose it. That optimism is estimated by cross-fitting: for
each quarter of the episodes, a plan is made without it, and both plans are valued in a model that
is fitted to that quarter alone. The estimate is the value in the whole model, less the mean
difference. The 95% interval spans both those numbers, and allows for four kinds of error.

    noise            the bootstrap over episodes, with Student's t
    rare rows        an action tried only a few times in a state may bring the worst or the best
                     return, as in Kearns and Singh's unknown states (Machine Learning 2002)
    missing states   the value in a model with more states, fitted to the same episodes
    true zeros       noise can only raise a probability of 0, which biases the value. So also the
                     value with the small probabilities at 0, unless the episodes refute that
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from committed_agents.model_based.counts import Counts
from committed_agents.model_based.hmm import Hmm
from committed_agents.model_based.search import beats, has_room
from committed_gym import Episodes, Model, ModelEnv, analysis
from committed_gym.policies import FinitePolicy
from committed_gym.utils.indexing import groups_of

# The bootstrap's samples, and the 97.5% point of Student's t for so many.
_SAMPLES, _T = 20, 2.093
# The parts into which cross-fitting divides the episodes.
_FOLDS = 4
# An action is known in a state after this many tries.
_KNOWN = 10
# A probability below this may truly be 0.
_MAYBE_ZERO = 0.08
# The work for fitting one sample, and its passes of EM.
_WORK, _PASSES = 6e7, 12
# Past so many pairs of a memory state and a transition, a value is simulated, for so many steps.
_EXACT, _SIMULATED = 2e6, 1_000_000
# Episodes that are longer than this would be too few.
_LONG = 10_000


class Estimate(NamedTuple):
    """A value, with the ends of its 95% interval."""

    value: float
    low: float
    high: float


class Judge:
    """Variants of a model that was fitted to all its episodes, in which plans are valued.

    Args:
        worst: The return after an action that the episodes do not show.
    """

    def __init__(self, hmm: Hmm, discount: float, worst: float, seed: int) -> None:
        steps, rng = hmm.layout.steps, np.random.default_rng(seed)
        self._steps, self._discount, self._worst = steps, discount, worst
        episodes, cost, total = rng.permutation(len(steps.lengths)), hmm.cost(), len(steps.seen)
        self._counts, passes = Counts.of(hmm), int(np.clip(3 * _WORK / cost / total, 2, 30))
        self._folds = [
            [Counts.of(hmm.refitted(x, passes)) for x in (fold, np.setdiff1d(episodes, fold))]
            for fold in np.array_split(episodes, _FOLDS)
        ]
        larger = hmm
        for _ in range(2):
            if has_room(larger) and (larger is hmm or larger.visits.size <= 32):
                larger = larger.split(rng).trained(episodes, min(30 * total, 200_000), rng)
        self._larger = Counts.of(larger.refitted(episodes, 2))
        sharper = hmm.sharpened(_MAYBE_ZERO).refitted(episodes, 3)
        is_refuted = beats(hmm.losses(episodes), sharper.losses(episodes), 2)
        self._sharper = self._counts if is_refuted else Counts.of(sharper)
        # A large log is resampled in part, and the spread is scaled to the whole.
        share = 1 if hmm.size == 1 else min(1, max(_WORK / _PASSES / cost, 20_000) / total)
        drawn = max(math.ceil(share * len(episodes)), 10)
        self._scale = math.sqrt(drawn / (len(episodes) - 1))
        self._samples = [
            Counts.of(hmm.refitted(rng.choice(episodes, drawn), _PASSES)) for _ in range(_SAMPLES)
        ]

    def fitted(self, policy: FinitePolicy, horizon: int | None) -> float:
        """A policy's value in the model itself."""
        return self._value(self._counts, policy, horizon, 0, self._worst)

    def estimate(
        self, plan: FinitePolicy, planner: Callable[[Counts], FinitePolicy], horizon: int | None
    ) -> Estimate:
        """The value of the plan that a planner has made in the model, and its interval."""
        steps, fitted = self._steps, self.fitted(plan, horizon)

        def value(counts: Counts, policy: FinitePolicy = plan) -> float:
            return self._value(counts, policy, horizon, 0, fitted)

        gains = [value(fold) - value(fold, planner(others)) for fold, others in self._folds]
        optimism = max(float(np.mean(gains)), 0)
        discount, cut = self._discount, _cut(self._discount, horizon)
        longest = cut if discount == 1 else (1 - discount**cut) / (1 - discount)
        least, most = longest * steps.reward.min(), longest * steps.reward.max()
        is_rare = self._counts.visits < _KNOWN
        values = [fitted, value(self._larger), value(self._sharper)]
        values += [self._value(self._counts, plan, horizon, is_rare, x) for x in (least, most)]
        noise = _T * self._scale * float(np.std([*map(value, self._samples)], ddof=1))
        low, high = max(min(values) - optimism - noise, least), min(max(values) + noise, most)
        unseen = max(abs(low), abs(high)) / len(steps.lengths)  # one more episode may differ
        estimate = float(np.clip(fitted - optimism, low, high))
        return Estimate(estimate, float(low - unseen), float(high + unseen))

    def _value(
        self,
        counts: Counts,
        policy: FinitePolicy,
        horizon: int | None,
        unknown: Any,
        instead: float,
    ) -> float:
        model = counts.model(self._discount, unknown, instead)
        cut = _cut(self._discount, horizon)
        if getattr(policy, "size", 1) * model.underlying.n_expanded <= _EXACT or cut > _LONG:
            return analysis.evaluate(model, policy, horizon)
        return _simulated(model, policy, cut)


def _simulated(model: Model, policy: FinitePolicy, horizon: int) -> float:
    played = Episodes.collect(ModelEnv(model, horizon=horizon), _SIMULATED + horizon, policy)
    end = played.offsets[-2]  # the last episode is cut short
    time = np.arange(end) - played.offsets[groups_of(played.offsets)[:end]]
    return float(played.rewards[:end] @ model.discount**time / (len(played) - 1))


def _cut(discount: float, horizon: int | None) -> int:
    """The steps after which nothing counts, or next to nothing."""
    fades = math.inf if discount == 1 else math.ceil(math.log(1e-6) / math.log(max(discount, 1e-6)))
    return int(min(fades, horizon or math.inf))
