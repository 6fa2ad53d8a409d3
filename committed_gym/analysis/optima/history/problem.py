"""The form of a model that the search over histories works on."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committed_gym._support.checks import Floats, Ints
from committed_gym._support.indexing import expand, groups_of, offsets_of
from committed_gym.analysis.solvers.chains import reachable
from committed_gym.analysis.solvers.process import Process, process_of
from committed_gym.model import Model


@dataclass(frozen=True, eq=False)
class Problem:
    """A model's reachable states, with those that have the same future merged.

    A .POMDP file's model has a state for each (state, last observation), and merging undoes that.
    So observations move from the states to the edges.

    Attributes:
        process: Each state has a choice for each action, even the root, whose choices are alike.
        seen: The observation on each edge.
        unit: The power of two by which the rewards were divided, so that their size is near 1.
    """

    process: Process
    seen: Ints
    n_actions: int
    n_features: int
    unit: float

    @property
    def root(self) -> int:
        """The last state, which stands for the moment before the first observation."""
        return len(self.process.first) - 2

    @cached_property
    def row(self) -> Ints:
        """`state * n_actions + action` of each edge."""
        return groups_of(self.process.offsets)

    @cached_property
    def survival(self) -> float:
        """The most weight that one step passes on to the next: at most the discount."""
        return 1 - min(1.0, float(self.process.leak[: -self.n_actions].min()))

    def range_within(self, steps: float) -> tuple[float, float]:
        """Crude limits on the return of `steps` steps, which may be inf, from any state."""
        rewards, weight = self.process.reward, geometric(self.survival, steps)
        low, high = float(rewards.min(initial=0)), float(rewards.max(initial=0))
        return low and low * weight, high and high * weight


def problem_of(model: Model) -> Problem:
    """Merge a model's states, and drop those that cannot occur."""
    whole, actions = process_of(model), model.n_actions
    live = np.flatnonzero(reachable(whole, np.ones(len(whole.leak), dtype=bool))[:-1])
    _, examples, kind = np.unique(_futures(whole, actions)[live], True, True)
    # Numbered in the model's order, as the hashes depend on the rewards' unit.
    kept, merged = live[np.sort(examples)], np.zeros(model.n_states, dtype=np.int64)
    merged[live] = np.searchsorted(kept, live[examples])[kind]
    rows = np.append(kept[:, None] * actions + np.arange(actions), [len(whole.leak) - 1] * actions)
    row, edge = expand(whole.offsets[rows], whole.offsets[rows + 1])
    unit = math.ldexp(0.5, math.frexp(np.abs(whole.reward[rows]).max())[1])
    process = Process(
        first=np.arange(len(kept) + 2) * actions,
        offsets=offsets_of(row, len(rows)),
        target=merged[whole.target[edge]],
        weight=whole.weight[edge],
        leak=whole.leak[rows],
        reward=whole.reward[rows] / unit,
    )
    return Problem(process, model.features[whole.target[edge]], actions, model.n_features, unit)


def geometric(ratio: float, terms: float) -> float:
    """1 + ratio + ratio² + ..., with this many terms."""
    if ratio == 0 or terms == 0:
        return float(terms > 0)
    return terms if ratio >= 1 else math.expm1(terms * math.log(ratio)) / (ratio - 1)


def hashes(keys: Ints, values: Floats | NDArray[np.uint64], offsets: Ints) -> NDArray[np.uint64]:
    """64 bits for each group of (key, value) pairs, whatever their order within it."""
    terms = _scrambled(_scrambled(keys.view(np.uint64) + np.uint64(1)) + values.view(np.uint64))
    sums = np.zeros(len(terms) + 1, dtype=np.uint64)
    np.cumsum(terms, out=sums[1:])
    return sums[offsets[1:]] - sums[offsets[:-1]]


def _futures(process: Process, actions: int) -> NDArray[np.uint64]:
    """A hash of each state's rows. A state that only starts episodes is like no later one."""
    states, rows = len(process.first) - 2, np.arange(len(process.leak) - 1)
    entered = np.bincount(process.target[: process.offsets[-2]], minlength=states) > 0
    futures = hashes(process.target, process.weight, process.offsets[:-1])
    for values in (process.reward[:-1] + 0.0, process.leak[:-1]):
        futures = _scrambled(futures + values.view(np.uint64))
    return hashes(rows % actions, futures, process.first[:-1]) + entered


def _scrambled(bits: NDArray[Any]) -> NDArray[np.uint64]:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: NDArray[np.uint64] = bits ^ (bits >> np.uint64(31))
    return mixed
