"""Stored results of the user's code are used again only if it still does the same."""

import os
import sys

import pytest

from committed_agents import CommittedQ, benchmark, load_sweep, sweep
from committed_agents.cli.main import main
from committed_agents.studies.benchmarks import figures
from committed_agents.studies.sweeps import dry_runs

# It goes right, which scores 1, if RIGHT is true by step `LATE`.
SCRIPT = """
import dataclasses, json, os, pathlib
import numpy as np
from committed_gym import TablePolicy
ALPHA = 0
@dataclasses.dataclass(slots=True)
class Config:
    right: int = 0
class Mine:
    def learn(self, env, *, steps, **_):
        global ALPHA
        right = (RIGHT) and steps > LATE
        ALPHA *= 0.9999
        return TablePolicy(np.eye(2)[[int(bool(right))] * 2])
def plot():
    print("a title")
"""
ERRATIC = SCRIPT.replace("np.eye(2)[", "int.from_bytes(os.urandom(4)) + np.eye(2)[")


@pytest.fixture
def run(out, monkeypatch):
    """Benchmark a script's agent, and give the runs trained and whether it goes right."""
    monkeypatch.setattr(figures, "figures", lambda *_: ())

    def run(script, right, late=0):
        exec(script.replace("RIGHT", right), scope := {"__name__": "__main__", "LATE": late})
        tasks = ["Corridor-reactive-easy"]
        result = benchmark({"mine": scope["Mine"]()}, out, tasks=tasks, seeds=2, steps=5000)
        return result.trained, result.scores["mine"].mean() == pytest.approx(1)

    return run


@pytest.fixture
def short_dry_runs(monkeypatch):
    monkeypatch.setattr(dry_runs, "SECONDS", 0)


@pytest.mark.usefixtures("short_dry_runs")
@pytest.mark.parametrize(
    ("right", "old", "new"),
    [("ALPHA", "ALPHA = 0", "ALPHA = 0.5"), ("Config().right", "int = 0", "int = 1")],
)
def test_a_constant_counts_even_if_it_matters_only_after_the_dry_run(run, right, old, new):
    edits = SCRIPT, SCRIPT.replace(old, new), SCRIPT.replace("a title", "another")
    assert [run(edit, right, late=4000) for edit in edits] == [(2, False), (2, True), (0, False)]


@pytest.mark.usefixtures("short_dry_runs")
def test_so_does_an_environment_variable(run, monkeypatch):
    seen = []
    for value in "010":
        monkeypatch.setenv("GO", value)
        seen.append(run(SCRIPT, "int(os.environ['GO'])", late=4000))
    assert seen == [(2, False), (2, True), (0, False)]


@pytest.mark.usefixtures("short_dry_runs")
@pytest.mark.parametrize("script", [SCRIPT, ERRATIC])
@pytest.mark.parametrize("read", ["json.loads(pathlib.Path(%r).read_text())", "np.loadtxt(%r)"])
def test_so_does_a_data_file_that_is_read_early(run, tmp_path, script, read):
    file, seen = tmp_path / "settings", []
    for content in "0", "0", "1", "0":
        file.write_text(content)
        seen.append(run(script, read % str(file), late=4000))
    assert seen == [(2, False), (0, False), (2, True), (0, False)]


@pytest.mark.usefixtures("short_dry_runs")
def test_so_does_a_data_file_that_was_not_there_at_first(run, tmp_path):
    file = tmp_path / "settings"
    read = f"os.path.exists({str(file)!r}) and np.loadtxt({str(file)!r})"
    seen = []
    for change in (lambda: None), (lambda: file.write_text("1")), file.touch, file.unlink:
        change()
        seen.append(run(SCRIPT, read, late=4000))
    assert seen == [(2, False), (2, True), (0, True), (0, False)]


def test_a_file_that_the_agent_keeps_for_itself_does_not(run, tmp_path):
    (file := tmp_path / "log").write_text("1")
    log = f"(log := pathlib.Path({str(file)!r})).write_text(log.read_text() + '1')"
    assert [run(SCRIPT, log) for _ in range(2)] == [(2, True), (0, True)]


def test_nor_does_a_cache_that_it_writes_once_and_then_reads(run, tmp_path):
    cache = f"(cache := pathlib.Path({str(tmp_path / 'cache')!r}))"
    use = f"cache.read_text() if {cache}.exists() else cache.write_text('1')"
    assert [run(SCRIPT, use) for _ in range(3)] == [(2, True), (0, True), (0, True)]


@pytest.mark.parametrize("late", [0, 4000])
def test_all_else_counts_by_what_it_changes(run, tmp_path, capsys, monkeypatch, late):
    """A quick agent's dry run is a whole run."""
    monkeypatch.setattr(dry_runs, "SECONDS", 100)
    monkeypatch.setattr(dry_runs, "ALL_SECONDS", 100)
    switch, seen = tmp_path / "switch", []
    for change in (lambda: None), switch.mkdir, switch.touch, switch.rmdir:
        change()
        seen.append(run(SCRIPT, f"os.path.exists({str(switch)!r})", late))
    assert seen == [(2, False), (2, True), (0, True), (0, False)]
    assert capsys.readouterr().err.count("has the same code as last time, but") == 2


