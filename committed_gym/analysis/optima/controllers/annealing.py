"""A heuristic for incumbents: natural policy gradient (Kakade 2001) on a stochastic controller.

With π(c | o, m) the softmax of θ(o, m, ·), and d the occupancy under π, one step is

    A(o, m, c) = Σ d(s, o, m) [Q(s, c) - V(s, o, m)] / Σ d(s, o, m)        summed over s
    θ ← keep * θ + rate * A / (the mean of |A|)

That crosses the plateaus on which changing one variable at a time gets stuck. `keep` rises from
below 1 to above it, which sharpens π until its likeliest choices are a deterministic controller.
Q and d are approximate, as they get one sweep for each step. The result is evaluated exactly.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from committed_gym.analysis.optima.controllers.incumbent import Incumbent, better
from committed_gym.analysis.optima.controllers.pomdp import (
    TURN,
    Pomdp,
    row_of,
    values_of,
    work_of_pass,
)
from committed_gym.analysis.solvers.clock import checkpoint
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.compiled import helper, jit

# The steps of a usual run, and those that count as one node. So many first only settle Q and d.
_STEPS, _NODE = 300, 10
# Evaluating a controller takes about as long as this many steps.
_EVALUATION = 50
# No logit falls further behind the largest, and no step is more than this many typical ones.
_BEHIND, _LEAP = 20.0, 3.0
# Each state counts as visited this much, so that variables which are not reached yet are ready.
_ANYWAY = 1e-9
# The order of sums is free, so that they become SIMD. All values here are finite.
_vectorised = functools.partial(helper, _nrt=False, fastmath=True)


class _Softmax(NamedTuple):
    """A stochastic controller, with the estimates that its gradient needs.

    Attributes:
        logits, probabilities, gradient: (variables, choices) θ, π, and Σ d Q.
        mass: Σ d for each variable.
        values, visits: (pairs and arrivals, size) V and d. An arrival has the d that it has yet
            to pass on.
        q, flow: (states, choices) Q, and the occupancy of each afterstate.
        change: (choices) Scratch space.
        scale: One number: a running mean of |A|.
    """

    logits: Floats
    probabilities: Floats
    gradient: Floats
    mass: Floats
    values: Floats
    visits: Floats
    q: Floats
    flow: Floats
    change: Floats
    scale: Floats


class Annealing:
    """One run after another: from a random start, or from a noisy copy of the incumbent."""

    def __init__(self, pomdp: Pomdp, horizon: int | None, best: Incumbent) -> None:
        self._pomdp, self._horizon, self._size = pomdp, horizon, best.size
        self._random = np.random.default_rng(best.size)
        self._lengths = itertools.chain([1 / 3] * 2, _luby())
        # The work of a step. A loop over few choices costs more than their number.
        loops = len(pomdp.state) * best.size + 8 * best.table.size + 2 * len(pomdp.stopping)
        self._step = work_of_pass(pomdp, best.size + 4) + (pomdp.actions * best.size + 30) * loops
        self._done: int
        self._discount: float
        self._plan: Floats  # for each step of the run, its `rate` and its `keep`
        self._begin(best)

    @property
    def table(self) -> Ints:
        """The likeliest choices of the run that is under way."""
        table: Ints = self._pi.logits.argmax(axis=1).reshape(-1, self._size)
        return table

    def take_turn(self, best: Incumbent, nodes: float) -> tuple[Incumbent, int, int]:
        """Spend at most `nodes`. Returns the incumbent, and the nodes and work that it took."""
        most = _NODE * int(min(nodes, 1 + TURN // (_NODE * self._step)))
        rates, keeps = self._plan[:, self._done : self._done + most].copy()
        _anneal(self._pomdp, self._pi, self._discount, rates, keeps, self._done)
        self._done, steps = self._done + len(rates), len(rates)
        if self._done == self._plan.shape[1]:
            best, steps = better(self._pomdp, self._horizon, self.table, best), steps + _EVALUATION
            self._begin(best)
        return best, len(rates) // _NODE, steps * self._step

    def _begin(self, best: Incumbent) -> None:
        """Draw the next run's start and settings, as no one setting suits all problems."""
        pomdp, random, length = self._pomdp, self._random, next(self._lengths)
        logits = random.normal(size=(best.table.size, pomdp.actions * best.size))
        if random.random() < 0.4:
            logits[np.arange(len(logits)), best.table.ravel()] += random.uniform(1, 5)
        self._pi, self._done, steps = _softmax(pomdp, best.size, logits), 0, round(_STEPS * length)
        rate = random.uniform(0.1, 0.4) / max(1, length) ** 0.5
        # Logits shrink at first, which keeps π random, and grow at the end.
        shrink = np.linspace(random.choice([0, 0.1, 0.5]), -random.uniform(0, 0.3), steps)
        self._plan = np.zeros((2, _NODE + steps))
        self._plan[0, _NODE:], self._plan[1] = rate, 1 - rate * np.append(np.zeros(_NODE), shrink)
        # A discount stands in for the horizon, and for how far values can look in so many steps.
        ahead = (self._horizon or np.inf) * random.uniform(1, 5), steps / random.uniform(1, 10)
        survival = 1 - float(pomdp.stopping[:-1].min())
        self._discount = min(1.0, (1 - 1 / min(ahead)) / max(survival, 1e-9))


def _luby() -> Iterator[int]:
    """1, 1, 2, 1, 1, 2, 4, ...: lengths that suit any problem (Luby, Sinclair, Zuckerman 1993)."""
    count, length = 1, 1
    while True:
        yield length
        count, length = (count + 1, 1) if count & -count == length else (count, 2 * length)


