"""With T and O kept apart, the analysis gives what the transitions between hidden states give."""

import hashlib
import warnings

import numpy as np
import pytest

from committed_gym import Model, ModelEnv, analysis, model_of
from committed_gym.analysis.learning import visits
from committed_gym.analysis.solvers import phases
from committed_gym.utils import indexing
from committed_gym.wrappers import (
    Belief,
    Options,
    WindowMemory,
    WritableMemory,
    belief,
    memory_table,
    products,
)
from random_models import random_pomdp

SEEDS = range(24)


def noisy(seed):
    arrays = random_pomdp(seed, seed % 2 == 0, ending=seed % 3 == 0, illegal=seed % 5 < 2)
    if seed % 4 == 1:  # rewards that depend on the next state
        paid = np.random.default_rng(seed).integers(2, size=arrays["transitions"].shape)
        arrays["rewards"] = arrays["rewards"].T[:, :, None] * (1 + paid)
    model = Model.from_arrays(**arrays, discount=0.9)
    if seed % 5 == 2:  # several hidden states of one state look alike, and some actions stick
        model = model.replace(features=model.features // 2)
    return model.replace(reward=model.reward + 1) if seed % 8 == 7 else model  # no table for O


def listed(model):
    """The same model, with its hidden states as its own."""
    kept = {name: getattr(model, name) for name in ("start", "features", "n_features", "discount")}
    return Model(**model.underlying.expanded()._asdict(), **kept, legal=model.legal)


def behaviour(model, seed):
    return np.random.default_rng(seed).dirichlet(np.ones(model.n_actions), model.n_features)


def assert_alike(function, model, *arguments):
    try:
        wanted = function(listed(model), *arguments)
    except ValueError as error:
        with pytest.raises(ValueError, match=str(error)):
            function(model, *arguments)
    else:
        assert function(model, *arguments) == pytest.approx(wanted, rel=1e-8, abs=1e-10)


@pytest.fixture(autouse=True)
def always_apart(monkeypatch):
    """Treats small models as large ones are, which cannot fall back on a list."""
    monkeypatch.setattr(indexing, "PIECE", 7)
    monkeypatch.setattr(phases, "_SAVING", 0)
    for name in "_SAVING", "_MANY":
        monkeypatch.setattr(belief, name, 0)
    for module in visits, products:
        monkeypatch.setattr(module, "MAX_TRANSITIONS", 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_limits_objectives_and_gaps(seed):
    model = noisy(seed)
    pair, table = (model, listed(model)), behaviour(model, seed)
    for horizon in 1, 6, 300, None:
        for committed in True, False:
            assert_alike(analysis.q_limit, model, table, committed, horizon)
    assert_alike(lambda made: vars(analysis.markov_gap(made, table, 9)), model)
    found, wanted = (vars(analysis.objectives(m, table, 9)) for m in pair)
    values = np.arange(model.n_features)
    for name, objective in found.items():
        assert objective(values) == pytest.approx(wanted[name](values), rel=1e-8)


def test_visits_that_never_settle_are_counted_on_the_list(monkeypatch):
    monkeypatch.setattr(visits, "MAX_TRANSITIONS", 10**6)
    swap, sensor = [[[0, 1], [1, 0]]], [[0.3, 0.7], [0.6, 0.4]]
    model = Model.from_arrays(swap, [1, 2], [1, 0], observation_probabilities=sensor, discount=0.5)
    q, wanted = (analysis.q_limit(m, np.ones((3, 1)), True, 10**7) for m in (model, listed(model)))
    assert q == pytest.approx(wanted)


@pytest.mark.parametrize("seed", SEEDS)
def test_verdicts(seed):
    model = noisy(seed)
    for verdict in analysis.proper, analysis.realizable, analysis.quasi_markov:
        assert verdict(model).holds is verdict(listed(model)).holds


@pytest.mark.parametrize("odd", [None, 0, 3])
def test_one_odd_row_makes_a_model_not_quasi_markov(odd):
    random = np.random.default_rng(0)
    moves = np.tile(random.dirichlet(np.ones(4)), (2, 4, 1))
    if odd is not None:
        moves[1, odd] = 0.25
    sensor = random.dirichlet(np.ones(3), 4)
    model = Model.from_arrays(moves, [1, 2, 3, 4], observation_probabilities=sensor, discount=0.5)
    assert analysis.quasi_markov(model).holds is (odd is None)


@pytest.mark.parametrize("seed", SEEDS)
def test_wrappers(seed):
    envs = [ModelEnv(model) for model in (noisy(seed), listed(noisy(seed)))]
    count = envs[0].model.n_actions
    mixtures = np.vstack([np.eye(count), np.full(count, 1 / count)])
    for wrapper, argument in (WritableMemory, 2), (Options, mixtures), (WindowMemory, 2):
        made, wanted = (model_of(wrapper(env, argument)) for env in envs)
        for name in "row", "next_state", "probability", "reward", "start", "features", "legal":
            assert np.allclose(getattr(made, name), getattr(wanted, name), rtol=1e-12, atol=0)
    one, other = map(Belief, envs)
    assert one.reset(seed=seed)[0] == pytest.approx(other.reset(seed=seed)[0])
    with warnings.catch_warnings(action="ignore"):  # of illegal actions
        for action in np.arange(12) % count:
            (seen, _, ended, *_), wanted = one.step(action), other.step(action)[0]
            assert seen == pytest.approx(wanted)
            if ended:
                break


@pytest.mark.parametrize("seed", SEEDS)
def test_a_written_file_keeps_the_value_of_a_policy(seed, tmp_path):
    (model := noisy(seed)).to_pomdp(path := tmp_path / "noisy.pomdp")
    table = behaviour(model, seed) * model.legal
    table /= table.sum(axis=1, keepdims=True)
    back = Model.from_pomdp(path, observe_start=True)
    assert analysis.evaluate(back, table) == pytest.approx(analysis.evaluate(model, table))
    assert analysis.mdp_value(back) == pytest.approx(analysis.mdp_value(model))


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_a_fingerprint_hashes_the_listed_transitions(seed):
    model = noisy(seed)
    digest = hashlib.sha256(repr((model.n_states, model.n_actions, 0.9)).encode())
    for name in "row", "next_state", "observations", "probability", "reward", "start":
        digest.update(getattr(model, name).tobytes())
    digest.update(model.legal.tobytes() * model.has_illegal_actions)
    assert model.fingerprint == digest.hexdigest()


def test_a_model_with_too_many_transitions_to_list(monkeypatch, tmp_path):
    monkeypatch.undo()
    monkeypatch.setattr(memory_table, "MAX_UPDATES", 10**5)
    random = np.random.default_rng(0)
    model = Model.from_arrays(
        random.dirichlet(np.ones(10), (2, 10)),
        random.normal(size=(10, 2)),
        observation_probabilities=random.dirichlet(np.ones(400), (2, 10)),
        discount=0.5,
    )
    assert model.underlying.n_expanded > indexing.MAX_TRANSITIONS
    table, env = behaviour(model, 0), ModelEnv(model)
    assert np.isfinite(analysis.q_limit(env, table)).all()
    assert analysis.objectives(env, table).value_error(np.zeros(401)) > 0
    assert 0 < (gap := analysis.markov_gap(env, table)).gap <= gap.bound
    verdicts = analysis.proper, analysis.realizable, analysis.quasi_markov, analysis.rewire_robust
    assert [verdict(env).holds for verdict in verdicts] == [False, False, False, None]
    assert "past the limit" in analysis.pi_rewire_robust(env, table).reason
    assert model_of(WindowMemory(env, 2)) is None  # so it is numbered as its values turn up
    for wrapped in WritableMemory(env, 2), Options(env, [[0.5, 0.5]]):
        assert model_of(wrapped).underlying.sensor is not None
    model.to_pomdp(tmp_path / "large.pomdp")
    assert len(Model.from_pomdp(tmp_path / "large.pomdp").states) == 20
