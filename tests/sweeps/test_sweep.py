import csv
import json
import os
import shutil
import sys
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pytest

from committed_agents import CommittedQ, Decay, load_sweep, report, sweep, train
from committed_agents.cli.main import main
from committed_agents.studies.sweeps import execute
from committed_agents.studies.sweeps.plan import plan
from committed_agents.studies.sweeps.store import Store
from committed_gym.wrappers import ChangeMemory
from helpers import make

GRID = """
steps = 300
seeds = 8

[[envs]]
id = "committed_gym/Corridor-v0"
length = [3, 5]

[[envs]]
id = "TMaze"
wrappers = [{name = "ChangeMemory", n = 3}]

[[agents]]
name = "committed-q"
epsilon = [0.05, 0.2]
step_size = {start = 0.1, end = 0.01}

[[agents]]
name = "regular-q"
"""
ONE = 'steps = 50\nseeds = 4\n[[envs]]\nid = "Corridor"\n[[agents]]\nname = "regular-q"\n'


class Here:
    """A back end without processes, for the tests that are not about them."""

    capacity = 1

    def __init__(self, _):
        self.check = self.close = lambda: None

    def submit(self, function, *arguments):
        (future := Future()).set_result(function(*arguments))
        return future


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setattr(execute, "Local", Here)
    return tmp_path / "out"


def blocks(out):
    return {path: path.read_bytes() for path in out.glob("runs/*/*.run")}


def test_a_sweep_holds_what_train_gives(write, out):
    assert sweep(write(GRID), out).trained == 3 * 3 * 8
    runs = load_sweep(out)
    name = (
        "TMaze wrappers=[ChangeMemory(n=3)]",
        "committed-q step_size=(start=0.1, end=0.01) epsilon=0.05",
    )
    agent = CommittedQ(epsilon=0.05, step_size=Decay(0.1, 0.01))
    direct = train(agent, ChangeMemory(make("TMaze"), 3), 300, 8)
    assert len(runs) == 9
    np.testing.assert_equal(vars(runs[name]), vars(direct))


def test_an_agent_can_bring_its_own_wrappers(write, out):
    memory = '[[agents]]\nname = "regular-q"\nwrappers = [{name = "WindowMemory", n = 2}]'
    sweep(write(ONE + memory), out)
    assert [run.q.shape[1] for run in load_sweep(out).values()] == [2, 4]


def test_running_again_does_only_what_is_missing_and_keeps_everything(write, out):
    sweep(write(GRID), out)
    first = blocks(out)
    same = "\ufeff" + GRID.replace("\n", "\r\n").replace(
        '"regular-q"', '"regular-q"\r\nescape = true'
    )
    assert sweep(write(same), out).trained == 0
    assert sweep(write(GRID.replace("seeds = 8", "seeds = 10")), out).trained == 9 * 2
    assert sweep(write(GRID.replace("[3, 5]", "[5, 3, 4]")), out).trained == 3 * 8
    assert sweep(write(GRID.replace("0.05", "0.06")), out).trained == 3 * 8
    assert sweep(write(GRID.replace("300", "301")), out).trained == 9 * 8
    assert sweep(write(GRID.replace("seeds = 8", "seeds = [9, 2]")), out).trained == 0
    assert {tuple(run.seeds) for run in load_sweep(out).values()} == {(9, 2)}
    assert first.items() <= blocks(out).items()


def test_the_content_of_a_file_and_the_code_of_an_agent_are_part_of_the_key(write, out, pomdp_path):
    code = "from committed_agents import SarsaLambda\nclass Own(SarsaLambda):\n    pass\n"
    (module := out.parent / "edited_agent.py").write_text(code)
    path = write(ONE.replace("Corridor", pomdp_path.name).replace("regular-q", "edited_agent:Own"))
    assert [sweep(path, out).trained for _ in range(2)] == [4, 0]
    pomdp_path.write_text(pomdp_path.read_text().replace("* 10", "* 11"))
    assert sweep(path, out).trained == 4
    module.write_text(code.replace("pass", "changed = True"))
    del sys.modules["edited_agent"]
    assert sweep(path, out).trained == 4


