"""Observations as vectors for a network."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from committed_gym._support.checks import Floats, Ints

Vector = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Inputs:
    """Standardises the numbers of a `Box`, and makes discrete observations one-hot.

    Attributes:
        shift, scale: For each entry of the vector.
        places: For each discrete number, where its value 0 would go. Empty for a `Box`.
        limit: The largest size of an entry.
    """

    shift: Floats
    scale: Floats
    places: Ints
    limit: float = np.inf

    @classmethod
    def of(cls, space: spaces.Space[Any], agent: str = "a deep agent") -> Self:
        """Inputs that leave a space's numbers as they are."""
        if isinstance(space, spaces.Box):
            size, places = int(np.prod(space.shape)), np.empty(0, dtype=np.int64)
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            size, places = int(counts.sum()), counts.cumsum() - counts - np.ravel(space.start)
        else:
            raise ValueError(
                f"{agent} needs Box, Discrete or MultiDiscrete observations, got {space}. "
                "Gymnasium's FlattenObservation makes a Box of most others"
            )
        return cls(np.zeros(size), np.ones(size), places)

    def __len__(self) -> int:
        return len(self.shift)

    def fitted(self, raw: Floats) -> Self:
        """Inputs that standardise these rows of raw observations."""
        return self if len(self.places) else type(self)(*moments(raw), self.places)

    def __call__(self, raw: Floats) -> Vector:
        """The vector of a raw observation, or of each row of them."""
        if len(self.places) == 0:
            scaled = (raw - self.shift) / self.scale
            limited = scaled if self.limit == np.inf else scaled.clip(-self.limit, self.limit)
            return limited.astype(np.float32)
        vectors = np.zeros((*raw.shape[:-1], len(self)), dtype=np.float32)
        hot = raw.astype(np.int64) + self.places
        vectors[hot if hot.ndim == 1 else (np.arange(len(hot))[:, None], hot)] = 1
        return vectors


def raw_observation(observation: Any) -> Floats:
    """A flat copy of an observation."""
    raw = np.array(observation, dtype=np.float64).ravel()
    if not math.isfinite(raw.dot(raw)):
        raise ValueError(f"the env showed an observation that is not finite: {observation}")
    return raw


def moments(rows: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each column. A constant one is scaled by its size."""
    mean, constant = rows.mean(axis=0), np.ptp(rows, axis=0) == 0
    return mean, np.where(constant, np.where(mean == 0, 1, np.abs(mean)), rows.std(axis=0))
