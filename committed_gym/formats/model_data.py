"""What a writer may read from a `Model`, which sits above the formats and cannot be imported."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from committed_gym._support.checks import Floats, Ints


@dataclass(frozen=True)
class ModelData(Protocol):
    """The attributes of `Model` of the same names. The dataclass marks them as read-only."""

    state: Ints
    action: Ints
    probability: Floats
    next_state: Ints
    reward: Floats
    row: Ints
    start: Floats
    features: Ints
    discount: float
    default_horizon: int
    n_states: int
    n_actions: int
    n_features: int
    terminal: int
    state_names: Sequence[str] | None
    feature_names: Sequence[str] | None
    action_names: Sequence[str] | None
