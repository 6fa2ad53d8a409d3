"""Counter-based random numbers: each is a hash of the seed, its purpose and a counter.

No generator has a state, so the readable loop and the kernel draw the same numbers, in any order
and in any grouping of seeds. Seed and counter are hashed apart before they are combined. Otherwise
one seed's stream would be another's, shifted or permuted.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committed_gym._support.checks import Floats
from committed_gym._support.sampling import GOLDEN, UNIT, mix

ACTION, TRANSITION, START, TABLE, TRAINING_ENV, SCORING_ENV, LIBRARY = range(7)
_PURPOSES = 8
_SALT = np.uint64(0xD1B54A32D192ED03)

#: Seeds are whole numbers from 0 to this.
MAX_SEED = 2**63 - 1


def keys_of(seeds: Sequence[int] | NDArray[Any]) -> NDArray[np.uint64]:
    """A different key for each seed."""
    keys: NDArray[np.uint64] = mix(mix(np.array(seeds, dtype=np.uint64) + GOLDEN) ^ _SALT)
    return keys


def word(key: Any, purpose: int, counter: Any) -> Any:
    """64 random bits, for arrays that broadcast or, compiled, for one key and counter."""
    return mix(key ^ mix(np.uint64(counter * _PURPOSES + purpose) * GOLDEN))


def high(bits: Any) -> Any:
    """A word's upper half, as a uniform number below 1."""
    return np.int64(bits >> np.uint64(32)) * UNIT


def low(bits: Any) -> Any:
    """A word's lower half, as a uniform number below 1."""
    return np.int64(bits & np.uint64(0xFFFFFFFF)) * UNIT


def derived_seed(seed: int, purpose: int, counter: int = 0) -> int:
    """A seed below 2^31 for another library's generator."""
    return int(word(keys_of([seed]), purpose, np.array([counter]))[0]) >> 33


def normals(keys: NDArray[np.uint64], count: int) -> Floats:
    """`count` standard normal numbers for each key, by the method of Box and Muller."""
    bits = word(keys[:, None], TABLE, np.arange(count))
    values: Floats = np.sqrt(-2 * np.log(high(bits) + UNIT / 2)) * np.cos(2 * np.pi * low(bits))
    return values
