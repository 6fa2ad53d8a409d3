"""Which stored scores a benchmark may use again."""

import dataclasses

import pytest

from committed_agents import benchmark, load_sweep
from committed_agents.studies.benchmarks import figures
from committed_agents.studies.sweeps.store import Store
from helpers import Always, Fixed


@pytest.mark.filterwarnings("ignore:the policies of sampled")
def test_a_benchmark_reuses_exact_scores_and_those_sampled_alike(out, monkeypatch):
    monkeypatch.setattr(figures, "figures", lambda *_: ())
    agents = {"exact": Fixed([1, 1, 1, 0], 100), "sampled": Fixed(Always(1), 100)}

    def trained(**more):
        where = {"tasks": "TMaze-memory-easy", "seeds": 1, "steps": 100}
        return benchmark(agents, out, **where, **more).trained

    assert [trained(), trained(), trained(episodes=100), trained()] == [2, 0, 1, 0]
    for path in out.glob("runs/*/*.precise-default.run"):  # as an earlier release named them
        path.rename(str(path).replace(".precise-default", ""))
    store = Store(out, "benchmark")
    store.write_cells([dataclasses.replace(c, scoring="") for c in store.cells()], store.defaults())
    assert (len(load_sweep(out)), trained()) == (2, 1)