def test_a_dry_run_grows_until_the_agent_takes_it(run, tmp_path, short_dry_runs):
    script = SCRIPT.replace("global ALPHA", "global ALPHA; assert steps > 2000")
    right = f"os.path.exists({str(tmp_path / 'go')!r})"
    assert run(script, right) == (2, False)
    (tmp_path / "go").touch()
    assert run(script, right) == (2, True)


def test_an_agent_that_does_not_repeat_still_resumes_and_is_told_so(run, capsys):
    assert [run(ERRATIC, "True") for _ in range(2)] == [(2, True), (0, True)]
    assert capsys.readouterr().err.count("does not repeat from its seed") == 2
    assert run(ERRATIC, "False") == (2, False)


def test_another_machines_rounding_retrains_nothing(run, tmp_path):
    other = f"os.path.exists({str(tmp_path / 'other')!r})"
    script = SCRIPT.replace("np.eye(2)[", f"0.3 + 1e-7 * {other} + np.eye(2)[")
    assert run(script, "True") == (2, True)
    (tmp_path / "other").touch()
    assert run(script, "True") == (0, True)


MODULE = """
import pathlib
import gymnasium as gym
class Scaled(gym.RewardWrapper):
    def reward(self, reward):
        return float(pathlib.Path(__file__).with_name("pay").read_text())  # a comment
if __name__ == "__main__":
    import matplotlib
    print("a title")
"""
SWEEP = """
steps = 20
seeds = 2
episodes = 2
agents = [{name = "regular-q"}]
envs = [{id = "Corridor", horizon = 1, wrappers = [{name = "scaled:Scaled"}]}]
"""


def test_a_wrapper_is_dry_run_and_its_comments_and_script_part_do_not_count(write, out, tmp_path):
    seen = []
    for pay, word in ("1", "a "), ("100", "a "), ("1", "another "):
        (tmp_path / "scaled.py").write_text(
            MODULE.replace('"a ', f'"{word}').replace("# a ", f"# {word}")
        )
        (tmp_path / "pay").write_text(pay)
        trained = sweep(write(SWEEP), out).trained
        seen += [(trained, run.returns[0, -1]) for run in load_sweep(out).values()]
    assert seen == [(2, 1), (2, 100), (0, 1)]


def test_so_is_a_wrapper_that_is_given_only_by_its_name(out, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(figures, "figures", lambda *_: ())
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "scaled.py").write_text(MODULE)
    command = [
        "benchmark",
        "regular-q",
        "--tasks",
        "Corridor-reactive-easy",
        "--steps",
        "100",
        "--seeds",
        "2",
        "--episodes",
        "2",
    ]
    for pay, trained in ("1", 2), ("1", 0), ("-1", 2):
        (tmp_path / "pay").write_text(pay)
        main([*command, "--out", str(out), "--wrappers", '[{name = "scaled:Scaled"}]'])
        assert f"Trained {trained} runs" in capsys.readouterr().out


LOCKED = """
import threading
import gymnasium as gym
class Locked(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.lock = threading.Lock()
"""


def test_an_env_that_cannot_travel_is_made_by_each_worker(write, out, tmp_path):
    (tmp_path / "locked.py").write_text(LOCKED)
    file = write(SWEEP.replace("scaled:Scaled", "locked:Locked"))
    assert [sweep(file, out).trained for _ in range(2)] == [2, 0]
    assert (out / "runs" / "probes.json").exists()


def test_built_in_agents_need_no_dry_run(out, monkeypatch):
    monkeypatch.setattr(figures, "figures", lambda *_: ())
    benchmark(CommittedQ(), out, tasks=["Corridor-reactive-easy"], seeds=1, steps=100)
    assert "probes.json" not in os.listdir(out / "runs")


KEEPS = """
import functools, pathlib
import numpy as np
from committed_gym import TablePolicy
@functools.cache
def action():
    return int(pathlib.Path(__file__).with_name("action").read_text())
class Mine:
    def learn(self, env, *, steps, **_):
        return TablePolicy(np.eye(2)[[action() * (steps > 4000)] * 2])
"""
TWO_CELLS = """
steps = 5000
seeds = 2
agents = [{name = "keeps:Mine"}]
envs = [{id = "Corridor", length = [3, 4]}]
"""


@pytest.mark.usefixtures("short_dry_runs")
def test_a_file_that_a_process_reads_only_once_counts_for_each_cell(write, out, tmp_path):
    (tmp_path / "keeps.py").write_text(KEEPS)
    seen = []
    for action in "0010":
        (tmp_path / "action").write_text(action)
        trained = sweep(write(TWO_CELLS), out).trained
        seen.append((trained, [run.returns[0, -1] == 0 for run in load_sweep(out).values()]))
        sys.modules.pop("keeps", None)  # as the worker ends
    assert seen == [(4, [False] * 2), (0, [False] * 2), (4, [True] * 2), (0, [False] * 2)]
