"""How the exact solvers' time grows with the states."""

from functools import partial

import numpy as np

from committed_gym import analysis, model_of
from timings.clock import duration, make, side_by_side

SIZES = 1000, 10_000, 100_000
HEADER = "states", *(f"{size:,}" for size in SIZES)


def uniform(model):
    return np.full((model.n_features, model.n_actions), 1 / model.n_actions)


JOBS = {
    "evaluate": lambda model: analysis.evaluate(model, uniform(model)),
    "mdp_value": analysis.mdp_value,
    "q_limit": lambda model: analysis.q_limit(model, uniform(model)),
    "td_values": lambda model: analysis.td_values(model, uniform(model), 0.5),
    "lambda_discrepancy": lambda model: analysis.lambda_discrepancy(model, uniform(model)),
}


def rows():
    models = [model_of(make("MemoryTMaze", length=size // 2)) for size in SIZES]
    for name, job in JOBS.items():
        times = side_by_side(*(partial(job, model) for model in models), repeats=3)
        yield f"`{name}`", *map(duration, times)
