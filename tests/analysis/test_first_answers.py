"""A first answer waits for as little compiling as it can, and is the same as any later one."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

from committed_gym import analysis
from committed_gym.analysis.optima.controllers.finite_horizon import FiniteHorizon
from committed_gym.analysis.optima.controllers.infinite_horizon import InfiniteHorizon
from committed_gym.analysis.solvers import clock, horizons, values
from committed_gym.analysis.solvers.chains import chain_of
from committed_gym.analysis.solvers.lazy_compilation import lazy_jit
from committed_gym.utils import compile_cache, compiled
from random_models import awkward_model, random_model


def plain_for(function, passes, monkeypatch):
    """Compile `function` after about so many more passes."""
    monkeypatch.setattr(function, "_warm", False)
    monkeypatch.setattr(function, "_cached", lambda _: True)
    monkeypatch.setattr(function, "_passes", 4000 - passes)


@pytest.mark.parametrize("horizon", [None, 6])
@pytest.mark.parametrize("seed", range(6))
def test_the_search_is_the_same_wherever_machine_code_takes_over(seed, horizon, monkeypatch):
    made, found = awkward_model(seed) if seed % 3 == 2 else random_model(seed, 10, 7), []
    search = (InfiniteHorizon if horizon is None else FiniteHorizon).search
    for passes in 0, 1500, np.inf:
        plain_for(search, passes, monkeypatch)
        best = analysis.optimal_controller(
            made, 1 + seed % 2, horizon=horizon, nodes=40, seconds=None
        )
        found.append((best.value, best.upper_bound, best.nodes, best.policy.actions.tolist()))
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize("count", [1, 3, 4, 16, 21])
def test_a_table_has_the_same_return_in_any_lane_compiled_or_not(count, monkeypatch):
    made = random_model(count, 7, 4, 3)
    tables = np.random.default_rng(count).dirichlet(np.ones(3), (count, 4))
    tables[:, 0] = [0, 1, 0]  # two of the actions are used by no table
    evaluator, found = values.Evaluator(made), []
    for passes in 0, np.inf:
        plain_for(horizons._back_up, passes, monkeypatch)
        found.append(evaluator.tables(tables, 12).tolist())
    assert found[0] == found[1] == [evaluator.tables(table[None], 12)[0] for table in tables]
    chains = (chain_of(evaluator.process, evaluator.shares(table)) for table in tables)
    assert found[0] == pytest.approx([horizons.return_within(chain, 12) for chain in chains])


def test_loading_machine_code_and_standing_in_for_it_are_off_the_clock(monkeypatch):
    moment = [time.monotonic()]

    def load(*_):
        moment[0] += 100

    monkeypatch.setattr(time, "monotonic", lambda: moment[0])
    monkeypatch.setattr(compile_cache.CacheEntry, "load", load)
    monkeypatch.setattr("committed_gym.utils.compile_notice._state.seconds", 0.0)
    limit = clock.Clock(1)
    assert compiled.jit(lambda: 7)() == 7
    lazy_jit(lambda: 1)(load)()
    assert limit.left == pytest.approx(1)


def test_the_best_table_of_a_t_maze_needs_no_compiling(tmp_path):
    script = """if True:
        import gymnasium as gym
        from committed_gym import analysis
        env = gym.make("committed_gym/TMaze-v0", length=5)
        found = analysis.optimal_reactive(env, seconds=None)
        assert found.certified and round(found.value, 9) == 0.95
    """
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-W", "error", "-c", script], env=environment, check=True)
    assert not list(tmp_path.rglob("*.nbc"))
