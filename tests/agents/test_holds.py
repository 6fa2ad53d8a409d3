"""NMQ's choice between one step and holding its action until the observation changes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from committed_agents import score, train
from committed_agents.deep import NMQ
from committed_agents.deep.actions import FiniteActions
from committed_agents.deep.inputs import Inputs
from committed_agents.deep.memories import LearnedMemory
from committed_agents.deep.policy import NetworkPolicy
from committed_gym import Model, ModelEnv
from committed_gym.utils.numbering import Whole
from helpers import ignore, make

# With only the reward added to what is predicted, as a cue predicts nothing else.
PLAIN = {"hold_after": 0, "hold": 1, "return_steps": 1, "gap": 0, "curiosity": 0, "bottleneck": 0}
PLAIN |= dict.fromkeys(["layer_norm", "cross_entropy", "predict_increment"], False)


def final(agent, env, steps, episodes=10):
    return train(agent, env, steps, checkpoints=[steps], episodes=episodes).returns.item()


def test_nmq_takes_the_long_way_down_the_corridor_of_100():
    assert final(NMQ(), make("Corridor", length=100), 10_000) == 0


def test_nmq_carries_the_cue_down_a_long_hall():
    assert final(NMQ(), make("TMaze", length=50), 12_000) > 2.8


def test_tiger_needs_single_steps():
    """With every action held, the best policy is worth -4.33."""
    assert final(NMQ(), "Tiger", 12_000, episodes=50) > 10


def test_a_blind_grid_needs_a_new_action_under_the_same_observation():
    def step(cell, action):
        cell = min(cell[0] + (action == "right"), 3), min(cell[1] + (action == "up"), 3)
        return [(1, cell, -1, cell == (3, 3))]

    grid = Model.from_dynamics({(0, 0): 1}, step, lambda cell: "dark", ["right", "up"])
    assert final(NMQ(), ModelEnv(grid, 30), 5000) == -6


class Count(LearnedMemory):
    """The number of times that it has been stepped."""

    def start(self, observation):
        return np.zeros(1)

    def step(self, state, action, observation):
        return state + 1


@pytest.fixture
def holder():
    """Prefers to hold "right", and otherwise steps right."""
    layer = np.array([[0, 0, 0, 0], [0, 1, 3, 2]], np.float32)
    inputs = Inputs.of(make("Corridor").observation_space)
    return NetworkPolicy(inputs, Count(), [layer], FiniteActions(Whole(0, 2), 1, longest=70))


def test_the_memory_skips_a_hold(holder):
    steps = [(holder(z), holder.last_action, holder.state.item()) for z in (0, 1, 1, 1, 1, 0)]
    assert steps == [(1, 1, 0), (1, 1, 1), (1, 3, 2), (1, 3, 2), (1, 3, 2), (1, 1, 3)]
    stored = NetworkPolicy.from_arrays(holder.to_arrays())
    assert score(stored, make("Corridor", length=50), episodes=1) == 0
    assert stored.actions == holder.actions


def test_a_hold_gives_up(holder):
    for _ in range(1 + 70):
        holder(1)
    assert holder.state.item() == 1
    holder(1)
    assert holder.state.item() == 2


@given(st.integers(0, 2**32), st.integers(0, 3), st.integers(1, 5))
def test_one_episode_holds_as_a_batch_does(seed, hold_after, longest):
    random, inputs = np.random.default_rng(seed), Inputs.of(make("Corridor").observation_space)
    actions = FiniteActions(Whole(0, 3), hold_after, longest)
    layer = random.integers(-2, 3, (2, actions.outputs)).astype(np.float32)  # which has ties
    policy = NetworkPolicy(inputs, Count(), [layer * np.float32([[0.25], [1]])], actions)
    batch = policy.batch(1)
    for seen in (random.random(40) < 0.2).cumsum() % 2:
        mask = (random.random(3) < 0.9) | (np.arange(3) == random.integers(3))
        assert policy(seen, mask) == batch(seen[None], mask[None])[0]
        assert (policy.last_action, policy.state) == (batch.previous.item(), batch.states.item())


def test_holds_against_a_wall_do_not_use_up_the_budget():
    """Only a turn at each step gets anywhere, and many copies play at once."""

    def step(last, action):
        return [(1, action, float(action != last), False)]

    env = ModelEnv(Model.from_dynamics({"a": 1}, step, lambda last: "dark", ["a", "b"]), 1000)
    agent = NMQ(first_encoder_updates=30, encoder_updates=5, batch_size=64, updates=2, discount=0.9)
    assert final(agent, env, 5000, episodes=1) >= 999


@pytest.mark.parametrize(
    ("agent", "name", "choices"),
    [
        (NMQ(first_encoder_updates=1), "Corridor", 4),
        (NMQ(first_encoder_updates=1), "PositionOnlyCartPole", 2),
        (NMQ(first_encoder_updates=1, hold_after=0), "Corridor", 2),
    ],
)
def test_only_finite_observations_are_held(agent, name, choices):
    assert agent.learn(make(name), steps=1100, seed=0, report=ignore).actions.outputs == choices


def test_the_papers_plain_form_repeats_what_it_saw():
    assert final(NMQ(**PLAIN), make("RepeatPrevious", delay=1, length=6), 4000) > 0.95
