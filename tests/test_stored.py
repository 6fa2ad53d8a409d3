"""Folders and files that earlier versions wrote open whole."""

import json
import math
import shutil
from fractions import Fraction
from pathlib import Path

import gymnasium as gym
import pytest

from committed_agents import Run, benchmark, compare, load_sweep, report, score, sweep
from committed_agents.studies.benchmarks import figures
from committed_agents.studies.sweeps.store import Store
from committed_gym import Model, ModelEnv
from committed_gym.policies import HistoryPolicy, ListedController
from committed_gym.task import task_of
from committed_gym.wrappers import WindowMemory
from helpers import make, stock
from random_models import random_pomdp

STORED = Path(__file__).parent / "stored"


class Counting(gym.RewardWrapper):
    """Pays the steps so far: in a tensor, a fraction, a closure and a list that it holds twice."""

    def __init__(self, env):
        import torch

        super().__init__(env)
        self.tensor, self.fraction = torch.zeros(1), Fraction(0)
        self.lists, seen = [[0]] * 2, []
        self.count = lambda: seen.append(0) or len(seen)

    def reward(self, reward):
        self.tensor += 1
        self.fraction += 1
        self.lists[0][0] += 1
        return min(self.tensor.item(), float(self.fraction), self.lists[1][0], self.count(), 20)


@pytest.mark.parametrize(("version", "steps"), [(2, 1000), (3, 100_000)])
def test_a_run_knows_where_its_endless_episodes_were_cut(version, steps):
    run = Run.load(STORED / f"format-{version}" / "endless.run")
    assert (run.cut_at, run.returns[0, -1]) == (steps, -steps)
    assert f"the first {steps:,} steps" in str(compare({"a": run}))


def test_a_run_of_format_3_knows_its_base_task_and_tells_one_of_format_2():
    old, new = (Run.load(STORED / f"format-{version}" / "table.run") for version in (2, 3))
    maze = make("TMaze", length=2)
    assert (old.base_task, new.base_task) == (None, task_of(maze).identity)
    assert score(new.policy(), WindowMemory(maze, 4)) == pytest.approx(new.returns[0, -1])
    assert "different tasks" not in str(compare({"old": old, "new": new}))


def test_what_wrappers_learned_opens_from_format_3():
    pytest.importorskip("torch")
    policy = Run.load(STORED / "format-3" / "wrapper-state.run").policy()
    assert score(policy, Counting(make("Corridor", horizon=1)), episodes=2) == 20


def test_a_policy_of_stable_baselines3_opens_from_format_3():
    pytest.importorskip("sb3_contrib")
    run = Run.load(STORED / "format-3" / "sb3.run")
    assert score(run.policy(), "CartPole-v1") == pytest.approx(run.returns[0, -1], rel=0.02)


def test_a_history_policy_with_its_sensor_and_masks_opens_from_format_3():
    policy = HistoryPolicy.load(STORED / "format-3" / "history.policy")
    model = Model.from_arrays(**random_pomdp(1, observe_start=True, illegal=True), discount=0.9)
    assert policy.model.legal.tolist() == model.legal.tolist()
    assert not model.legal.all()
    assert (len(policy.model.states), policy.size) == (len(model.states), 207)
    assert score(policy.controller(), ModelEnv(model, 6)) == pytest.approx(1.3374414580)


def test_a_run_with_illegal_actions_opens_from_format_3():
    run = Run.load(STORED / "format-3" / "masked.run")
    assert ((run.policy().q == -math.inf) == ~stock().legal).all()
    order_then_fit = sum((-1 + 0.5 * 3) * 0.25**pair for pair in range(5))
    assert score(run.policy(), ModelEnv(stock(), 10)) == run.returns.item() == order_then_fit


@pytest.mark.parametrize("cue", ["left", "right"])
def test_a_plan_over_a_logs_own_words_opens_from_format_3(cue):
    policy = ListedController.load(STORED / "format-3" / "listed.policy")
    assert (policy(cue), policy("fork")) == ("walk", cue)


@pytest.mark.parametrize(("name", "earned"), [("memory-ppo", 3), ("nmq-core", 2.9)])
def test_a_network_with_a_core_opens_from_format_3(name, earned):
    policy = Run.load(STORED / "format-3" / f"{name}.run").policy()
    assert score(policy, make("TMaze", length=2), episodes=200) == pytest.approx(earned, abs=0.03)


@pytest.mark.usefixtures("first_revisions")
def test_a_sweep_of_version_3_opens_and_resumes(tmp_path):
    shutil.copytree(STORED / "sweep-3", out := tmp_path / "out")
    assert [row["seeds"] for row in report(out).summary] == [4, 4]
    assert sweep(STORED / "sweep.toml", out).trained == 0


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.usefixtures("first_revisions")
def test_a_benchmark_opens_resumes_and_keeps_sweeps_out(version, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "figures", lambda *_: ())
    shutil.copytree(STORED / f"benchmark-{version}", out := tmp_path / "out")
    assert [len(run.seeds) for run in load_sweep(out).values()] == [2, 2]
    assert len(Store(out).dry_runs()) == (version == 3)
    with pytest.raises(ValueError, match="holds a benchmark"):
        sweep(STORED / "sweep.toml", out)
    again = benchmark("regular-q", out, tasks="Corridor-reactive-easy", seeds=2, steps=100)
    assert (again.trained, again.found) == (0, 2)
    assert json.loads((out / "sweep.json").read_text())["format"] == 3
