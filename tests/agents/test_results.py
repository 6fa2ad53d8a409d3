"""Stored runs, statistics, tables and plots."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from matplotlib.figure import Figure

from committed_agents import CommittedQ, RegularQ, Run, SarsaLambda, compare, score, train
from committed_agents.results import statistics
from helpers import make, shifted

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def run():
    return train(RegularQ(), make("Corridor", length=2), 100, 50)


def test_a_saved_run_comes_back_whole(run, tmp_path):
    env = shifted(make("TMaze"))
    for saved, where in (
        (run, make("Corridor", length=2)),
        (train(SarsaLambda(), env, 300, [4, 9]), env),
    ):
        saved.save(tmp_path / "new folder" / "any name")
        loaded = Run.load(tmp_path / "new folder" / "any name")
        np.testing.assert_equal(vars(loaded), vars(saved))
        assert score(loaded.policy(1), where, seed=loaded.seeds[1]) == saved.returns[1, -1]


def test_runs_of_format_1_open():
    table, network = Run.load(STORED / "table.run"), Run.load(STORED / "network.run")
    assert (table.seeds.tolist(), table.steps.tolist()) == ([0, 1, 2], [10, 200])
    assert table.optimal[:, -1].all()
    assert score(table.policy(2), make("Corridor", length=5)) == table.returns[2, -1] == 0
    assert network.logs["prediction_loss"][0].shape == (1, 2)
    assert len(network.episodes[0]) > 5
    replayed = score(network.policy(), "PositionOnlyCartPole")
    assert replayed == pytest.approx(network.returns[0, -1], rel=0.02)


def test_damage_anywhere_in_a_file_is_noticed_or_harmless(run, tmp_path):
    run.save(path := tmp_path / "run")
    content, refusals = path.read_bytes(), []
    flipped = [
        content[:i] + bytes([content[i] ^ 0x55]) + content[i + 1 :]
        for i in [*range(0, len(content), 97), *range(len(content) - 420, len(content))]
    ]
    for damaged in [b"", b"text", content[:-30], *flipped]:
        path.write_bytes(damaged)
        try:
            np.testing.assert_equal(vars(Run.load(path)), vars(run))
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) > 100
    assert all("is damaged" in message for message in refusals)


def test_a_newer_file_and_a_pickle_are_refused(run, tmp_path):
    run.save(path := tmp_path / "run.npz")
    with np.load(path) as stored:
        arrays = dict(stored)
    facts = json.loads(arrays["facts"].item()) | {"format": 2}
    np.savez(path, **arrays | {"facts": np.array(json.dumps(facts))})
    with pytest.raises(ValueError, match="has format 2, but this release reads up to 1"):
        Run.load(path)
    np.savez(path, **arrays | {"q": np.array([print], dtype=object)})
    with pytest.raises(ValueError, match="damaged"):
        Run.load(path)


def test_a_failed_save_keeps_the_old_file(run, tmp_path, monkeypatch):
    (path := tmp_path / "run").write_text("old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="cannot write .*run: No space left"):
        run.save(path)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


@pytest.mark.parametrize("count", [12, 200, 3000])
def test_intervals_agree_with_scipys(count):
    random = np.random.default_rng(count)
    values, others = random.exponential(size=(count, 2)).round(1), random.normal(size=(count, 2))
    cases = [
        (statistics.mean(values), (values,), np.mean),
        (
            statistics.mean(values, trim=0.25),
            (values,),
            lambda x, axis: scipy.stats.trim_mean(x, 0.25, axis),
        ),
        (
            statistics.difference(values, others),
            (values, others),
            lambda x, y, axis: x.mean(axis) - y.mean(axis),
        ),
    ]
    for ours, data, statistic in cases:
        theirs = scipy.stats.bootstrap(
            data, statistic, n_resamples=3000, method="percentile", rng=random
        )
        assert ours.value == pytest.approx(statistic(*data, axis=0))
        assert (
            np.abs(np.subtract(ours[1:], theirs.confidence_interval) / theirs.standard_error).max()
            < 0.35
        )
    for successes in 0, 5, count:
        wilson = scipy.stats.binomtest(successes, count).proportion_ci(0.9, "wilson")
        assert statistics.share(np.arange(count) < successes, 0.9)[1:] == pytest.approx(wilson)


def test_intervals_cover_the_truth_at_about_their_stated_rate():
    random = np.random.default_rng(0)
    one, other = random.normal(3, 2, (2, 100, 2000))
    for estimate, truth in [
        (statistics.mean(one), 3),
        (statistics.mean(one, trim=0.25), 3),
        (statistics.difference(one, other), 0),
        (statistics.share(random.random((100, 2000)) < 0.3), 0.3),
    ]:
        assert np.mean((estimate.low <= truth) & (truth <= estimate.high)) == pytest.approx(
            0.95, abs=0.02
        )


def test_seeds_that_agree_give_a_point_and_one_seed_gives_no_interval():
    assert tuple(statistics.mean(np.full(7, 0.1))) == (0.1, 0.1, 0.1)
    assert np.isnan(statistics.mean(np.ones(1))[1:]).all()
    assert "nan" not in str(compare({"one": train(CommittedQ(), "Corridor", 10)}))


def test_a_comparison_as_table_file_and_plot_keeps_names_as_text(run, tmp_path):
    names = ["=1+1", "[bold]x", "$\\broken{$", "_a,b\n\x1b[2J"]
    result = compare(dict.fromkeys(names, run))
    assert f"{run.optimal[:, -1].mean():.1%}" in str(result)
    assert "[bold]x" in str(result)
    assert "\x1b" not in str(result)
    result.to_csv(tmp_path / "table.csv")
    with open(tmp_path / "table.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(dict.fromkeys(row["name"] for row in rows)) == ["'=1+1", *names[1:]]
    assert [float(row["mean"]) for row in rows[: len(run.steps)]] == pytest.approx(
        run.returns.mean(axis=0)
    )
    ax = result.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert len(ax.get_legend().get_texts()) == len(ax.collections) == 4
    assert ax.lines[0].get_ydata().tolist() == run.optimal.mean(axis=0).tolist()
    with pytest.raises(ValueError, match="unknown metric"):
        result.plot(ax, "median")
