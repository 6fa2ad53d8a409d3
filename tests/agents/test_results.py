"""Stored runs."""

import dataclasses
import json
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from committed_agents import RegularQ, Run, SarsaLambda, score, train
from committed_gym import HistoryPolicy, horizon_of
from committed_gym.wrappers import WindowMemory
from helpers import make, opaque, shifted

STORED = Path(__file__).parents[1] / "stored"


def fields(run):
    stored = {field.name: getattr(run, field.name) for field in dataclasses.fields(run)}
    return stored | {"policies": [policy.to_arrays() for policy in run.policies or ()]}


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
        np.testing.assert_equal(fields(loaded), fields(saved))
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


@pytest.mark.parametrize(
    ("name", "make_env", "ceiling"),
    [
        ("table", lambda: WindowMemory(make("TMaze", length=2), 4), 3),
        ("stochastic", lambda: make("ShortCorridor"), None),
        ("controller", lambda: make("TMaze", length=2), 3),
        ("numbered", lambda: WindowMemory(gym.make("Blackjack-v1"), 2), None),
        ("nmq", lambda: make("TMaze", length=2), 3),
        ("kernel", lambda: make("PositionOnlyCartPole"), None),
    ],
)
def test_runs_of_format_2_open(name, make_env, ceiling):
    run, env = Run.load(STORED / "format-2" / f"{name}.run"), make_env()
    assert (run.horizon, run.ceiling) == (horizon_of(env), pytest.approx(ceiling))
    assert (run.errors is None) == run.exact
    env = env if run.exact else opaque(env)  # format 2 has the plain mean of 100 episodes
    assert score(run.policy(), env) == pytest.approx(run.returns[0, -1], rel=0.02)


def test_a_policy_of_format_2_opens():
    policy = HistoryPolicy.load(STORED / "format-2" / "history.policy")
    assert score(policy, make("TMaze", length=2)) == pytest.approx(3)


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
            np.testing.assert_equal(fields(Run.load(path)), fields(run))
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) > 100
    assert all("is damaged" in message for message in refusals)


def test_a_newer_file_and_a_pickle_are_refused(run, tmp_path):
    run.save(path := tmp_path / "run.npz")
    with np.load(path) as stored:
        arrays = dict(stored)
    facts = json.loads(arrays["facts"].item()) | {"format": 4}
    np.savez(path, **arrays | {"facts": np.array(json.dumps(facts))})
    with pytest.raises(ValueError, match="has format 4, but this release reads up to 3"):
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
