"""Exact scores for finite policies. Many seeds share a table, and each is scored only once."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from committed_gym.model import Model
from committed_gym.policies import Controller, FinitePolicy, TablePolicy, greedy
from committed_gym.policies.finite import is_finite
from committed_gym.policies.table import evenly
from committed_gym.task import TaskInfo
from committed_gym.utils.checks import Floats
from committed_gym.utils.limits import MAX_TRANSITIONS
from committed_gym.wrappers.commit import committed

#: A row of bits for each policy, one for each (feature, action) that is greedy.
Codes: TypeAlias = NDArray[np.uint64]

_CACHE_BYTES = 5 * 10**7


def is_exact(policy: object, task: TaskInfo) -> bool:
    """Whether a policy that fits a task can be scored without playing it."""
    if not is_finite(policy):
        return False
    if isinstance(policy, Controller) and task.model is not None and policy.size > 1:
        return _can_evaluate(policy.size, task.model)
    return task.model is not None or (task.beneath_commit is not None and is_reactive(policy))


def _can_evaluate(size: int, model: Model) -> bool:
    """Whether a controller's transitions on a model are within the limit of `Evaluator`."""
    from committed_gym.analysis.solvers.values import Evaluator

    most = 10 * MAX_TRANSITIONS // size
    quick = model.underlying.n_expanded + model.n_states <= most // 2
    return quick or len(Evaluator(model).process.target) <= most


def is_reactive(policy: object) -> bool:
    """Whether a policy is known to have no memory."""
    return isinstance(policy, FinitePolicy) and not (
        isinstance(policy, Controller) and policy.size > 1
    )


def encode(q: Floats, model: Model | None = None) -> Codes:
    """The greedy legal actions of each table in a stack. A table that has diverged has none."""
    legal = model.legal if model is not None and model.has_illegal_actions else None
    chosen, cells = greedy(q, legal).reshape(len(q), -1), q[0].size
    if not math.isfinite(q.min()) or not math.isfinite(q.max()):
        chosen &= np.isfinite(q.max(axis=2)).all(axis=1)[:, None]
    padded = np.zeros((len(q), -(-cells // 64) * 64), dtype=bool)
    padded[:, :cells] = chosen
    return np.packbits(padded, bitorder="little").view(np.uint64).reshape(len(q), -1)


def finite(returns: Any) -> Any:
    """`returns`, unless rewards have overflowed or were no numbers."""
    if not np.isfinite(returns).all():
        raise FloatingPointError(
            f"a return came out as {np.abs(returns).max()}: rewards must sum to a finite number"
        )
    return returns


class Scorer:
    """Returns within the horizon of a task that has a model, or `Commit` around one."""

    def __init__(self, task: TaskInfo) -> None:
        from committed_gym.analysis.solvers.values import Evaluator

        model = task.model or (task.beneath_commit and committed(task.beneath_commit))
        assert model is not None
        assert task.horizon is not None
        self._shape, self._horizon = (model.n_features, model.n_actions), task.horizon
        self._model, self._evaluator = model, Evaluator(model)
        self._known: dict[bytes, float] = {}
        self._at_once = 32 * max(1, 30_000 // model.underlying.n_expanded)

    def tables(self, codes: Codes, pause: Callable[[], Any] = int) -> Floats:
        """Score codes of shape (checkpoints, seeds, words). `pause` may raise to stop the work."""
        changed = np.ones(codes.shape[:2], dtype=bool)
        changed[1:] = (codes[1:] != codes[:-1]).any(axis=2)
        words, width = codes[changed], 8 * codes.shape[2]
        rows = words if width == 8 else words.view(f"V{width}")
        distinct, which = np.unique(rows.ravel(), return_inverse=True)
        keys = distinct.view(f"V{width}").tolist()
        scores = np.array([self._known.get(key, np.nan) for key in keys])
        missing = np.flatnonzero(np.isnan(scores))
        for first in range(0, len(missing), self._at_once):
            pause()
            batch = missing[first : first + self._at_once]
            scores[batch] = finite(
                self._evaluator.tables(self._decode(distinct[batch]), self._horizon)
            )
            if len(self._known) * (width + 200) < _CACHE_BYTES:
                self._known.update((keys[i], scores[i]) for i in batch.tolist())
        # Where a seed's policy has not changed, its last score stands.
        latest = np.maximum.accumulate(changed * changed.cumsum().reshape(changed.shape)) - 1
        found: Floats = scores[which[latest]]
        return found

    def policies(self, policies: Sequence[FinitePolicy], pause: Callable[[], Any] = int) -> Floats:
        """Score policies of any finite kind."""
        scores = np.empty(len(policies))
        for first in range(0, len(policies), self._at_once):
            pause()
            part = slice(first, first + self._at_once)
            forms = [policy.on_model(self._model) for policy in policies[part]]
            scores[part] = finite(self._evaluator.controllers(forms, self._horizon))
        return scores

    def _decode(self, codes: NDArray[Any]) -> Floats:
        bits = np.unpackbits(codes.view(np.uint8).reshape(len(codes), -1), 1, bitorder="little")
        return evenly(bits[:, : math.prod(self._shape)].reshape(-1, *self._shape) > 0)


def compact(policy: Any, task: TaskInfo) -> Any:
    """What is kept of a checkpoint's policy until it is scored: of a table, only its bits."""
    model = task.model or task.beneath_commit
    assert model is not None
    return (
        encode(policy.q[None, : model.n_features], model)[0]
        if type(policy) is TablePolicy
        else policy
    )
