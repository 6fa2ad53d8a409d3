"""Committed Q's whole `train` call, for each step of each seed, beside plain numba loops."""

from functools import partial

from committed_agents import CommittedQ, train
from committed_gym import ModelEnv, model_of
from random_models import random_model
from timings import plain_loops
from timings.clock import make, versus

HEADER = "env", "seeds", "ours", "numba loop", "ratio"
STEPS = 10**8  # of all seeds together, or a tenth as many for one


def rows():
    small = ModelEnv(random_model(7, 20, 6, 3))
    for name, env, seeds in (
        ("corridor", make("Corridor"), 2000),
        ("Sutton's maze", make("SuttonMaze"), 500),
        ("random, 1,000 features", ModelEnv(random_model(7, 2000, 1000, 4)), 100),
        ("random, 6 features", small, 1000),
        ("random, 6 features", small, 1),
    ):
        steps = STEPS // max(seeds, 10)
        loop = partial(plain_loops.any_model, model_of(env), env.horizon, True, seeds, steps)
        if name == "corridor":
            loop = partial(plain_loops.corridor, 10, True, seeds, steps)
        ours = partial(train, CommittedQ(), env, steps, seeds, workers=1)
        yield name, *versus(f"{seeds:,}", ours, loop, steps * seeds, 2)
