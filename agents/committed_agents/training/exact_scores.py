"""Exact scores for greedy tables. Many seeds share a policy, and each is scored only once."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from committed_gym._support.checks import Bools, Floats
from committed_gym._support.compiled import jit
from committed_gym.analysis.optima.reactive import optimal_reactive
from committed_gym.analysis.solvers.values import Evaluator
from committed_gym.model import Model

#: A row of bits for each policy, one for each (feature, action) that is greedy.
Codes: TypeAlias = NDArray[np.uint64]

#: A policy is optimal if its value is within this share of max(1, |v|) of the best value v.
OPTIMAL_WITHIN = 1e-6
# The search may solve this many MDPs, and fewer of large ones. It never looks at the clock.
_NODES, _SEARCH_WORK = 2000, 400_000
_CACHE_BYTES = 5 * 10**7

_BEST: dict[str, float | None] = {}


def best_value(model: Model) -> float | None:
    """The best reactive value, if it is finite and a small search can certify it."""
    if model.fingerprint not in _BEST:
        nodes = min(_NODES, max(1 + 2 * model.n_actions, _SEARCH_WORK // len(model.row)))
        optimum = optimal_reactive(model, nodes, seconds=None)
        _BEST[model.fingerprint] = optimum.value if optimum.known else None
    return _BEST[model.fingerprint]


@jit
def encode(q: Floats) -> Codes:
    """The greedy actions of each table in a stack. A table that has diverged has none."""
    tables, features, actions = q.shape
    codes = np.zeros((tables, (features * actions + 63) // 64), np.uint64)
    for table in range(tables):
        sound = True
        for feature in range(features):
            best = -np.inf
            for action in range(actions):
                best = max(best, q[table, feature, action])
                sound &= q[table, feature, action] < np.inf
            sound &= best > -np.inf
            for action in range(actions):
                bit = feature * actions + action
                greedy = np.uint64(q[table, feature, action] == best)
                codes[table, bit >> 6] |= greedy << np.uint64(bit & 63)
        for word in range(codes.shape[1]):
            codes[table, word] *= np.uint64(sound)
    return codes


class Scorer:
    """The return within `horizon` of encoded policies, and whether their value is `best`."""

    def __init__(self, model: Model, horizon: int, best: float | None) -> None:
        self.model, self.horizon, self.best = model, horizon, best
        self._evaluator = Evaluator(model)
        self._known: dict[bytes, tuple[float, bool]] = {}
        self._at_once = 32 * max(1, 30_000 // len(model.row))

    def __call__(self, codes: Codes, pause: Callable[[], Any] = int) -> tuple[Floats, Bools]:
        """Score codes of shape (checkpoints, seeds, words). `pause` may raise to stop the work."""
        changed = np.ones(codes.shape[:2], dtype=bool)
        changed[1:] = (codes[1:] != codes[:-1]).any(axis=2)
        words, width = codes[changed], 8 * codes.shape[2]
        rows = words if width == 8 else words.view(f"V{width}")
        distinct, which = np.unique(rows.ravel(), return_inverse=True)
        keys = distinct.view(f"V{width}").tolist()
        scores = [self._known.get(key) for key in keys]
        missing = [i for i, score in enumerate(scores) if score is None]
        for first in range(0, len(missing), self._at_once):
            pause()
            batch = missing[first : first + self._at_once]
            for i, score in zip(batch, self._evaluate(distinct[batch]), strict=True):
                scores[i] = score
                if len(self._known) * (width + 200) < _CACHE_BYTES:
                    self._known[keys[i]] = score
        # Where a seed's policy has not changed, its last score stands.
        latest = np.maximum.accumulate(changed * changed.cumsum().reshape(changed.shape)) - 1
        returns, optimal = np.array(scores).T
        return returns[which[latest]], optimal.astype(bool)[which[latest]]

    def _evaluate(self, codes: NDArray[Any]) -> list[tuple[float, bool]]:
        features, actions = self.model.n_features, self.model.n_actions
        bits = np.unpackbits(codes.view(np.uint8).reshape(len(codes), -1), 1, bitorder="little")
        greedy = bits[:, : features * actions].reshape(-1, features, actions).astype(np.float64)
        policies = greedy / np.einsum("pfa->pf", greedy)[..., None]
        returns, settled = self._evaluator.returns(policies, self.horizon)
        optimal = np.zeros(len(codes), dtype=bool)
        if self.best is not None:
            slack = OPTIMAL_WITHIN * max(1.0, abs(self.best))
            unsure = ~settled & (np.abs(returns - self.best) <= self._tail() + 2 * slack)
            values = returns.copy()
            if unsure.any():
                values[unsure] = self._evaluator.values(policies[unsure])
            optimal = np.abs(values - self.best) <= slack
        return list(zip(returns.tolist(), optimal.tolist(), strict=True))

    def _tail(self) -> float:
        """The most that the steps after the horizon can add to a return, or take from it."""
        discount, largest = self.model.discount, float(np.abs(self.model.reward).max())
        return math.inf if discount == 1 else largest * discount**self.horizon / (1 - discount)
