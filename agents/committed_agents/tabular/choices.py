"""Greedy and ε-greedy choices from a row of action values, for Python, numba and the lanes."""

from typing import Any

import numpy as np


def highest(values: Any) -> float:
    """The largest value of a short row, sooner than `values.max()` finds it."""
    best: float = values[0]
    for action in range(1, len(values)):
        value = values[action]
        best = value if value > best else best
    return best


def epsilon_greedy(values: Any, explore: bool, pick: float) -> int:
    """Any action if `explore`, and otherwise a best one. `pick`, from 0 up to 1, says which."""
    bar = -np.inf if explore else highest(values)
    candidates = 0.0
    for action in range(len(values)):
        candidates += 0.0 if values[action] < bar else 1.0
    # Counting, unlike searching, needs no branch that the processor could guess wrong.
    choice, passed, goal = 0, 0.0, pick * candidates
    for action in range(len(values) - 1):
        passed += 0.0 if values[action] < bar else 1.0
        choice += passed <= goal
    return choice


def drawn(chances: Any, pick: float) -> int:
    """The action that `pick`, from 0 up to 1, selects from a row of chances."""
    choice, passed = 0, 0.0
    for action in range(len(chances) - 1):
        passed += chances[action]
        choice += 1 if passed <= pick else 0
    return choice
