"""Rules over arrays give the model that the same rules give one state at a time."""

import itertools

import numpy as np
import pytest

from committed_gym import Model
from committed_gym.formats.array_dynamics import read_array_dynamics


@pytest.mark.parametrize("seed", range(12))
def test_the_numbering_is_that_of_from_dynamics(seed):
    random, actions, seen = np.random.default_rng(seed), [0, 1, 2], list("abcde")
    states, table = list(itertools.product(range(7), range(5))), (7, 5, 4, 2)
    share = random.choice([0, 0.3, 1], table, p=[0.4, 0.2, 0.4])
    x, y, reward, shown = (random.integers(n, size=table) for n in (7, 5, 3, 4))
    ends = random.random(table) < 0.4

    def step(state, action):
        p = share[*state, action, 0]
        places = [(*state, action, i) for i in (0, 1)]
        return [
            (q, (x[i], y[i]), reward[i], ends[i]) for q, i in zip((p, 1 - p), places, strict=True)
        ]

    def observe(state, action):
        place = *state, 3 if action is None else action, 1
        return [(share[place], shown[place] + 1), (1 - share[place], 0)]

    start, renumber = np.zeros((7, 5)), seed % 2 == 0
    start[1, 2], start[4, 0] = 0.25, 0.75
    made = Model(**read_array_dynamics(start, step, observe, states, actions, seen, renumber))
    wanted = Model.from_dynamics(
        {(1, 2): 0.25, (4, 0): 0.75},
        step,
        lambda state, action: {seen[z]: p for p, z in observe(state, action)},
        actions,
        observations=None if renumber else seen,
        observe_action=True,
    )
    for name in "fingerprint", "states", "feature_names":
        assert getattr(made, name) == getattr(wanted, name)
