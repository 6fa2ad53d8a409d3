"""`MemoryPPO` learns, on every kind of space, and its pieces do what their equations say."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from committed_agents import MemoryPPO, StepCounter, score, train
from committed_agents.deep.actions import FiniteActions, box_actions
from committed_agents.deep.actor import Actor, Batch, drawn
from committed_agents.deep.encoder import Encoder, take
from committed_agents.deep.inputs import Inputs
from committed_agents.deep.novelty import Novelty
from committed_agents.deep.ppo.advantages import gae
from committed_agents.deep.rollouts import Collector
from committed_agents.deep.torch_tools import stepping
from committed_gym import Model, ModelEnv
from committed_gym.utils.numbering import Whole
from committed_gym.wrappers import Commit, WritableMemory
from helpers import stock

PLAIN = {"prediction": 0, "curiosity": 0, "hold_after": 0, "barrier": 0, "entropy": 0.01}


def final(env, steps, seed=0, episodes=20, **own):
    agent = MemoryPPO(**own)
    return train(agent, env, steps, [seed], checkpoints=[steps], episodes=episodes, workers=1)


def make(name, **arguments):
    return gym.make(f"committed_gym/{name}-v0", **arguments)


@pytest.mark.parametrize(
    "own", [{}, PLAIN, {"core": nn.GRU, "discrepancy": 0.25}, {"core": "lru", "asymmetric": True}]
)
def test_it_learns_what_needs_a_memory(own):
    run = final(make("MemoryChain", length=2, bits=1), 3000, episodes=200, **own)
    assert run.returns.item() > 0.9  # and with no memory 0
    assert ("prediction_loss" in run.logs) == (own is not PLAIN)


class Recall(gym.Env):
    """Shows a sign and then a blank, and pays for the action that goes with the sign."""

    def __init__(self, observations, shown, actions, worth):
        self.observation_space, self.action_space = observations, actions
        self.shown, self.worth = shown, worth

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.time = int(self.np_random.integers(2)), 0
        return self.shown(self.sign), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        return (
            self.shown(2),
            self.worth(action, self.sign) * (self.time == 2),
            self.time == 2,
            0,
            {},
        )


def in_units(unit, pay):
    """Real observations and actions. The best action is 0.25 or 0.75 of the way up its range."""
    return Recall(
        spaces.Box(-np.inf, np.inf, (1,), np.float64),
        lambda sign: np.array([unit * (7.0 + [-1, 1, 0][sign])]),
        spaces.Box(0, 4 * unit, (1,), np.float64),
        lambda action, sign: -pay * abs(action[0] / unit - 1 - 2 * sign),
    )


def test_it_learns_real_actions():
    assert final(in_units(1000, 0.001), 3000).returns.item() > -0.0004  # and with no memory -0.001


def test_real_actions_span_their_bounds_and_keep_their_units_without():
    most = np.finfo(np.float32).max
    actions = box_actions(spaces.Box(np.float32([2, -most, 0]), np.float32([6, most, np.inf])))
    assert actions.for_env(np.array([[0.5] * 3, [-3] * 3])).tolist() == [[5, 0.5, 0.5], [2, -3, 0]]


def test_units_change_nothing():
    small, large = (final(in_units(unit, unit**2), 400).returns.item() for unit in (2**-9, 2**12))
    assert small / 2**-18 == large / 2**24


def test_it_takes_composite_spaces():
    env = Recall(
        spaces.Dict(sign=spaces.MultiDiscrete([3, 2], start=[-1, 5]), x=spaces.Box(0, 9, (2,))),
        lambda sign: {"sign": np.array([sign - 1, 5]), "x": np.full(2, 3, np.float32)},
        spaces.Tuple([spaces.Discrete(2, start=3), spaces.MultiBinary(1)]),
        lambda action, sign: float(action[0] - 3 == sign),
    )
    assert final(env, 2000).returns.item() > 0.9


def test_a_seed_repeats_and_scores_along_the_way_leave_it_alone():
    torch.manual_seed(5)
    before, agent = torch.random.get_rng_state(), MemoryPPO()
    two = train(agent, "Tiger-v0", 500, [1, 2], checkpoints=[100, 300, 500], episodes=3, workers=1)
    one = final("Tiger-v0", 500, 2, episodes=3)
    assert torch.equal(before, torch.random.get_rng_state())
    for name, weights in one.policy(0).weights.items():
        assert np.array_equal(weights, two.policy(1).weights[name])
    assert two.returns[1, -1] == one.returns.item() != two.returns[0, -1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", [lambda env: env, Commit, lambda env: WritableMemory(env, 2)])
def test_it_takes_no_illegal_action(wrap):
    """An illegal one would warn."""
    run = final(wrap(ModelEnv(stock(), 30)), 1000, epochs=1, asymmetric=True)
    assert np.isfinite(run.returns.item())


def stay_or_leave(discount):
    """Staying pays 1 at each step, and leaving 3 once."""
    table = [[[(1.0, 0, 1.0, False)], [(1.0, 0, 3.0, True)]]]
    return ModelEnv(Model.from_table(table, start=[1.0], features=[0], discount=discount), 2)


def collector(env, copies=3, discount=1.0, hold_after=0, steps=10**6):
    actions = FiniteActions(Whole(0, int(env.action_space.n)), hold_after, 50)
    sizes = {"embedding": 4, "width": 5, "layers": [6], "layer_norm": False}
    torch.manual_seed(0)
    env.reset(seed=0)
    actor = Actor(Inputs.of(env.observation_space), actions, nn.LSTM, **sizes)
    return Collector(env, copies, actor.encoder, actions, discount, steps), actor


def always(choice):
    return lambda _, rows: np.full((len(rows.copy), 1), choice)


@pytest.mark.parametrize(
    ("discount", "choice", "discounts"), [(0.9, 0, [0.9, 0.9]), (0.9, 1, [0]), (1, 0, [1, 0])]
)
def test_a_discounted_return_goes_on_past_truncation(discount, choice, discounts):
    playing, _ = collector(stay_or_leave(discount), 1, discount)
    assert playing.collect(1, 9, always(choice)).rows.discount[1:].tolist() == discounts


def test_a_hold_is_one_step_with_its_discounted_reward():
    def rightwards(_, rows):
        return np.where(rows.allowed[:, 5:6], 5, 1)

    playing, _ = collector(make("TMaze", length=9, step_reward=-1), 1, 0.5, hold_after=1)
    rows = playing.collect(1, 3, rightwards).rows
    assert (rows.previous[:, 0].tolist(), playing.taken) == ([-1, 1, 1, 5], 10)
    assert (rows.reward[3], rows.discount[3]) == (-2 * (1 - 0.5**8), 0.5**8)


@pytest.mark.parametrize("hold_after", [0, 1, 2])
def test_training_acting_and_the_policy_agree_across_windows(hold_after):
    """Each sees the same features. Episodes outlast a window, and end at different times."""
    env, random = make("TMaze", length=2), np.random.default_rng(0)
    playing, actor = collector(env, 6, 0.9, hold_after)
    mixed = 0
    for _ in range(6):
        rollout = playing.collect(6, 3, lambda f, rows: drawn(actor(f), rows.allowed, 1, random))
        features, at = rollout.encoded(actor.encoder, np.arange(6))
        assert torch.allclose(features, rollout.features[at], atol=1e-5)
        mixed += rollout.state is not None and rollout.state[0].shape[1] < 6
    assert mixed

    for seed in range(10):
        playing, _ = collector(env := make("CompassWorld"), 1, hold_after=hold_after)
        actor, random, taken = (
            collector(env, hold_after=hold_after)[1],
            np.random.default_rng(seed),
            [],
        )
        step = playing.envs.step_some
        playing.envs.step_some = lambda *a, step=step, taken=taken: (
            taken.append((a[1][0], made := step(*a))) or made
        )
        rows = playing.collect(
            1,
            99,
            lambda f, rows, actor=actor, random=random: drawn(actor(f), rows.allowed, 1, random),
        ).rows
        batch, seen = Batch(actor, 1, 1, np.random.default_rng(seed)), rows.seen[0]
        for action, made in taken:
            assert batch(seen)[0] == action
            seen = made.observations


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 300), min_size=1, max_size=9), st.integers(0, 9))
def test_padding_changes_no_feature(lengths, going_on):
    lengths, random, inputs = (
        np.array(lengths),
        np.random.default_rng(0),
        Inputs.of(spaces.Discrete(3)),
    )
    encoder, firsts = Encoder(inputs, inputs, nn.LSTM, 3, 4), lengths.cumsum() - lengths
    seen, previous = random.integers(3, size=(2, lengths.sum(), 1))
    going_on = np.arange(min(going_on, len(lengths)))
    state = take((torch.randn(1, 9, 4), torch.randn(1, 9, 4)), going_on)
    with stepping():
        features, rows = encoder.along(seen, previous, firsts, lengths, state)
        assert sorted(rows) == list(range(len(seen)))
        for i, own in enumerate(np.split(np.arange(len(seen)), firsts[1:])):
            x = encoder.embed(seen[own], previous[own])[:, None]
            alone = encoder.core(x, take(state, going_on[going_on == i]))[0][:, 0]
            assert torch.allclose(features[np.argsort(rows)[own], :4], alone, atol=1e-5)


def test_advantages_are_the_weighted_mean_of_n_step_returns():
    rewards, values = np.random.default_rng(0).normal(size=(2, 7))
    found = gae(rewards, np.full(7, 0.9), values, 0.6, np.array([0, 2]), np.array([1, 4]))
    returns = [0.9 ** np.arange(n) @ rewards[3:][:n] + 0.9**n * values[2 + n] for n in range(1, 5)]
    assert found[2] == pytest.approx(np.dot([0.4, 0.24, 0.144, 0.216], returns) - values[2])
    assert found[:2] == pytest.approx([rewards[1] + 0.9 * values[1] - values[0], 0])


def test_novelty_is_the_surprise_of_a_first_visit():
    seen = np.array([[0.0], [0], [2], [2], *[[0]] * 3])
    bonus = Novelty()(np.array([0, 0, 0, 0, 1, 2, 3]), seen)
    assert bonus == pytest.approx([0, 0, np.log(4), 0, 0, 0, 0])


@pytest.mark.parametrize("steps", [1, 7, 333])
def test_an_endless_env_and_any_budget_will_do(steps):
    env = gym.wrappers.TransformReward(make("Tiger", horizon=10**9), float)
    counter = StepCounter(env)
    policy = MemoryPPO().learn(env, steps=steps, seed=0, report=lambda *_: None)
    assert max(1, steps - 8) <= counter.after(0) <= steps
    assert policy(0) in range(3)


def test_a_loss_that_turns_nan_is_named():
    class Unstable(nn.GRU):
        def forward(self, x, state):
            y, state = super().forward(x, state)
            return y + (0 * y).sqrt(), state

    with pytest.raises(FloatingPointError, match=r"NaN.*seed 0"):
        final("TMaze-v0", 500, core=Unstable)


@pytest.mark.parametrize(
    ("env", "own", "cause"),
    [
        ("CartPole-v1", {"asymmetric": True}, "has no model"),
        ("TMaze-v0", {"epochs": 0}, "epochs"),
        ("TMaze-v0", {"prediction": -1}, "prediction"),
        ("TMaze-v0", {"width": 10**6}, "width"),
    ],
)
def test_a_bad_job_is_refused(env, own, cause):
    with pytest.raises(ValueError, match=cause):
        final(env, 500, **own)


@pytest.mark.parametrize("name", ["committed_gym/KeyDoor-v0", "CartPole-v1"])
def test_a_batch_scores_as_single_episodes_do(name):
    class OneAtATime:
        def __init__(self, policy):
            self.policy, self.reset = policy, policy.reset

        def __call__(self, observation):
            return self.policy(observation)

    env = gym.make(name, max_episode_steps=20)
    policy = final(env, 600, temperature=1, epochs=1).policy()
    batched, single = (
        score(policy, env, episodes=510),
        score(OneAtATime(policy), env, episodes=100),
    )
    assert abs(batched - single) < 4 * np.hypot(batched.error, single.error)
    assert batched.episodes == 510
