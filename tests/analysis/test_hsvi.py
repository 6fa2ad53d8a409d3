"""HSVI and its parts, against the textbook algorithm."""

import numpy as np
import pytest

from committed_gym import Model, analysis
from committed_gym.analysis.optima.history import initial_bounds, pruning, scheduler, storage
from committed_gym.analysis.optima.history.budget import SolverBudget
from committed_gym.analysis.optima.history.hsvi import Hsvi
from committed_gym.analysis.optima.history.pomdp import reduced_pomdp
from committed_gym.analysis.optima.history.stages import in_stages
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.utils.indexing import groups_of
from random_models import random_model, random_pomdp
from textbook_hsvi import TextbookHsvi, arrays_of


def noisy(seed):
    arrays = random_pomdp(seed, seed % 2 == 0)
    return Model.from_arrays(**arrays, discount=0.75)


@pytest.fixture(params=range(12))
def model(request, monkeypatch):
    if request.param >= 8:  # with T and O apart
        monkeypatch.setattr("committed_gym.analysis.optima.history.pomdp._SAVING", 0)
        monkeypatch.setattr("committed_gym.analysis.optima.history.pomdp._LARGE", 0)
        return noisy(request.param - 8)
    ending, discount = [(0, 0.75), (0.25, 1)][request.param % 2]
    return random_model(request.param, 6, 2, 3, 3, ending, discount)


def started(model):
    """Both solvers, on the same states."""
    pomdp = (given := reduced_pomdp(model)).multiplied()
    order, process, size = in_stages(pomdp)[1], pomdp.process, pomdp.root + 1
    state, action = np.divmod(groups_of(process.offsets), model.n_actions)
    p = np.zeros((model.n_actions, model.n_features, size, size))
    np.add.at(p, (action, pomdp.seen, state, process.target), process.weight)
    textbook = TextbookHsvi(p[:, :, order][..., order], process.reward.reshape(size, -1)[order].T)
    return Hsvi(given, None, SolverBudget(Clock(None))), textbook


def test_both_close_in_on_the_same_value(model, monkeypatch):
    monkeypatch.setattr(scheduler.Scheduler, "_enumeration_is_due", lambda *_: False)
    found, (p, r, first) = analysis.optimal_history(model, 1e-5, seconds=None), arrays_of(model)
    textbook = TextbookHsvi(p, r)
    lower, upper = np.sum([textbook.solve(b, 1e-3) for b in first], axis=0)
    assert found.certified
    assert max(lower, found.value) <= min(upper, found.upper_bound) + 1e-12


def test_the_first_bounds_are_the_blind_policies_and_the_fast_informed_bound(model):
    hsvi, textbook = started(model)
    corners, alphas = hsvi.store.corners, np.zeros_like(hsvi.store.corners)
    for _ in range(200):
        for blind in alphas, np.zeros((0, 0)):
            initial_bounds.fast_informed_bound(hsvi.pomdp, corners, blind, len(corners), 10**9)
    assert pytest.approx(textbook.informed, abs=1e-12) == corners.T
    assert pytest.approx(textbook.alphas, abs=1e-12) == alphas.T


@pytest.mark.parametrize("work", [1, 1e5, 1e9])
def test_value_iteration_gives_first_bounds_whenever_it_stops(model, work, monkeypatch):
    exact = started(model)[0]
    monkeypatch.setattr(initial_bounds, "_FEW_STATES", 0)
    monkeypatch.setattr(initial_bounds, "_MOST_WORK", work)
    monkeypatch.setattr("committed_gym.analysis.optima.history.budget._GRACE", 1)
    swept = started(model)[0]
    assert (swept.store.corners >= exact.store.corners - 1e-12).all()
    assert swept.lower <= exact.lower + 1e-12
    assert swept.mdp <= exact.upper + 1e-12
    if work == 1e9:
        assert swept.store.corners == pytest.approx(exact.store.corners, abs=1e-3)
        assert swept.store.alphas == pytest.approx(exact.store.alphas, abs=1e-3)


def test_the_blocks_are_the_smallest_that_no_belief_straddles(model):
    check_blocks(model)


@pytest.mark.parametrize("seed", range(40))
def test_blocks_are_found_where_most_moves_are_certain(seed):
    check_blocks(random_model(seed, 30, 4 + seed % 12, 2, 1 + seed % 2, discount=0.9))


def check_blocks(model):
    staged, order = in_stages(given := reduced_pomdp(model))
    pomdp, before = given.multiplied(), None
    state, action = np.divmod(groups_of(pomdp.process.offsets), model.n_actions)
    block = np.arange(len(order))
    while not np.array_equal(block, before):
        before, branches = block.copy(), {}
        for s, a, o, target in zip(state, action, pomdp.seen, pomdp.process.target, strict=True):
            block[block == block[target]] = block[branches.setdefault((before[s], a, o), target)]
        block = (block[:, None] == block).argmax(axis=1)
    found = np.split(order, staged.stages.corner[1:])
    assert {frozenset(x) for x in found} == {frozenset(np.flatnonzero(block == x)) for x in block}


def test_both_bounds_hold_at_every_belief_point_for_every_action(model):
    hsvi, textbook = started(model)
    hsvi.advance(SolverBudget(Clock(None), most_nodes=100), 0.0)
    store, bounds = hsvi.store, (hsvi.lower, hsvi.upper)
    kept = np.arange(store.used[storage.POINTS]) % 3 < 2
    pruning._keep_points(hsvi.pomdp, store, storage.belief_for(hsvi.pomdp), kept)
    assert pruning.free_memory(hsvi.pomdp, store, storage.belief_for(hsvi.pomdp), 10**9)
    hsvi.advance(SolverBudget(Clock(None), most_nodes=30), 0.0)
    assert bounds[0] <= hsvi.lower <= hsvi.upper <= bounds[1]
    assert store.used[storage.POINTS] > 3
    for point, q in zip(store.points[: store.used[storage.POINTS]], store.q, strict=False):
        b, entries = np.zeros(len(store.corners)), slice(point.begin, point.begin + point.support)
        states = hsvi.pomdp.stages[point.stage].corner + store.point_state[entries]
        b[states] = store.point_probability[entries]
        assert point.lower <= textbook.solve(b, 1e-3)[1] + 1e-12
        assert (q >= textbook.q(textbook.lower, b) - 1e-12).all()


@pytest.mark.parametrize("horizon", [None, 6])
@pytest.mark.parametrize("seed", range(12))
def test_t_and_o_apart_give_the_bounds_of_their_product(seed, horizon, monkeypatch):
    arrays = random_pomdp(seed, seed % 2 == 0, ending=seed % 3 == 0, illegal=seed % 4 == 1)
    model = Model.from_arrays(**arrays, discount=1 if seed % 3 == 0 else 0.9)
    monkeypatch.setattr("committed_gym.analysis.optima.history.pomdp._SAVING", 0)
    monkeypatch.setattr("committed_gym.analysis.optima.history.pomdp._LARGE", 0)
    pomdp = reduced_pomdp(model).discounted(0.9)
    runs = [Hsvi(form, horizon, SolverBudget(Clock(None))) for form in (pomdp, pomdp.multiplied())]
    assert [bool(run.pomdp.apart) for run in runs] == [True, False]
    for run in runs:
        for _ in range(100):
            if run.gap > 1e-4:
                run.advance(SolverBudget(Clock(None)), 1e-4)
        assert run.gap < 0.01
    assert max(run.lower for run in runs) <= min(run.upper for run in runs) + 1e-12