def _softmax(pomdp: Pomdp, size: int, logits: Floats) -> _Softmax:
    products, afterstates = (values_of(pomdp), size), (len(pomdp.first) - 1, logits.shape[1])
    visits, starts = np.zeros(products), slice(*pomdp.offsets[len(pomdp.stopping) - 1 :][:2])
    np.add.at(visits[:, 0], pomdp.pair[starts], pomdp.weight[starts])
    return _Softmax(
        logits=logits,
        probabilities=np.empty_like(logits),
        gradient=np.empty_like(logits),
        mass=np.empty(len(logits)),
        values=np.zeros(products),
        visits=visits,
        q=np.zeros(afterstates),
        flow=np.zeros(afterstates),
        change=np.empty(logits.shape[1]),
        scale=np.zeros(1),
    )


@jit
def _anneal(
    pomdp: Pomdp, pi: _Softmax, discount: float, rates: Floats, keeps: Floats, done: int
) -> None:
    states = len(pi.q)
    for step in range(len(rates)):
        if len(pomdp.pair) * pi.values.shape[1] > TURN:
            checkpoint()
        _normalise(pi)
        for i in range(states):
            _update(pomdp, pi, discount, i if (done + step) % 2 else states - 1 - i)
        _ascend(pi, rates[step], keeps[step])


@_vectorised
def _normalise(pi: _Softmax) -> None:
    """Turn the logits into probabilities, and clear the gradient."""
    variables, choices = pi.logits.shape
    for variable in range(variables):
        top, total = pi.logits[variable, 0], 0.0
        for choice in range(choices):
            top = max(top, pi.logits[variable, choice])
        for choice in range(choices):
            logit = pi.logits[variable, choice] = max(pi.logits[variable, choice] - top, -_BEHIND)
            # Near enough to exp(logit), and it needs no call: (1 + logit / 32) ** 32.
            probability = 1 + logit / 32
            for _ in range(5):
                probability *= probability
            pi.probabilities[variable, choice] = probability
            total += probability
        for choice in range(choices):
            pi.probabilities[variable, choice] /= total
            pi.gradient[variable, choice] = 0.0
        pi.mass[variable] = 0.0


@_vectorised
def _update(pomdp: Pomdp, pi: _Softmax, discount: float, state: int) -> None:
    """Bring one state's values and visits up to date, and add its part to the gradient."""
    size, choices = pi.values.shape[1], len(pi.change)
    for action in range(pomdp.actions):
        row, q = state * pomdp.width + action, pi.q[state, action * size :]
        for memory in range(size):
            q[memory] = pomdp.reward[row]
        for edge in range(pomdp.offsets[row], pomdp.offsets[row + 1]):
            weight, pair = discount * pomdp.weight[edge], pomdp.pair[edge]
            for memory in range(size):
                q[memory] += weight * pi.values[pair, memory]
    for choice in range(choices):
        pi.change[choice] = -pi.flow[state, choice]
    first = last = 0
    if len(pomdp.arrivals):
        first, last = pomdp.arrivals[state], pomdp.arrivals[state + 1]
    for arrival in range(first, last):
        row = row_of(pomdp, arrival)
        for edge in range(pomdp.offsets[row], pomdp.offsets[row + 1]):
            for memory in range(size):
                pi.visits[pomdp.pair[edge], memory] += (
                    pomdp.weight[edge] * pi.visits[arrival, memory]
                )
    for pair in range(pomdp.first[state], pomdp.first[state + 1]):
        for memory in range(size):
            variable, value = pomdp.observation[pair] * size + memory, 0.0
            visits = max(pi.visits[pair, memory], 0.0)
            for choice in range(choices):
                value += pi.probabilities[variable, choice] * pi.q[state, choice]
                pi.change[choice] += visits * pi.probabilities[variable, choice]
                pi.gradient[variable, choice] += (visits + _ANYWAY) * pi.q[state, choice]
            pi.values[pair, memory] = value
            pi.mass[variable] += visits + _ANYWAY
    for arrival in range(first, last):
        row = row_of(pomdp, arrival)
        for memory in range(size):
            pi.values[arrival, memory] = pi.visits[arrival, memory] = 0.0
        for edge in range(pomdp.offsets[row], pomdp.offsets[row + 1]):
            for memory in range(size):
                pi.values[arrival, memory] += (
                    pomdp.weight[edge] * pi.values[pomdp.pair[edge], memory]
                )
    for choice in range(choices):
        pi.flow[state, choice] += pi.change[choice]
    for action in range(pomdp.actions):
        row, change = state * pomdp.width + action, pi.change[action * size :]
        for edge in range(pomdp.offsets[row], pomdp.offsets[row + 1]):
            weight, pair = discount * pomdp.weight[edge], pomdp.pair[edge]
            for memory in range(size):
                pi.visits[pair, memory] += weight * change[memory]


@_vectorised
def _ascend(pi: _Softmax, rate: float, keep: float) -> None:
    """Add to each logit its advantage A, in units of the mean of |A|."""
    variables, choices = pi.logits.shape
    spread = mass = 0.0
    for variable in range(variables):
        mean = 0.0
        for choice in range(choices):
            mean += pi.probabilities[variable, choice] * pi.gradient[variable, choice]
        for choice in range(choices):
            pi.gradient[variable, choice] -= mean
            spread += pi.probabilities[variable, choice] * abs(pi.gradient[variable, choice])
        mass += pi.mass[variable]
    pi.scale[0] += (0.1 if rate else 1.0) * (spread / mass - pi.scale[0])
    for variable in range(variables):
        inverse = 1 / max(pi.scale[0] * pi.mass[variable], 1e-250)
        for choice in range(choices):
            step = min(max(pi.gradient[variable, choice] * inverse, -_LEAP), _LEAP)
            pi.logits[variable, choice] = keep * pi.logits[variable, choice] + rate * step
