"""A user's core, or a user's policy, goes wherever ours do: into files, sweeps and processes."""

import json
import pickle
import sys
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from torch import nn

from committed_agents import MemoryPPO, Run, TablePolicy, load_sweep, score, storable, train
from committed_agents.cli.main import main
from committed_agents.deep.recurrent_policy import RecurrentPolicy
from committed_gym.drawing import play
from committed_gym.policies import storage
from committed_gym.utils.processes import dumps

CORE = """
import torch

class Leaky(torch.nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        self.layer = torch.nn.Linear(inputs, width)
        self.start = torch.nn.Parameter(torch.ones(width))

    def forward(self, x, state):
        h, ys = self.start if state is None else state[0], []
        for step in self.layer(x):
            ys.append(h := 0.9 * h + step)
        return torch.stack(ys), h[None]
"""
ENV = gym.make("committed_gym/TMaze-v0", length=2)


def trained(core):
    return train(MemoryPPO(core=core, epochs=1), ENV, 300, checkpoints=[300], episodes=5)


def reloaded(run, tmp_path):
    run.save(tmp_path / "run")
    return Run.load(tmp_path / "run").policy()


@pytest.fixture
def notebook(monkeypatch):
    """Runs a cell, and gives the class that it defines."""

    def run(cell):
        exec(cell, scope := {"__name__": "__main__"})
        monkeypatch.setattr(sys.modules["__main__"], "Leaky", scope["Leaky"], raising=False)
        return scope["Leaky"]

    return run


@pytest.mark.parametrize("core", ["transformer", "traces", partial(nn.GRU, num_layers=2)])
def test_a_stored_policy_scores_as_it_did(core, tmp_path):
    run = trained(core)
    assert score(reloaded(run, tmp_path), ENV, episodes=5) == run.returns.item()


def test_a_notebooks_core_is_stored_and_travels_and_plays(notebook, tmp_path):
    run = trained(notebook(CORE))
    assert not np.all(run.policy().weights["encoder.core.start"] == 1)  # a start is learned
    for policy in reloaded(run, tmp_path), pickle.loads(dumps(run.policy())):
        assert score(policy, ENV, episodes=5) == run.returns.item()
    assert str(play(ENV, policy.seeded(0), seed=1)) == str(play(ENV, policy.seeded(0), seed=1))


def test_a_core_that_has_changed_or_gone_is_named_and_nothing_is_lost(notebook, tmp_path):
    run = trained(original := notebook(CORE))
    for cell in CORE.replace("0.9", "0.5"), CORE.replace("self.layer", "self.renamed"):
        notebook(cell)
        with pytest.raises(ValueError, match="__main__:Leaky is not the one"):
            reloaded(run, tmp_path)(0)
    del sys.modules["__main__"].Leaky
    with pytest.raises(ImportError, match=r"__main__:Leaky.*policy\.core"):
        (policy := reloaded(run, tmp_path))(0)
    sys.modules["__main__"].Leaky = policy.core = original
    assert score(policy, ENV, episodes=5) == run.returns.item()


def test_a_lambda_is_given_again(tmp_path):
    run = trained(core := lambda inputs, width: nn.RNN(inputs, width))
    with pytest.raises(ImportError, match=r"policy\.core"):
        (policy := reloaded(run, tmp_path))(0)
    policy.core = core
    assert score(policy, ENV, episodes=5) == run.returns.item()


@pytest.mark.parametrize("name", ["builtins:print", "builtins:range", "this:s"])
def test_a_file_can_name_only_a_core(name, capsys):
    arrays = trained("lstm").policy().to_arrays()
    facts = json.loads(arrays["details"].item()) | {"core": {"name": name, "with": {}}}
    with pytest.raises(ImportError, match="cannot be used"):
        RecurrentPolicy.from_arrays(arrays | {"details": storage.from_json(facts)})(0)
    assert capsys.readouterr().out == ""


def test_a_sweep_file_names_a_core(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "leaky_core.py").write_text(CORE)
    (tmp_path / "study.toml").write_text(
        'steps = 300\nseeds = 1\nepisodes = 5\n[[envs]]\nid = "TMaze-v0"\nlength = 2\n'
        '[[agents]]\nname = "memory-ppo"\ncore = ["leaky_core:Leaky", "gru"]\nepochs = 1\n'
    )
    assert main(["sweep", "study.toml", "--out", "out", "--workers", "1"]) == 0
    sys.modules.pop("leaky_core", None)
    runs = list(load_sweep("out").values())
    assert [type(run.policy().network.encoder.core).__name__ for run in runs] == ["Leaky", "GRU"]
    assert score(runs[0].policy(), ENV, episodes=5) == runs[0].returns[0, -1]


@storable("table")
class Contrary(TablePolicy):
    """Takes the table's worse action, so its table does not say what it earns."""

    def __call__(self, observation):
        return 1 - super().__call__(observation)


class Gives:
    def learn(self, env, *, steps, seed, report):
        return Contrary(np.eye(2)[[0, 0]])


def test_any_policy_can_be_made_storable(tmp_path, monkeypatch):
    run = train(Gives(), "Corridor-v0", 10, episodes=2)
    with warnings.catch_warnings(action="error"):
        policy = reloaded(run, tmp_path)
    assert (type(policy), run.returns[0, -1], run.exact) == (Contrary, 0, False)
    assert storage.KINDS["table"] is TablePolicy

    with monkeypatch.context() as elsewhere:
        elsewhere.delitem(storage.KINDS, "user:table")
        there = Run.load(tmp_path / "run")
        with pytest.raises(ImportError, match="define or import"):
            there.policy()(0)
        there.save(tmp_path / "again")
    assert Run.load(tmp_path / "again").policy()(0) == 1


def test_storable_says_what_it_needs():
    with pytest.raises(TypeError, match="takes a name"):
        storable(Gives)
    with pytest.raises(TypeError, match="needs to_arrays"):
        storable("gives")(Gives)
