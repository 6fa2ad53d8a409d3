"""Observations and actions that come as torch tensors count by their values."""

import gymnasium as gym
import torch

from committed_gym import Episodes
from committed_gym.wrappers import WindowMemory
from helpers import make


def test_a_networks_actions_are_logged_as_numbers():
    logged = Episodes.collect(make("Tiger"), 50, lambda seen: torch.tensor([1, 0, 0]).argmax())
    assert logged.action_values == (0,)
    assert logged == Episodes.collect(make("Tiger"), 50, lambda seen: 0)


def test_a_dataset_may_hold_a_tensor_for_each_step():
    ends = {"rewards": [0, 1], "terminations": [0, 0], "truncations": [0, 1]}
    steps = {"observations": [[0, 1], [0, 1], [1, 1]], "actions": [1, 1]}
    tensors = {name: list(torch.tensor(values)) for name, values in steps.items()}
    assert Episodes([tensors | ends]).observation_values == ((0, 1), (1, 1))
    assert Episodes([tensors | ends]) == Episodes([steps | ends])


def test_a_memory_that_is_numbered_as_it_occurs_knows_a_tensor_again():
    cards = gym.wrappers.TransformAction(gym.make("Blackjack-v1"), int, None)
    env, shown = WindowMemory(cards, 3, actions=True), set()
    for action in 0, torch.tensor(0), torch.tensor(0):
        env.reset(seed=0)
        shown.add(env.step(action)[0])
    assert env.register is not None
    assert len(shown) == 1
