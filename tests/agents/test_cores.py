"""The cores keep their contract, and a module that breaks it is refused with the cause."""

from functools import partial

import gymnasium as gym
import pytest
import torch
from torch import nn

from committed_agents import DQN, NMQ, MemoryPPO, train
from committed_agents.deep.core_checks import _WRAPPED_CELL, check_core
from committed_agents.deep.core_names import maker_of
from committed_agents.deep.cores import CORES
from committed_agents.deep.cores.lru import LRU
from committed_agents.deep.cores.traces import Traces
from committed_agents.deep.cores.transformer import Transformer


@pytest.mark.parametrize(
    "core",
    [
        *(*CORES, "GRU", "torch.nn:LSTM", nn.GRU, nn.RNN),
        partial(nn.LSTM, num_layers=2, dropout=0.5),
        partial(Transformer, context=4),
    ],
)
@pytest.mark.parametrize(("inputs", "width"), [(16, 48), (3, 5)])
def test_a_sound_core_passes(core, inputs, width):
    check_core(maker_of(core), inputs, width)
    y, _ = maker_of(core)(inputs, width)(torch.ones(4, 2, inputs), None)
    assert y.shape == (4, 2, width)


def test_the_lru_follows_its_equation():
    core, x = LRU(3, 4), torch.randn(21, 1, 3)
    lambda_, h = torch.exp(-core.nu.exp() + 1j * core.theta), 0
    for step in x:
        b = core.b(step)[0]
        h = lambda_ * h + (1 - lambda_.abs() ** 2).sqrt() * (b[::2] + 1j * b[1::2])
    assert torch.allclose(core(x, None)[1][0, 0], h, atol=1e-4)


def test_traces_follow_their_equation():
    x, z = torch.randn(21, 1, 3), 0
    for step in x:
        z = 0.9 * z + 0.1 * step[0]
    assert torch.allclose(Traces(3, 4)(x, None)[1][0, 0, 1], z, atol=1e-6)


def test_the_transformer_sees_exactly_its_context():
    x = torch.randn(10, 1, 3, requires_grad=True)
    Transformer(3, 8, context=4)(x, None)[0][7].sum().backward()
    assert x.grad.abs().sum((1, 2)).nonzero()[:, 0].tolist() == [3, 4, 5, 6, 7]


def altered(change):
    class Altered(nn.GRU):
        def __init__(self, inputs, width):
            super().__init__(inputs, width)
            self.gate, self.calls = nn.Parameter(torch.zeros(())), 0

        def forward(self, x, state):
            self.calls += 1
            return change(self, super().forward, x, state)

    return Altered


@pytest.mark.parametrize(
    ("core", "cause"),
    [
        (partial(nn.GRU, bidirectional=True), r"y of shape \(time, batch, width\)"),
        (partial(nn.GRU, batch_first=True), "batch on axis 1"),
        (lambda i, w: nn.GRU(i, w // 2, bidirectional=True), "peeks ahead"),
        (altered(lambda _, run, x, s: run(x - x.mean(0), s)), "peeks ahead"),
        (altered(lambda m, run, x, s: run(x + m.gate * x.flip(0), s)), "peeks ahead"),
        (altered(lambda _, run, x, s: run(x - x.mean(1, keepdim=True), s)), "mixes the episodes"),
        (altered(lambda _, run, x, s: run(x, None)), "stepping"),
        (altered(lambda m, run, x, s: run(x + m.calls, s)), "two outputs for one input"),
        (altered(lambda _, run, x, s: run(x, s)[0]), r"must return \(y, state\)"),
        (altered(lambda _, run, x, s: (run(x, None)[0], None)), "has NoneType"),
        (altered(lambda _, run, x, s: (run(x, None)[0], x)), "changes its shape"),
        (altered(lambda _, run, x, s: run(x / 0, s)), "not finite"),
        (nn.Linear, "failed on x of shape"),
        (nn.GRUCell, "wrap the cell"),
        (lambda width: nn.GRU(width, width), r"core\(inputs, width\)"),
        (max, "must give a torch module"),
        (nn.GRU(2, 2), "core=GRU"),
        ("lsmt", "lstm"),
        ("nowhere:Core", "cannot be imported"),
    ],
)
def test_a_broken_core_is_refused_before_training(core, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        train(MemoryPPO(core=core), "TMaze-v0", steps=10**9)


def test_a_state_that_holds_less_than_a_long_call_uses_is_refused():
    class Cached(nn.Linear):
        def forward(self, x, state):
            past = torch.cat([x.new_zeros(64, *x.shape[1:]) if state is None else state, x])
            return super().forward(past.cumsum(0)[64:]), past[-64:]

    MemoryPPO(core=Cached).check(gym.make("committed_gym/TMaze-v0", length=10), 10**6)
    with pytest.raises(ValueError, match="stepping"):
        MemoryPPO(core=Cached).check(gym.make("committed_gym/TMaze-v0", length=30), 10**6)


def test_the_advice_for_a_cell_works():
    exec(_WRAPPED_CELL, scope := {"torch": torch})
    assert train(MemoryPPO(core=scope["MyCore"]), "TMaze-v0", 200, episodes=2).has_memory


@pytest.mark.parametrize("agent", [NMQ(), MemoryPPO()], ids=["NMQ", "MemoryPPO"])
def test_a_core_takes_more_observations_than_a_replay_of_one_hot_vectors_could(agent):
    env = gym.make("committed_gym/TMaze-v0")
    env = gym.wrappers.TransformObservation(env, int, gym.spaces.Discrete(100_000))
    agent.check(env, 2_000_000)
    with pytest.raises(ValueError, match="replay would pass"):
        DQN().check(env, 2_000_000)
