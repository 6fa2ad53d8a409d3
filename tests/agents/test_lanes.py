"""The SIMD lanes give the very same tables as the compiled class."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

from committed_agents import CommittedQ, PowerDecay, RegularQ, train
from committed_agents.tabular.lanes import trainer
from committed_gym import ModelEnv
from helpers import make
from random_models import random_model


def anywhere(model):
    return model.replace(start=np.full(model.n_states, 1 / model.n_states))


@pytest.mark.parametrize(
    ("agent", "env", "seeds"),
    [
        (CommittedQ(initial_noise=0.1), make("Corridor", discount=0.9, horizon=30), 130),
        (CommittedQ(PowerDecay(1, 9, 0.6)), make("MemoryTMaze", length=3, step_reward=0), 130),
        (RegularQ(), ModelEnv(anywhere(random_model(0, features=4, actions=3)), horizon=4), 70),
        (CommittedQ(), ModelEnv(anywhere(random_model(0, 90, 3, 9, 200, discount=0.9)), 3), 20),
    ],
    ids=["masked", "walls", "padded", "ragged"],
)
def test_the_lanes_match_the_class(agent, env, seeds, monkeypatch):
    by_class = train(agent, env, 1000, seeds)
    monkeypatch.setattr(trainer, "WORTH_COMPILING", 0)
    monkeypatch.setattr("committed_agents.tabular.engine.program_for", None)
    by_lanes = train(agent, env, 1000, seeds)
    assert np.array_equal(by_lanes.q, by_class.q)
    assert np.array_equal(by_lanes.returns, by_class.returns)


def test_a_subclass_is_never_given_to_the_lanes(monkeypatch):
    @dataclass(frozen=True)
    class Hopeful(CommittedQ):
        def tables(self, observations, actions):
            tables = super().tables(observations, actions)
            tables["q"] += 7
            return tables

    monkeypatch.setattr(trainer, "WORTH_COMPILING", 0)
    monkeypatch.setattr(trainer, "Trainer", None)
    assert (train(Hopeful(step_size=0.0, epsilon=0.1), "Corridor", 10, 20).q == 7).all()


def test_the_lanes_are_compiled_once_jobs_of_one_shape_repay_that(monkeypatch):
    monkeypatch.setattr(trainer, "WORTH_COMPILING", 50_000)
    monkeypatch.setattr(trainer, "_ASKED", Counter())
    monkeypatch.setattr(trainer, "is_cached", lambda _: False)
    monkeypatch.setattr(trainer, "Lanes", lambda *_: 1 / 0)
    for env in "Corridor", "TMaze", "Corridor":
        train(CommittedQ(), env, 1000, 20, workers=1)
    with pytest.raises(ZeroDivisionError):
        train(CommittedQ(), "Corridor", 1000, 20, workers=1)