def test_entries_set_their_own_budgets_and_lists_by_nature_are_no_axes(write):
    text = """
    steps = 2000
    seeds = [3, 5]
    [[envs]]
    id = "Maze"
    layout = ["..", ".G"]
    sides = [4, 8]
    [[agents]]
    name = "dqn"
    layers = [8, 8]
    seeds = 1
    [[agents]]
    name = "regular-q"
    behavior = [[1, 0, 0, 0], [1, 0, 0, 0], [1, 0, 0, 0]]
    steps = [10, 20]
    """
    found = [(task.budget["steps"], task.cell.seeds) for task in plan(write(text))]
    assert found == [(2000, 1), (10, [3, 5]), (20, [3, 5])] * 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps = 300", "step = 300", "unknown key 'step'. Did you mean 'steps'"),
        ("steps = 300", "", "steps is not set"),
        ("seeds = 8", "seeds = 0", "seeds must be"),
        ("seeds = 8", "seeds = ", "line 3"),
        ('"regular-q"', '"reguler-q"', r"\[\[agents\]\] number 2.*Did you mean 'regular-q'"),
        ('"regular-q"', '"nowhere:Agent"', "cannot be imported"),
        ('name = "regular-q"', 'nam = "regular-q"', "needs the key 'name', not 'nam'"),
        ('"TMaze"', '"TMace"', "Did you mean 'TMaze'"),
        ("length", "lenght", r"\[\[envs\]\] number 1.*Did you mean 'length'"),
        ("[3, 5]", "[3, 0]", "length must be"),
        ("[3, 5]", "[]", "empty list"),
        (
            "[3, 5]",
            "[3, 5]\nsteps = 5\n[[agents]]\nname = 'regular-q'\nsteps = 6",
            "both the env and the agent",
        ),
        ("epsilon", "epsilom", "Did you mean 'epsilon'"),
        ("end =", "ned =", "Did you mean 'end'"),
        ("ChangeMemory", "ChangeMemry", "Did you mean 'ChangeMemory'"),
        ("n = 3", "m = 3", "unknown argument of ChangeMemory 'm'"),
        ('"committed_gym/Corridor-v0"\nlength = [3, 5]', '"CartPole-v1"', "needs Discrete"),
        (
            "[3, 5]",
            f"{[*range(1, 999)]}\nleft_reward = {[*range(999)]}",
            "past the limit of 100,000",
        ),
    ],
    ids=range(18),
)
def test_the_whole_file_is_checked_before_any_job(write, out, old, new, message):
    with pytest.raises(ValueError, match=f"sweep.toml.*{message}"):
        sweep(write(GRID.replace(old, new)), out)
    assert not out.exists()


def test_the_report_chooses_on_one_half_and_reports_on_the_other(write, out):
    sweep(write(GRID.replace("seeds = 8", "seeds = 40").replace("300", "20")), out)
    result, runs = report(out), load_sweep(out)
    assert len(result.best) == len(result.differences) == 3
    for best, difference in zip(result.best, result.differences, strict=True):
        finals = {
            agent: run.returns[:, -1] for (env, agent), run in runs.items() if env == best["env"]
        }
        regular = finals.pop("regular-q")
        assert best["agent"] == max(finals, key=lambda agent: finals[agent][::2].mean())
        assert best["mean"] == pytest.approx(finals[best["agent"]][1::2].mean())
        assert difference["difference"] == pytest.approx(best["mean"] - regular.mean())
    with open(out / "summary.csv") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["optimal"]) for row in rows] == [
        run.optimal[:, -1].mean() for run in runs.values()
    ]
    assert [row["env.length"] for row in rows] == ["3"] * 3 + ["5"] * 3 + [""] * 3
    assert {"curves.csv", "mean.png", "optimal.png"} <= {path.name for path in out.iterdir()}


