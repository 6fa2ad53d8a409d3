"""The deep agents on a GPU. Without one, these tests are skipped."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from committed_agents import DQN, NMQ, KernelQ, MemoryPPO, Run, score, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

POLE = "committed_gym/PositionOnlyCartPole-v0"
CORES = "lstm", "gru", "lru", "transformer", "traces"
WITH_CORES = {
    f"{kind.__name__}-{core}": kind(core=core, device="cuda")
    for kind in (MemoryPPO, NMQ)
    for core in CORES
}
AGENTS = WITH_CORES | {kind.__name__: kind(device="cuda") for kind in (DQN, KernelQ)}


@pytest.mark.parametrize("name", AGENTS)
def test_a_seed_repeats_and_its_saved_policy_scores_the_same(name, tmp_path):
    first, second = (train(AGENTS[name], POLE, 3000, checkpoints=[3000], episodes=3) for _ in "12")
    np.testing.assert_equal(first.policy().to_arrays(), second.policy().to_arrays())
    assert not torch.are_deterministic_algorithms_enabled()
    first.save(tmp_path / "gpu.run")
    assert score(Run.load(tmp_path / "gpu.run").policy(), POLE, episodes=3) == first.returns.item()


@pytest.mark.parametrize("name", ["MemoryPPO-lstm", "NMQ-lstm"])
def test_it_learns_to_remember(name):
    maze = gym.make("committed_gym/TMaze-v0", length=3)
    assert train(AGENTS[name], maze, 8000, checkpoints=[8000]).returns.item() > 2.8
