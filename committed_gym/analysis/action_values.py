"""Bounds on the best return after each action, from a belief b with h steps left.

    Q*_h(b, a) = Σ_s b(s) R(s, a) + γ Σ_o Pr(o | b, a) V*_{h-1}(τ(b, a, o))

The second sum is the history optimum of the same model, started where a leads from b. A choice
loses V*_h(b) - Q*_h(b, a). The discounted sum of those losses has the mean V* - V^π.
"""

from typing import NamedTuple

import numpy as np

from committed_gym.analysis.optima.history import search_histories
from committed_gym.analysis.optima.optimum import Optimum
from committed_gym.analysis.solvers.tolerance import ROUNDING
from committed_gym.model import Model
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import expand, sums_by


class ActionValues(NamedTuple):
    """Bounds on Q* for each action. They are -inf for an illegal one.

    Attributes:
        certified: Whether an action's bounds meet.
        same: For each action, the first whose outcomes are the same.
    """

    lower: Floats
    upper: Floats
    certified: Bools
    same: Ints

    @property
    def candidates(self) -> Ints:
        """The actions that no other is known to beat."""
        scale = np.abs(self.lower[np.isfinite(self.lower)]).max(initial=0)
        return np.flatnonzero(self.upper >= self.lower.max() - ROUNDING * scale)

    @property
    def settled(self) -> bool:
        """Whether all the candidates are known to be best."""
        candidates = self.candidates
        return len(set(self.same[candidates])) == 1 or bool(self.certified[candidates].all())

    def lost(self, action: int) -> tuple[float, float]:
        """Bounds on V* - Q* for an action. An illegal one does what the first legal one does."""
        if self.upper[action] == -np.inf:
            action = int(np.argmax(self.upper > -np.inf))
        if self.settled and action in self.candidates:
            return 0.0, 0.0
        others = self.same != self.same[action]
        least = self.lower[others].max() - self.upper[action]
        return max(0.0, float(least)), float(self.upper[others].max() - self.lower[action])


def action_values(model: Model, belief: Floats, steps: int, seconds: float | None) -> ActionValues:
    """Q* at a belief over `model.states`, with `steps` left, and `seconds` for each search."""
    own, states, count = model.underlying, np.flatnonzero(belief), model.n_actions
    lower, upper = np.full((2, count), -np.inf)
    values = ActionValues(lower, upper, np.ones(count, bool), np.arange(count))
    futures: dict[bytes, Optimum] = {}
    firsts: dict[tuple[float, bytes], int] = {}
    for action in range(count) if own.legal is None else np.flatnonzero(own.legal[states[0]]):
        rows = states * count + action
        source, edge = expand(own.joint_offsets[rows], own.joint_offsets[rows + 1])
        probability = belief[states][source] * own.joint.probability[edge]
        reward = float(probability @ own.joint.reward[edge])
        start = sums_by(own.joint.next_state[edge], probability, model.n_states + 1)[:-1]
        values.lower[action] = values.upper[action] = reward
        support = np.flatnonzero(start)
        key = support.tobytes() + start[support].tobytes()
        values.same[action] = firsts.setdefault((reward, key), int(action))
        if steps > 1 and (weight := model.discount * start.sum()) > 0:
            if key not in futures:
                begun = model.replace(start=start / start.sum())
                futures[key] = search_histories(begun, seconds=seconds, horizon=steps - 1)
            values.lower[action] += weight * futures[key].value
            values.upper[action] += weight * futures[key].upper_bound
            values.certified[action] = futures[key].certified
    return values
