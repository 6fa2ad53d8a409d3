"""Takes the luck out of played episodes, by following the exact belief b through each.

An episode's *expected rewards* are Σₜ γᵗ r(bₜ, aₜ). Its *luck* is Σₜ γᵗ (V(bₜ) − E V(bₜ)), where
the expectation is over the observation of step t. If the policy sees only observations and its own
actions, the first has the return as its mean, and the second has mean 0 for any V. So the luck is a
control variate, and the difference of the two telescopes to

    V(b₀) + Σₜ γᵗ (r(bₜ, aₜ) + γ E[V(bₜ₊₁) | bₜ, aₜ] − V(bₜ)).

V is the QMDP value: V(b) = maxₐ Σₛ b(s) Q(s, a), with the MDP's Q for the steps that are left.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from committed_gym.analysis.solvers.lazy_compilation import by_edges, lazy_jit
from committed_gym.analysis.solvers.policy_iteration import action_values
from committed_gym.analysis.solvers.process import mdp_process
from committed_gym.analysis.solvers.tolerance import TAIL, TIE
from committed_gym.formats.underlying import Sensor
from committed_gym.model import Model
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import offsets_of, sums_by

# Any V will do, so its induction stops after so many edges, and keeps so many values.
_MOST_EDGES, _STEP, _MOST_VALUES = 2 * 10**8, 10_000, 10**7
# The most probabilities that are kept for episodes that begin alike.
_MOST_SHARED = 2 * 10**6
# A smaller probability is dropped, before it becomes a denormal number, which is slow.
_FAINT = 1e-200


class Pomdp(NamedTuple):
    """T, O and R over the user's states. The state after the last one is the end.

    Row `state * actions + action` has the transitions from `offsets[row]` up to `offsets[row + 1]`.
    Each arrives at a row of the sensor, which leads on to hidden states.
    """

    reward: Floats
    offsets: Ints
    arrival: Ints
    probability: Floats
    sensor_offsets: Ints
    hidden: Ints
    sensor_probability: Floats
    state_of: Ints
    discount: float


class Starts(NamedTuple):
    """b₀ after each first observation z, in the entries from `offsets[z]` to `offsets[z + 1]`."""

    offsets: Ints
    state: Ints
    probability: Floats


class BeliefReturns:
    """What is needed of a model to work out those sums.

    Attributes:
        horizon: The steps that count. Under a discount, later ones cannot change a return.
        range: The full-state optimum less the return of random play.
    """

    def __init__(self, model: Model, horizon: int) -> None:
        process, own = mdp_process(model), model.underlying
        states, actions, moves = own.n_states, own.n_actions, own.transitions
        every = np.arange(model.n_states + 2)
        sensor = own.sensor or Sensor(every, every[:-1], np.ones(model.n_states + 1))
        self._model = model
        # Copies, as numba would compile once more for arrays that are read-only.
        self._pomdp = Pomdp(
            reward=process.reward,
            offsets=offsets_of(moves.rows(actions), states * actions),
            arrival=moves.next_state.copy(),
            probability=moves.probability.copy(),
            sensor_offsets=sensor.offsets.copy(),
            hidden=sensor.hidden.copy(),
            sensor_probability=sensor.probability.copy(),
            state_of=np.append(own.state_of, states),
            discount=model.discount,
        )

        steps = max(1, min(horizon, _MOST_EDGES // int(by_edges(process) + _STEP)))
        self._stride = math.ceil(steps / max(1, _MOST_VALUES // len(process.reward)))
        legal = np.ones((states, actions)) if own.legal is None else own.legal
        uniform = np.append(legal / legal.sum(axis=1, keepdims=True), 1.0)
        best, random, tables = np.zeros(states + 1), np.zeros(states + 1), []
        for left in range(1, steps + 1):
            later, q = (best, random), action_values(process, best)
            best = np.maximum.reduceat(q, process.first[:-1])
            random = np.add.reduceat(uniform * action_values(process, random), process.first[:-1])
            last = left == steps or all(map(np.array_equal, later, (best, random)))
            if last or left % self._stride == 0:
                tables.append(np.append(q[:-1], np.zeros(actions)).reshape(-1, actions))
            if last:
                break
        start = np.append(sums_by(own.state_of, model.start, states), 0.0)
        self.range = float(max(start @ (best - random), TIE * start @ np.abs(best)))
        self._q, self.horizon = np.array(tables), horizon

        largest = float(np.abs(process.reward).max())
        if 0 < model.discount < 1 and (rest := TAIL * self.range * (1 - model.discount)) > 0:
            needed = (math.log(rest) - math.log(largest)) / math.log(model.discount)
            self.horizon = min(horizon, max(1, math.ceil(needed)))

    def sums(
        self, episodes: Sequence[Ints], most_work: float, states_seen: bool = False
    ) -> tuple[Floats, float]:
        """The sums of some episodes, unless they take over `most_work`, and the work taken.

        Args:
            episodes: The hidden states and the actions of each, in turn: s₀, a₀, s₁, ...
            most_work: About a count of multiplications.
            states_seen: Whether to follow the state in place of the belief. The means are the
                same and the work is less, but more noise is left.

        Returns:
            Three rows: the expected rewards, the luck, and the variance that the model gives the
            steps of that luck. The last is in units of `range` squared.
        """
        model, unit = self._model, self.range or 1.0
        shown = np.arange(model.n_states + 1) if states_seen else np.array(model.observations)
        histories = [np.array(episode, dtype=np.int64) for episode in episodes]
        for history in histories:
            history[::2] = shown[history[::2]]
        # In this order, episodes that begin alike follow one another, and share that work.
        order = sorted(range(len(histories)), key=lambda i: histories[i].tobytes())
        bounds = np.cumsum([0, *(len(histories[i]) for i in order)])
        flat = np.concatenate([histories[i] for i in order])

        starts, luck, variance = self._first_step(shown)
        sums = np.zeros((3, len(order)))
        tables = self._q, self._stride, self.horizon, unit
        work = _follow(self._pomdp, shown, starts, *tables, flat, bounds, sums, float(most_work))
        sums[1] += luck[flat[bounds[:-1]]]
        sums[2] += variance
        return sums[:, np.argsort(order)], work

    def _first_step(self, shown: Ints) -> tuple[Starts, Floats, float]:
        """The belief after each first observation, the luck of that, and its variance."""
        start, count = self._model.start, int(shown[-1]) + 1
        hidden = np.flatnonzero(start)
        hidden = hidden[np.argsort(shown[hidden], kind="stable")]
        seen, state = shown[hidden], self._pomdp.state_of[hidden]
        weight = sums_by(seen, start[hidden], count)
        belief = start[hidden] / weight[seen]
        values = np.max([sums_by(seen, belief * q, count) for q in self._q[-1, state].T], axis=0)
        values -= values[seen[0]]  # so that equal values leave no luck at all
        luck = values - weight @ values
        variance = weight @ np.square(luck / (self.range or 1.0))
        return Starts(offsets_of(seen, count), state, belief), luck, float(variance)


def _passes(pomdp: Pomdp, _: Ints, starts: Starts, *rest: Ints) -> float:
    steps = len(rest[4]) / 2
    return steps * 5 * min(len(pomdp.state_of), 10) + 100 * len(starts.state)


@lazy_jit(_passes)
def _follow(
    pomdp: Pomdp,
    shown: Ints,
    starts: Starts,
    q: Floats,
    stride: int,
    horizon: int,
    unit: float,
    histories: Ints,
    bounds: Ints,
    sums: Floats,
    most_work: float,
) -> float:
    """Fill `sums` for the histories z₀, a₀, z₁, ... Returns the work, and stops past the most."""
    states, actions, work = q.shape[1], q.shape[2], 0.0
    longest = 0
    for episode in range(len(bounds) - 1):
        longest = max(longest, (bounds[episode + 1] - bounds[episode]) // 2)
    # The beliefs of one episode lie end to end: bₜ from `begin[t]` up to `end[t]`, with the sums
    # so far beside it. Once that room is full, each overwrites the one before, and is not `kept`.
    room = len(starts.state) + min(_MOST_SHARED, states * longest)
    state, belief = np.empty(room + 2 * len(shown), np.int64), np.empty(room + 2 * len(shown))
    begin, end = np.zeros(longest + 1, np.int64), np.zeros(longest + 1, np.int64)
    so_far, kept = np.zeros((longest + 1, 3)), -1
    arrivals = len(pomdp.sensor_offsets)
    arriving, arrived = np.zeros(arrivals), np.empty(arrivals, np.int64)
    observations = shown[-1] + 1
    weight, possible = np.zeros(observations), np.empty(observations, np.int64)
    values, posterior = np.zeros((observations, actions)), np.zeros(states)

    for episode in range(len(bounds) - 1):
        first, steps = bounds[episode], (bounds[episode + 1] - bounds[episode]) // 2
        alike, before = 0, bounds[max(episode - 1, 0)]
        while (
            alike < min(2 * steps + 1, 2 * kept + 1)
            and histories[first + alike] == histories[before + alike]
        ):
            alike += 1
        if alike == 0:
            end[0] = 0
            for k in range(starts.offsets[histories[first]], starts.offsets[histories[first] + 1]):
                state[end[0]], belief[end[0]] = starts.state[k], starts.probability[k]
                end[0] += 1
        kept = max(alike - 1, 0) // 2
        for t in range(kept, steps):
            action, seen = histories[first + 2 * t + 1], histories[first + 2 * t + 2]
            # r(b, a), and Σₛ b(s) T(s' | s, a)
            reward, count = 0.0, 0
            for k in range(begin[t], end[t]):
                row = state[k] * actions + action
                reward += belief[k] * pomdp.reward[row]
                for move in range(pomdp.offsets[row], pomdp.offsets[row + 1]):
                    arrival, p = pomdp.arrival[move], belief[k] * pomdp.probability[move]
                    if p > _FAINT:
                        arrived[count] = arrival
                        count += arriving[arrival] == 0
                        arriving[arrival] += p
                work += 5 * (pomdp.offsets[row + 1] - pomdp.offsets[row])

            # For each observation z: Pr(z), Σ Pr(s', z) Q(s', ·), and for the one seen, Pr(s', z).
            left, branches = horizon - t - 1, 0
            table = min(max(left - 1, 0) // stride, len(q) - 1)
            begin[t + 1] = end[t + 1] = min(end[t], room)
            for i in range(count):
                arrival = arrived[i]
                reached, arriving[arrival] = arriving[arrival], 0.0
                for k in range(pomdp.sensor_offsets[arrival], pomdp.sensor_offsets[arrival + 1]):
                    p = reached * pomdp.sensor_probability[k]
                    if p > _FAINT:
                        z, s = shown[pomdp.hidden[k]], pomdp.state_of[pomdp.hidden[k]]
                        if weight[z] == 0:
                            possible[branches] = z
                            branches += 1
                        weight[z] += p
                        for a in range(actions):
                            values[z, a] += p * q[table, s, a]
                        if z == seen:
                            state[end[t + 1]] = s
                            end[t + 1] += posterior[s] == 0
                            posterior[s] += p
                    work += 5 + actions
            for k in range(begin[t + 1], end[t + 1]):
                belief[k], posterior[state[k]] = posterior[state[k]] / weight[seen], 0.0
            if end[t] <= room and kept == t:
                kept = t + 1 if end[t + 1] <= room else t

            # V after each observation, measured from V after the one that was seen.
            total, mean, square, actual = 0.0, 0.0, 0.0, values[seen, 0]
            for a in range(actions):
                actual = max(actual, values[seen, a])
            actual /= weight[seen]
            for i in range(branches):
                z = possible[i]
                best = values[z, 0]
                for a in range(actions):
                    best, values[z, a] = max(best, values[z, a]), 0.0
                value = (best / weight[z] - actual) / unit if left > 0 else 0.0
                total, mean = total + weight[z], mean + weight[z] * value
                square, weight[z] = square + weight[z] * value * value, 0.0
            mean, now = mean / total, pomdp.discount**t
            then = now * pomdp.discount
            so_far[t + 1, 0] = so_far[t, 0] + now * reward
            so_far[t + 1, 1] = so_far[t, 1] - then * mean * unit
            so_far[t + 1, 2] = so_far[t, 2] + then * then * max(square / total - mean * mean, 0.0)
            if work > most_work:
                return work
        for column in range(3):
            sums[column, episode] = so_far[steps, column]
    return work
