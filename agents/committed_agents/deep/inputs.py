"""Observations as vectors for a network."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray

from committed_agents.deep import space_data
from committed_gym.policies.storage import Arrays, from_json, to_json
from committed_gym.utils import checks
from committed_gym.utils.checks import Bools, Floats, Ints

Vector = NDArray[np.float32]

#: Of a longer one-hot vector, entries that lie this far apart are predicted together.
MOST_FLAGS = 128


@dataclass(frozen=True, eq=False)
class Inputs:
    """Standardises the numbers of an observation, and makes its discrete parts one-hot.

    An observation first becomes a *raw* row of numbers, which is what a replay keeps.

    Attributes:
        shift, scale: For each entry of the vector.
        places: For each number of a `Discrete` or `MultiDiscrete`, where its value 0 would go.
            Empty for other spaces.
        limit: The largest size of an entry.
        composite: The space, if its observations are no arrays and Gymnasium must flatten them.
    """

    shift: Floats
    scale: Floats
    places: Ints
    limit: float = np.inf
    composite: spaces.Space[Any] | None = None

    @classmethod
    def of(cls, space: spaces.Space[Any], agent: str = "a deep agent") -> Self:
        """Inputs that leave a space's numbers as they are."""
        try:
            size = spaces.flatdim(space)
        except (NotImplementedError, ValueError):
            raise ValueError(
                f"{agent} needs observations that Gymnasium can flatten to an array, got "
                f"{checks.printable(space)[:300]}. Its FilterObservation drops parts of a Dict"
            ) from None
        places = np.empty(0, dtype=np.int64)
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            counts, starts = counts.astype(np.int64), np.ravel(space.start).astype(np.int64)
            size, places = int(counts.sum()), counts.cumsum() - counts - starts
        is_array = len(places) or isinstance(space, spaces.Box | spaces.MultiBinary)
        return cls(np.zeros(size), np.ones(size), places, composite=None if is_array else space)

    def __len__(self) -> int:
        return len(self.shift)

    @property
    def raw_size(self) -> int:
        """The numbers in a raw observation."""
        return len(self.places) or len(self.shift)

    def raw(self, observation: Any) -> Floats:
        """A flat copy of an observation."""
        flat = (
            observation if self.composite is None else spaces.flatten(self.composite, observation)
        )
        raw = np.array(flat, dtype=np.float64).ravel()
        if len(raw) != self.raw_size:
            raise ValueError(
                f"this policy takes observations of {self.raw_size} numbers, got {len(raw)}"
            )
        if not math.isfinite(raw.dot(raw)):
            raise ValueError(f"the env showed an observation that is not finite: {observation}")
        return raw

    def rows(self, observations: Any) -> Floats:
        """The raw rows of a list of observations, or of an array with one in each row."""
        if self.composite is not None:
            return np.array([self.raw(observation) for observation in observations])
        rows = np.array(observations, dtype=np.float64).reshape(len(observations), -1)
        if rows.shape[1] != self.raw_size or not math.isfinite(rows.sum()):
            for observation in observations:
                self.raw(observation)  # which names the fault
        return rows

    def stacked(self, observations: Any, count: int) -> Floats:
        """The raw rows of `count` observations that are stacked as a vector env's are."""
        if self.composite is not None:
            observations = list(iterate(batch_space(self.composite, count), observations))
        return self.rows(observations)

    def fitted(self, raw: Floats, space: spaces.Space[Any]) -> Self:
        """Inputs that standardise these raw observations, but for entries that lie from 0 to 1.

        Those are flags or probabilities. One that the rows seldom show would be blown up.
        """
        if len(self.places):
            return self
        (shift, scale), kept = moments(raw), _from_0_to_1(space)
        return replace(self, shift=np.where(kept, 0, shift), scale=np.where(kept, 1, scale))

    def __call__(self, raw: Floats) -> Vector:
        """The vector of a raw observation, or of each row of them."""
        if len(self.places) == 0:
            scaled = (raw - self.shift) / self.scale
            limited = scaled if self.limit == np.inf else scaled.clip(-self.limit, self.limit)
            return limited.astype(np.float32)
        vectors = np.zeros((*raw.shape[:-1], len(self)), dtype=np.float32)
        hot = raw.astype(np.int64) + self.places
        if hot.ndim > 1:
            np.put_along_axis(vectors, hot, 1, axis=1)
        elif all(0 <= place < len(vectors) for place in hot.tolist()):
            vectors[hot] = 1
        else:
            raise ValueError(f"the observation {raw} lies outside the policy's space")
        return vectors

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """All that a file needs."""
        arrays = {name: np.asarray(getattr(self, name)) for name in _NUMBERS}
        if self.composite is not None:
            arrays["composite"] = from_json(space_data.describe(self.composite))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The inverse of `to_arrays`."""
        shift, scale, places, limit = (arrays[name] for name in _NUMBERS)
        space = space_data.rebuild(to_json(arrays["composite"])) if "composite" in arrays else None
        return cls(shift, scale, places, float(limit), space)


_NUMBERS = ("shift", "scale", "places", "limit")


def flags(space: spaces.Space[Any]) -> Bools:
    """Which entries of a space's vector are always 0 or 1, as those of a one-hot vector are."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return np.concatenate([flags(part) for part in parts])
    whole = np.dtype(spaces.flatten_space(space).dtype).kind in "iub"
    return _from_0_to_1(space) & whole


def _from_0_to_1(space: spaces.Space[Any]) -> Bools:
    box: Any = spaces.flatten_space(space)
    inside: Bools = (box.low == 0) & (box.high == 1)
    return inside


def moments(rows: NDArray[Any]) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each column. A constant one is scaled by its size."""
    mean, constant = rows.mean(axis=0, dtype=np.float64), np.ptp(rows, axis=0) == 0
    spread = rows.std(axis=0, dtype=np.float64)
    return mean, np.where(constant, np.where(mean == 0, 1, np.abs(mean)), spread)
