"""What a policy is worth, judged on episodes that had no say in the model or in the policy.

The model's probabilities are fitted anew to those episodes, and the estimate is the policy's value
in that model. Its 95% interval allows for four kinds of error.

    noise            the bootstrap over episodes, with Student's t
    rare rows        an action tried only a few times in a state may bring the worst or the best
                     return, as in Kearns and Singh's unknown states (Machine Learning 2002)
    missing states   the value in a model with more states, fitted to the same episodes
    true zeros       noise can only raise a probability of 0, which biases the value. So also the
                     value with the small probabilities at 0, unless the episodes refute that
"""

import math
from typing import Any, NamedTuple

import numpy as np

from committed_agents.model_based.counts import Counts
from committed_agents.model_based.hmm import Hmm
from committed_agents.model_based.search import beats, has_room
from committed_gym import Episodes, Model, ModelEnv, analysis
from committed_gym.policies import FinitePolicy
from committed_gym.utils.checks import Ints
from committed_gym.utils.indexing import groups_of

# The bootstrap's samples, and the 97.5% point of Student's t for so many.
_SAMPLES, _T = 20, 2.093
# An action is known in a state after this many tries.
_KNOWN = 10
# A probability below this may truly be 0.
_SMALL = 0.08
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
    """Models of some episodes that a fitted model has not seen.

    Args:
        worst: The return after an action that those episodes do not show.
    """

    def __init__(self, hmm: Hmm, episodes: Ints, discount: float, worst: float, seed: int) -> None:
        steps, rng = hmm.layout.steps, np.random.default_rng(seed)
        self._steps, self._episodes, self._discount, self._worst = steps, episodes, discount, worst
        cost, total = hmm.cost(), steps.lengths[episodes].sum()
        self._hmm = hmm.refitted(episodes, int(np.clip(10 * _WORK / cost / total, 3, 50)))
        self._counts = Counts.of(self._hmm)
        larger = self._hmm
        for _ in range(2):
            if has_room(larger) and (larger is self._hmm or larger.visits.size <= 32):
                larger = larger.split(rng).trained(episodes, min(30 * total, 200_000), rng)
        self._larger = Counts.of(larger.refitted(episodes, 2))
        sharper = self._hmm.sharpened(_SMALL).refitted(episodes, 3)
        is_refuted = beats(self._hmm.losses(episodes), sharper.losses(episodes), 2)
        self._sharper = self._counts if is_refuted else Counts.of(sharper)
        # A large log is resampled in part, and the spread is scaled to the whole.
        share = 1 if hmm.size == 1 else min(1, max(_WORK / _PASSES / cost, 20_000) / total)
        drawn = min(len(episodes), max(math.ceil(share * len(episodes)), 10))
        self._scale = math.sqrt(drawn / max(len(episodes) - 1, 1))
        self._samples = [
            Counts.of(self._hmm.refitted(rng.choice(episodes, drawn), _PASSES))
            for _ in range(_SAMPLES)
        ]

    def value(self, policy: FinitePolicy, horizon: int | None) -> float:
        """The estimate alone."""
        return self._value(self._counts, policy, horizon, 0, self._worst)

    def estimate(self, policy: FinitePolicy, horizon: int | None) -> Estimate:
        """The estimate and its interval."""
        steps, value = self._steps, self.value(policy, horizon)
        discount, cut = self._discount, _cut(self._discount, horizon)
        longest = cut if discount == 1 else (1 - discount**cut) / (1 - discount)
        least, most = longest * steps.reward.min(), longest * steps.reward.max()
        unknown = self._counts.visits < _KNOWN
        values = [
            value,
            self._value(self._counts, policy, horizon, unknown, least),
            self._value(self._counts, policy, horizon, unknown, most),
            self._value(self._larger, policy, horizon, 0, value),
            self._value(self._sharper, policy, horizon, 0, value),
        ]
        samples = [self._value(counts, policy, horizon, 0, value) for counts in self._samples]
        noise = _T * self._scale * float(np.std(samples, ddof=1))
        low, high = max(min(values) - noise, least), min(max(values) + noise, most)
        if len(self._episodes) < _KNOWN:  # the start is such a row too
            low, high = least, most
        unseen = max(abs(low), abs(high)) / len(self._episodes)  # one more episode may differ
        return Estimate(value, float(min(low, value) - unseen), float(max(high, value) + unseen))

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