def test_a_damaged_block_is_named_and_only_it_is_redone(write, out, capsys):
    sweep(path := write(GRID), out)
    report(out)
    whole, victim = (out / "curves.csv").read_bytes(), min(blocks(out))
    victim.write_bytes(victim.read_bytes()[:100])
    text = str(report(out))
    assert "8 of 8 seeds" in text
    assert f"{victim} is damaged" in text
    assert sweep(path, out).trained == 8
    assert f"{victim} is damaged" in capsys.readouterr().err
    assert not report(out).missing
    assert (out / "curves.csv").read_bytes() == whole
    assert victim.with_suffix(".damaged").stat().st_size == 100


def test_a_damaged_block_that_two_cells_share_is_redone_once(write, out):
    path = write(ONE + '[[agents]]\nname = "regular-q"\nlabel = "the same again"')
    assert sweep(path, out).trained == 4
    min(blocks(out)).write_bytes(b"")
    assert sweep(path, out).trained == 4
    assert not report(out).missing


def test_a_full_disk_stops_the_sweep_and_loses_nothing(write, out, monkeypatch):
    calls = iter(range(99))

    def fsync(_):
        if next(calls) > 3:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match="cannot write .*No space left"):
            sweep(write(GRID), out)
    assert len(report(out).missing) == 6
    assert sweep(write(GRID), out).found == 3 * 8


def test_a_second_sweep_on_the_same_folder_is_refused(write, out):
    with Store(out).locked(), pytest.raises(OSError, match="another sweep is running"):
        sweep(write(ONE), out)
    assert sweep(write(ONE), out).trained == 4


def test_a_damaged_listing_is_rebuilt_and_a_newer_one_is_left_alone(write, out):
    sweep(write(ONE), out)
    (out / "sweep.json").write_text("{")
    with pytest.raises(ValueError, match="sweep.json is damaged"):
        report(out)
    assert sweep(write(ONE), out).trained == 0
    (out / "sweep.json").write_text(newer := json.dumps({"format": 2}))
    with pytest.raises(ValueError, match="has format 2"):
        sweep(write(ONE), out)
    assert (out / "sweep.json").read_text() == newer


def test_a_sweep_of_format_1_opens_and_resumes(out):
    stored = Path(__file__).parents[1] / "stored"
    shutil.copytree(stored / "sweep", out)
    assert [(row["agent"], row["seeds"]) for row in report(out).summary] == [
        ("committed-q", 4),
        ("sarsa-lambda", 4),
    ]
    assert report(out).summary[0]["optimal"] == 1
    assert sweep(stored / "sweep.toml", out).trained == 0


FAULTY = """
import os
class Faulty:
    def __init__(self, fault):
        self.fault = fault
    def learn(self, env, **_):
        if self.fault == "dies":
            os._exit(1)
        raise KeyError("my own bug")
"""


def test_failing_jobs_are_named_and_stop_no_other(write, tmp_path, capsys):
    (tmp_path / "faulty_agent.py").write_text(FAULTY)
    faulty = '[[agents]]\nname = "faulty_agent:Faulty"\nfault = ["dies", "raises"]\n[[agents]]'
    path = write(ONE.replace("[[agents]]", faulty))
    assert main(["sweep", str(path), "--out", str(tmp_path / "out"), "--workers", "1"]) == 1
    text = capsys.readouterr().err
    assert "fault=dies on Corridor, seeds 0 to 3: TerminatedWorkerError" in text
    assert "fault=raises on Corridor, seeds 0 to 3: KeyError: 'my own bug'" in text
    assert list(load_sweep(tmp_path / "out")) == [("Corridor", "regular-q")]


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[2] / "benchmarks").glob("*.toml")), ids=lambda p: p.name
)
def test_the_benchmarks_sweep_files_are_valid(path):
    assert len(plan(path)) > 1
