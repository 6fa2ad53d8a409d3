import csv
import dataclasses
import functools
import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.image import imread
from scipy import stats

from committed_agents import CommittedQ, RegularQ, SB3Agent, benchmark, load_sweep, train
from committed_agents.studies.benchmarks import aggregates, figures, records
from committed_agents.studies.benchmarks.agents import checked_agents
from committed_gym import TablePolicy, suite
from committed_gym.wrappers import FirstObservationMemory

CORRIDOR, TMAZE = "Corridor-reactive-easy", "TMaze-memory-easy"


@pytest.fixture
def quick(out, monkeypatch):
    """`benchmark` without its figures."""
    monkeypatch.setattr(figures, "figures", lambda *_: ())
    return functools.partial(benchmark, out=out, tasks=[CORRIDOR, TMAZE], seeds=3, steps=2000)


def rows(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_scores_are_trains_returns_on_each_tasks_own_scale(out):
    agents = {"plain_1 & $": RegularQ(), "cue": (CommittedQ(), FirstObservationMemory)}
    result = benchmark(agents, out, tasks=[CORRIDOR, TMAZE], seeds=[4, 1, 2])
    for column, task in enumerate(result.tasks):
        returns = train(RegularQ(), task.make(), task.steps, [4, 1, 2]).returns[:, -1]
        expected = (returns - task.floor) / (task.ceiling - task.floor)
        assert result.scores["plain_1 & $"][:, column] == pytest.approx(expected)
    assert result.scores["cue"][:, 1].max() == pytest.approx(1)
    assert result.scores["plain_1 & $"][:, 1].max() <= 0

    board = {(row["track"], row["agent"]): row for row in rows(out / "leaderboard.csv")}
    assert float(board["both", "cue"]["mean"]) == pytest.approx(result.scores["cue"].clip(0).mean())
    assert float(board["reactive", "cue"]["optimal"]) == np.mean(result.returns["cue"][:, 0] == 0)
    assert [float(row["return"]) for row in rows(out / "scores.csv")[6:]] == pytest.approx(
        result.returns["cue"].T.ravel()
    )
    assert {row["tag"] for row in rows(out / "tags.csv")} == {"aliasing", "recall"}
    assert r"plain\_1 \& \$" in (out / "leaderboard.tex").read_text()
    assert f"Suite version {suite.VERSION}" in str(result)
    for name in ("aggregates", "profile", "tags", "learning"):
        assert imread(out / f"{name}.png").std() > 0.02
        assert b"/Type3" not in (out / f"{name}.pdf").read_bytes()
    assert len(load_sweep(out)) == 4


def test_only_what_is_missing_is_trained(quick):
    first = quick({"a": CommittedQ()})
    again = quick({"renamed": CommittedQ(), "same": "committed-q"})
    assert (first.trained, again.trained) == (6, 0)
    assert again.scores["renamed"].tolist() == first.scores["a"].tolist()
    assert quick({"a": CommittedQ()}, seeds=4).trained == 2
    assert quick({"a": CommittedQ(epsilon=0.5)}).trained == 6
    assert quick({"a": (CommittedQ(), lambda env: FirstObservationMemory(env))}).trained == 6


def test_the_tables_of_other_agents_are_kept(quick, out):
    for name in ("first", "first", "second"):
        quick({name: CommittedQ()})
    (earlier,) = out.glob("earlier/*/scores.csv")
    assert [rows(path)[0]["agent"] for path in (earlier, out / "scores.csv")] == ["first", "second"]


class Fussy:
    """Goes right, but fails in seed 1 and wherever there are more than two actions."""

    def learn(self, env, *, seed, **_):
        if seed == 1 or env.action_space.n > 2:
            raise KeyError("too hard")
        return TablePolicy([[0, 1], [0, 1]])


def test_a_run_that_fails_counts_as_zero_and_is_reported(quick, out):
    result = quick({"fussy": Fussy()})
    assert result.scores["fussy"] == pytest.approx(np.array([[1, 0], [0, 0], [1, 0]]))
    assert [(row["task"], row["runs"]) for row in result.failures] == [(CORRIDOR, 1), (TMAZE, 3)]
    assert (result.leaderboard[-1]["mean"], result.leaderboard[-1]["failed"]) == (
        pytest.approx(2 / 6),
        4,
    )
    assert all(part in str(result) for part in ("4 of 6", "KeyError: 'too hard'"))
    assert 'raise KeyError("too hard")' in (out / "failures.txt").read_text()
    assert quick({"fussy": Fussy()}).found == 2


def test_sampled_scores_carry_their_standard_error(quick, out):
    def opaque(env):
        return gym.wrappers.TransformObservation(env, int, env.observation_space)

    result = quick({"a": (CommittedQ(), opaque)}, tasks=[TMAZE], steps=100)
    (run,), task = load_sweep(out).values(), result.tasks[0]
    expected = np.linalg.norm(run.errors[:, -1]) / 3 / (task.ceiling - task.floor)
    assert expected > 0
    for name in ("leaderboard", "tasks", "tags"):
        assert float(rows(out / f"{name}.csv")[0]["standard_error"]) == pytest.approx(expected)
    assert "standard error" in str(result)


def test_stable_baselines3_enters_by_class_or_name():
    algorithms = pytest.importorskip("sb3_contrib")
    named = checked_agents([algorithms.RecurrentPPO, "stable_baselines3:A2C"])
    assert [(type(e.agent), e.agent.policy) for e in named.values()] == [
        (SB3Agent, "MlpLstmPolicy"),
        (SB3Agent, "MlpPolicy"),
    ]


def test_a_published_result_is_shown_without_training(quick, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "BASELINES", tmp_path)
    first = quick({"theirs": RegularQ()}, steps=None)
    first.publish(tmp_path / "some.json")
    shown = quick({}, steps=None, baselines=True)
    assert shown.trained == 0
    for ours, stored in zip(first.leaderboard, shown.leaderboard, strict=True):
        assert stored == pytest.approx(ours | {"agent": "theirs (published)"}, nan_ok=True)
    # Not where it lacks a task, nor for a task that has changed since.
    assert not quick({}, steps=None, baselines=True, tasks=None, track="memory").leaderboard
    assert not records.published([dataclasses.replace(suite.task(TMAZE), steps=5)])
    with pytest.raises(ValueError, match="own budget"):
        quick({}, baselines=True)


def test_results_published_under_version_1_open_whole_and_compare(quick, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "BASELINES", tmp_path)
    file = shutil.copy(Path(__file__).parents[1] / "stored/baselines-suite-1.json", tmp_path)
    before = json.loads(Path(file).read_text())["agents"]["theirs"]
    mine = quick({"mine": RegularQ()}, steps=None, tasks=list(before), seeds=10, baselines=True)
    assert mine.difference("mine", "theirs (published)").mean.value == pytest.approx(0, abs=1e-12)
    mine.publish(file)
    assert json.loads(Path(file).read_text())["agents"]["theirs"] == before


def test_the_published_baselines_cover_the_suite_and_are_todays_results():
    stored = records.published(suite.tasks())
    assert len(stored["committed-q-lambda"]) == len(suite.tasks())
    for name, agent in ("committed-q", CommittedQ()), ("regular-q", RegularQ()):
        record = stored[name]["Tiger-memory-easy"]
        run = train(agent, record.task.make(), record.task.steps, record.seeds.tolist())
        assert record.returns[:, -1] == pytest.approx(run.returns[:, -1])


@pytest.mark.parametrize(
    ("agents", "options", "message"),
    [
        ({"a": CommittedQ}, {}, "agent must be an object"),
        ({"a": (CommittedQ(), 3)}, {}, r"a pair \(agent, wrap\)"),
        ([CommittedQ(), CommittedQ(epsilon=0)], {}, "different names"),
        ("committed-q", {"track": "memory", "tasks": [CORRIDOR]}, "no task passes"),
        ("committed-q", {"seeds": 0}, "seeds must be"),
    ],
)
def test_a_mistake_is_found_before_any_work(out, agents, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        benchmark(agents, out, **options)
    assert not out.exists()


def test_point_estimates_follow_rliables_definitions():
    scores = np.array([[0.1, 0.9, 1.4], [0.3, 0.5, -0.2], [0.2, 0.8, 0.6]])
    # Clipped and in order: 0 .1 .2 .3 .5 .6 .8 .9 1. A quarter of 9, rounded down, is 2.
    assert aggregates.mean(scores).value == pytest.approx(4.4 / 9)
    assert aggregates.interquartile_mean(scores).value == pytest.approx(2.4 / 5)
    assert aggregates.profile(scores, [0, 0.5, 0.95]).value == pytest.approx([8 / 9, 4 / 9, 1 / 9])


def test_only_the_seeds_widen_an_interval():
    assert np.isnan(aggregates.mean(np.tile([0.1, 0.9], (5, 1))).low)
    assert np.isnan(aggregates.mean(np.array([[0.1, 0.9]])).low)


@pytest.mark.parametrize(("seeds", "tasks"), [(3, 30), (10, 10)])
@pytest.mark.parametrize("kind", ["normal", "all or nothing", "rare collapse"])
def test_intervals_cover_what_they_claim(kind, seeds, tasks):
    draw = np.random.default_rng(0)
    level = draw.random(tasks)

    def sample(*shape):
        noise, luck = draw.normal(size=(*shape, tasks)), draw.random((*shape, tasks))
        if kind == "rare collapse":
            return np.where(luck < 0.08, 0.1, 0.5 + level / 2 + noise / 100).clip(0, 1)
        return (level + noise / 10).clip(0, 1) if kind == "normal" else 1.0 * (luck < level)

    many, studies = sample(20_000), sample(600, seeds)
    truths = many.mean(), stats.trim_mean(many, 0.25, axis=None)
    for estimate, truth in zip(
        (aggregates.mean, aggregates.interquartile_mean), truths, strict=True
    ):
        _, low, high = np.array([estimate(study) for study in studies]).T
        assert 0.93 <= np.mean((low <= truth) & (truth <= high)) <= 0.995
