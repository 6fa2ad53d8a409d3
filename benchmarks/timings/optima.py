"""`optimal_reactive` on random models, beside enumeration and a mixed-integer program."""

import itertools

import numpy as np
from scipy import optimize, sparse

from committed_gym import analysis
from committed_gym.analysis.solvers.values import Evaluator
from random_models import random_model
from timings.clock import versus

HEADER = "reference, and features × actions", "ours", "its time", "ratio"


def enumerate_all(model):
    """The best value, by the package's own compiled evaluation of every policy."""
    policies = list(itertools.product(range(model.n_actions), repeat=model.n_features))
    return Evaluator(model).tables(np.eye(model.n_actions)[np.array(policies)], None).max()


def milp(model):
    """The best value, over discounted occupancies with a binary variable for each choice."""
    rows, pairs = model.n_states * model.n_actions, model.n_features * model.n_actions
    moves = sparse.csr_array(
        (model.probability, (model.next_state, model.row)), (model.n_states + 1, rows)
    )
    ones = np.ones((1, model.n_actions))
    flow = sparse.kron(sparse.eye_array(model.n_states), ones) - model.discount * moves[:-1]
    labels = (model.features[:, None] * model.n_actions + np.arange(model.n_actions)).ravel()
    usage = sparse.csr_array((np.ones(rows), (labels, np.arange(rows))), (pairs, rows))
    limit = -sparse.eye_array(pairs) / (1 - model.discount)
    one_each = sparse.kron(sparse.eye_array(model.n_features), ones)
    matrix = sparse.block_array([[flow, None], [usage, limit], [None, one_each]])
    lower, upper = (
        np.concatenate([model.start, np.full(pairs, b), np.ones(model.n_features)])
        for b in (-np.inf, 0)
    )
    return -optimize.milp(
        np.append(-np.bincount(model.row, model.probability * model.reward), np.zeros(pairs)),
        constraints=optimize.LinearConstraint(matrix, lower, upper),
        integrality=np.arange(rows + pairs) >= rows,
    ).fun


def race(rival, name, models):
    ours, theirs = [], []
    result = versus(
        f"{name}, {models[0].n_features} × {models[0].n_actions}",
        lambda: ours.extend(analysis.optimal_reactive(model).value for model in models),
        lambda: theirs.extend(map(rival, models)),
        per=len(models),
        repeats=1,
    )
    np.testing.assert_allclose(ours, theirs, rtol=2e-4)
    return result


def rows():
    analysis.optimal_reactive(random_model(9, 100, 25, 3, discount=0.9))  # compiles
    enumerate_all(random_model(9, 36, 12, 2))
    yield race(enumerate_all, "enumeration", [random_model(seed, 51, 17, 2) for seed in range(3)])
    for sizes in (60, 15, 3), (100, 10, 4):
        models = [random_model(seed, *sizes, ending=0, discount=0.95) for seed in range(3)]
        yield race(milp, "`milp`", models)
