"""What each search for a best policy returns."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Optimum:
    """The best policy of one kind that a search found, and how much better one could be.

    If the search had a horizon, `value` and `upper_bound` are both returns within it.

    Attributes:
        value: A floor under what `policy` earns from the start. It is exact for a finite policy.
        policy: The policy.
        certified: Whether `value` and `upper_bound` meet, so that no policy of this kind is better.
        upper_bound: No policy of this kind earns more.
        nodes: How much of its `nodes` budget the search used.
        size: The number of memory states of a controller, or None.
    """

    value: float
    policy: Any
    certified: bool
    upper_bound: float
    nodes: int = 0
    size: int | None = None

    @property
    def known(self) -> bool:
        """Whether `value` is certified and finite, so that other policies can be judged by it."""
        return self.certified and math.isfinite(self.value)
