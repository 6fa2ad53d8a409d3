"""The best controller so far, with its exact value."""

import math
from typing import NamedTuple

import numpy as np

from committed_gym.analysis.optima.controllers.pomdp import (
    TURN,
    Pomdp,
    induced_chain,
    pairs_after,
    start_of,
)
from committed_gym.analysis.solvers.chains import reachable, state_values
from committed_gym.analysis.solvers.clock import check_time
from committed_gym.analysis.solvers.horizons import LONG, return_within, returns_side_by_side
from committed_gym.analysis.solvers.induction import long_return
from committed_gym.analysis.solvers.process import Process, is_deterministic
from committed_gym.analysis.solvers.tolerance import lowest_tie
from committed_gym.analysis.solvers.values import representable
from committed_gym.utils.checks import Ints

# A chain of so few states is quick to evaluate at any horizon.
_SMALL = 30


class Incumbent(NamedTuple):
    """A table x(o, m) with no free variable, its value, and its expected sum of |reward|."""

    table: Ints
    value: float
    value_scale: float

    @property
    def size(self) -> int:
        """The number of memory states."""
        return int(self.table.shape[1])

    @property
    def threshold(self) -> float:
        """The highest value that ties with this one."""
        return -lowest_tie(-self.value, self.value_scale if math.isfinite(self.value_scale) else 0)

    def padded(self, size: int) -> "Incumbent":
        """The same controller, with more memory states that it never enters."""
        if size == self.size:
            return self
        table = np.tile(np.arange(size), (len(self.table), 1))
        table[:, : self.size] = self.table // self.size * size + self.table % self.size
        return self._replace(table=table)


def better(pomdp: Pomdp, horizon: int | None, table: Ints, best: Incumbent | None) -> Incumbent:
    """Evaluate a controller. It replaces `best` if it wins by more than a tie."""
    check_time(len(pomdp.pair) * table.shape[1] // pomdp.actions)
    chain = induced_chain(pomdp, table.shape[1], table.ravel(), table.ravel())[0]
    value = representable(_value(chain, horizon))
    if best is not None and value <= best.threshold:
        return best
    # The value scale only sets a tolerance, which fewer steps make stricter.
    if horizon is not None and len(chain.stopping) > _SMALL and not is_deterministic(chain.offsets):
        horizon = min(horizon, 1 + 10 * TURN // len(chain.target))
    value_scale = _value(chain._replace(reward=np.abs(chain.reward)), horizon)
    return Incumbent(table.copy(), value, value_scale)


def _value(chain: Process, horizon: int | None) -> float:
    if horizon is None:
        return float(state_values(chain, len(chain.stopping) - 1)[0][-1])
    if horizon > LONG:
        return long_return(chain, horizon)
    if is_deterministic(chain.offsets):
        return float(return_within(chain, horizon))
    labels = np.zeros(len(chain.stopping) - 1, dtype=np.int64)
    return float(returns_side_by_side(chain, labels, np.ones((1, 1, 1, 1)), horizon)[0])


def keeping_memory(pomdp: Pomdp, best: Incumbent) -> Incumbent:
    """The same controller, with m' = m wherever m' does not affect its behaviour.

    A learner that explores under `Controller.wrap` reaches those (o, m), and must not forget there.
    """
    size, table = best.size, best.table.ravel()
    chain, index = induced_chain(pomdp, size, table, table)
    reached = reachable(chain, np.ones(len(chain.stopping), dtype=bool))[index].reshape(-1, size)
    actions, memories = np.divmod(best.table, size)
    rows = pomdp.state[:, None] * pomdp.width + actions[pomdp.observation]
    afterstates = np.unique((rows * size + memories[pomdp.observation])[reached])
    row, memory = np.divmod(np.append(afterstates, start_of(pomdp, size)), size)
    matters = np.zeros(best.table.shape, dtype=bool)
    by_memory = np.split(row[np.argsort(memory)], np.bincount(memory).cumsum()[:-1])
    for m, taken in enumerate(by_memory):
        pair = pairs_after(pomdp, taken)
        goes_on = pomdp.offsets[rows[pair, m] + 1] > pomdp.offsets[rows[pair, m]]
        matters[pomdp.observation[pair[goes_on]], m] = True
    return best._replace(table=actions * size + np.where(matters, memories, np.arange(size)))
