"""One agent against another, the baselines that are shown, and the mark of a privileged agent."""

import csv
import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from committed_agents import RegularQ, benchmark, compare, train
from committed_agents.results.differences import improvement
from committed_agents.studies.benchmarks import aggregates, figures, records
from committed_agents.studies.benchmarks.result import BenchmarkResult
from committed_gym import suite
from helpers import Fixed


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 6), st.integers(1, 4))
def test_the_probability_of_improvement_counts_the_pairs_of_runs(seed, seeds, others, tasks):
    random = np.random.default_rng(seed)
    one, other = (random.random((count, tasks)).round(1) for count in (seeds, others))
    wins = stats.mannwhitneyu(one, other).statistic / (seeds * others)
    found, mirrored = improvement(one, other), improvement(other * (1 + 1e-13), one)
    assert found.value == pytest.approx(wins.mean())
    assert (1 - mirrored.value, 1 - mirrored.high) == pytest.approx(found[:2], nan_ok=True)


@pytest.mark.parametrize("tasks", [1, 10])
def test_the_intervals_of_both_hold_the_truth(tasks):
    random = np.random.default_rng(0)
    studies = [
        [random.normal(m, 0.1, (n, tasks)) for m, n in ((0.55, 5), (0.45, 8))] for _ in range(300)
    ]
    for estimate, truth in (aggregates.difference, 0.1), (improvement, stats.norm.cdf(0.5**0.5)):
        _, low, high = np.array([estimate(*study) for study in studies]).T
        assert np.mean((low <= truth) & (truth <= high)) >= 0.93
        assert np.mean((low > 0.1 + truth) | (high < truth - 0.1)) < 0.02
    assert np.mean(high - low) < 0.8 / tasks**0.5


def test_compare_has_welchs_interval():
    run = train(Fixed([1, 1]), "Corridor", 1, seeds=6)
    returns = np.random.default_rng(0).normal(size=(2, 6, 1))
    runs = {
        name: dataclasses.replace(run, returns=r) for name, r in zip("ab", returns, strict=True)
    }
    found = compare(runs, confidence=0.9).difference("a", "b")
    welch = stats.ttest_ind(*returns[:, :, 0], equal_var=False).confidence_interval(0.9)
    assert found.mean[1:] == pytest.approx(welch)
    assert found.improvement.value == pytest.approx(np.mean(returns[0] > returns[1].T))
    assert "probability of improvement" in str(found)
    with pytest.raises(ValueError, match="'c'"):
        compare(runs).difference("a", "c")


def test_the_files_have_the_differences_and_mark_who_saw_the_state(out, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "figures", lambda *_: ())
    good, bad = Fixed([1, 1], 10**5), Fixed([0, 0], 10**5)
    good.sees_state = True
    result = benchmark({"bad": bad, "good": good}, out, tasks="Corridor-reactive-easy", seeds=2)
    (row,) = csv.DictReader((out / "differences.csv").read_text().splitlines())
    gap = 1 - result.scores["bad"].clip(0, 1).mean()
    assert (row["agent"], row["improvement"]) == ("good", "1")
    assert float(row["difference"]) == pytest.approx(gap)
    assert result.difference("bad", "good").mean.value == pytest.approx(-gap)
    assert [row["sees_state"] for row in result.leaderboard] == [True, False]
    assert "good (trained on the hidden state)" in (out / "leaderboard.tex").read_text()

    result.publish(tmp_path / "mine.json")
    monkeypatch.setattr(records, "BASELINES", tmp_path)
    assert "good (published) (trained on the hidden state)" in str(result.with_baselines())


def test_the_baselines_are_a_few_and_have_a_memory_on_the_memory_track(out):
    result = BenchmarkResult(tasks=suite.tasks(difficulty="easy"), records={})
    few, every = result.with_baselines(), result.with_baselines(every=True)
    assert "regular-q (published)" in few.on("reactive").keys() - few.on("memory").keys()
    assert 2 <= len(few.on("memory")) <= 8 < len(every.on("memory"))
    with pytest.raises(ValueError, match="baselines"):
        benchmark(RegularQ(), out, baselines="some")
