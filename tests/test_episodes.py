"""`Episodes` from envs, datasets and arrays."""

import pickle
from collections import Counter
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from committed_gym import Controller, Episodes, Model, ModelEnv, StochasticPolicy, analysis
from committed_gym.utils.meter import Meter, Tally


def episode(observations, actions, rewards, terminated=False):
    last = [False] * (len(rewards) - 1)
    ends = {"terminations": [*last, terminated], "truncations": [*last, not terminated]}
    return {"observations": observations, "actions": actions, "rewards": rewards, **ends}


def three():
    return Episodes(
        [
            episode(["b", "a", "end"], ["go", "stay"], [1, 2], terminated=True),
            episode(["a", "c"], ["go"], [3]),
            episode(["c", "b"], ["stay", "stay"], [4, 5]),
        ]
    )


def hidden(env):
    """The same env, with no model to be seen."""
    return gym.Wrapper(env)


def arrays_of(episodes):
    return {k: v for k, v in vars(episodes).items() if not k.endswith("_names")}


def test_the_arrays_of_a_worked_log():
    assert {name: list(value) for name, value in arrays_of(three()).items()} == {
        "offsets": [0, 2, 3, 5],
        "observations": [1, 0, 0, 2, 1],
        "actions": [0, 1, 0, 1, 1],
        "rewards": [1, 2, 3, 4, 5],
        "next_observations": [0, -1, 2, 1, -1],
        "terminated": [True, False, False],
        "observation_values": ["a", "b", "c"],
        "action_values": ["go", "stay"],
    }


def test_episodes_are_chosen_joined_and_copied():
    episodes = three()
    assert episodes[-2].observations == ["a", "c"]
    assert episodes[np.array([2, 0])].rewards.tolist() == [4, 5, 1, 2]
    assert episodes[1:2].observation_values == ("a", "b", "c")
    assert episodes[episodes.terminated] == episodes[:1] != episodes[2:]
    assert len(episodes[:0]) == 0
    assert Episodes([episodes[0]]) + Episodes(list(episodes)[1:]) == episodes
    assert pickle.loads(pickle.dumps(episodes)) == Episodes.from_arrays(**arrays_of(episodes))
    with pytest.raises(IndexError, match="no episode 3"):
        episodes[3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"offsets": [0, 2, 3, 4]}, "from 0 to 5"),
        ({"offsets": [0, 2, 2, 5]}, "episode 1 no step"),
        ({"actions": [0, 1, 2, 1, 1]}, r"actions\[2\]"),
        ({"rewards": [1, 2, 3]}, "rewards must have shape"),
        ({"rewards": [1, 2, np.nan, 4, 5]}, r"rewards\[2\]"),
        ({"next_observations": [0, 1, 2, 1, -1]}, r"next_observations\[1\]"),
        ({"next_observations": [2, -1, 2, 1, -1]}, r"next_observations\[0\]"),
        ({"action_values": ["go", "go"]}, "must all differ"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Episodes.from_arrays(**arrays_of(three()) | change)


class Dataset(list):
    """Episodes that can be given spaces."""


def test_minaris_arrays_for_each_part_become_a_value_for_each_step():
    seen = {"hand": (np.array([4, 9, 9]), np.array([[0, 1], [1, 1], [0, 0]])), "say": list("abc")}
    given = episode(seen, np.array([[1, 0], [0, 2]]), np.array([0.5, 1]))
    dataset, bits = Dataset([SimpleNamespace(**given)]), spaces.MultiBinary(2)
    hand = spaces.Tuple([spaces.Discrete(10), bits])
    dataset.observation_space = spaces.Dict(hand=hand, say=spaces.Text(1))
    (read,) = Episodes(dataset)
    assert read.observations[1] == {"hand": (9, (1, 1)), "say": "b"}
    assert [action.tolist() for action in read.actions] == [[1, 0], [0, 2]]


def test_a_tuple_of_arrays_is_never_transposed_by_a_guess():
    square = tuple(np.arange(9).reshape(3, 3))
    dataset = Dataset([episode(square, [0, 1], [0, 0])])
    with pytest.raises(ValueError, match="episode 0: its observations .* one for each step, or"):
        Episodes(dataset)
    with pytest.raises(ValueError, match="its actions have a tuple of 3 arrays"):
        Episodes([episode([0, 1, 2], square, [0, 0, 0])])
    dataset.observation_space = spaces.MultiDiscrete([9] * 3)
    assert Episodes(dataset)[0].observations[0] == (0, 1, 2)
    dataset.observation_space = spaces.Tuple([spaces.Discrete(9)] * 3)
    assert Episodes(dataset)[0].observations[0] == (0, 3, 6)
    wide = tuple(np.arange(12).reshape(3, 4))  # its lengths allow one reading
    assert Episodes([episode(wide, [0, 1], [0, 0])])[0].observations[0] == (0, 1, 2, 3)
    wide = tuple(np.arange(12).reshape(4, 3))
    assert Episodes([episode(wide, [0, 1], [0, 0])])[0].observations[0] == (0, 3, 6, 9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": None}, "it has no rewards"),
        ({"rewards": [1, "much"]}, "rewards must be numbers.*much"),
        ({"rewards": [1, np.inf]}, r"rewards\[1\] must be a finite"),
        ({"rewards": [1]}, "its 2 actions need 2 rewards"),
        ({"observations": [0]}, "its 2 actions need 3 observations"),
        ({"observations": [0, np.nan, 1]}, "at step 1, an observation must be"),
        ({"terminations": [True, False]}, r"terminations\[0\] is 1"),
        ({"truncations": [True, True]}, r"truncations\[0\] is 1"),
    ],
)
def test_a_faulty_episode_is_named(change, message):
    good = episode([0, 1, 2], [0, 1], [0, 0])
    with pytest.raises(ValueError, match=f"episode 1: {message}"):
        Episodes([good, good | change])


def test_a_path_is_no_dataset():
    with pytest.raises(TypeError, match="from_csv"):
        Episodes("log.csv")


@pytest.mark.parametrize("wrap", [lambda env: env, hidden])
@pytest.mark.parametrize(
    "policy",
    [
        None,
        StochasticPolicy([[0.6, 0.1, 0.3]] * 3),
        Controller([[0, 0, 0], [2, 1, 0]], [[1, 1, 1], [0, 0, 0]]),
    ],
)
def test_collected_returns_have_the_exact_mean(wrap, policy):
    env = gym.make("committed_gym/Tiger-v0", horizon=6)
    episodes = Episodes.collect(wrap(env), 20_000, policy)
    assert episodes.n_steps == 20_000
    assert np.diff(episodes.offsets).max() <= 6
    weights = env.unwrapped.model.discount ** np.arange(6)
    returns = [e.rewards @ weights[: len(e.rewards)] for e in episodes[:-1]]
    exact = analysis.evaluate(env, np.full((3, 3), 1 / 3) if policy is None else policy)
    assert abs(np.mean(returns) - exact) < 4 * np.std(returns) / len(returns) ** 0.5


@pytest.mark.parametrize("wrap", [lambda env: env, hidden])
def test_a_seed_repeats_and_ends_are_told_apart(wrap):
    env = wrap(ModelEnv(Model.from_maze("S.G"), horizon=5))
    episodes = Episodes.collect(env, 500, seed=1)
    assert episodes == Episodes.collect(env, 500, seed=1) != Episodes.collect(env, 500, seed=2)
    assert 0 < episodes.terminated.mean() < 1
    for each in episodes[:-1]:
        assert (each.observations[-1] is None) == each.terminations[-1]
        assert each.actions[-1] == 1 if each.terminations[-1] else len(each.actions) == 5


@pytest.mark.parametrize("wrap", [lambda env: env, hidden])
def test_random_actions_are_uniform_among_the_legal_ones(wrap):
    def step(state, action):
        return [] if action == state else [(1, 1 - state, 0, False)]

    model = Model.from_dynamics({0: 1}, step, lambda state: state, [0, 1, 2])
    episodes = Episodes.collect(wrap(ModelEnv(model)), 4000)
    counts = Counter(zip(episodes.observations.tolist(), episodes.actions.tolist(), strict=True))
    assert set(counts) == {(0, 1), (0, 2), (1, 0), (1, 2)}
    assert all(900 < count < 1100 for count in counts.values())


def test_any_finite_spaces_and_a_plain_function():
    class Echo(gym.Env):
        observation_space = spaces.Dict(last=spaces.MultiDiscrete([2, 3]))
        action_space = spaces.MultiDiscrete([2, 3])

        def reset(self, seed=None, options=None):
            return {"last": np.zeros(2, int)}, {}

        def step(self, action):
            return {"last": action}, action.sum(), False, False, {}

    (each,) = Episodes.collect(Echo(), 100)
    assert [seen["last"] for seen in each.observations[1:]] == [tuple(a) for a in each.actions]
    assert len({tuple(action) for action in each.actions}) == 6
    hands = Episodes.collect(gym.make("Blackjack-v1"), 200, lambda hand: int(hand[0] < 17))
    assert all((each.observations[0][0] < 17) == each.actions[0] for each in hands)
    with pytest.raises(ValueError, match=r"Episodes\.collect needs Discrete observations"):
        Episodes.collect(gym.make("CartPole-v1"), 10)


def test_steps_count_against_a_training_budget():
    env, tally = gym.make("committed_gym/Tiger-v0").unwrapped, Tally()
    Meter(env, tally)
    episodes = Episodes.collect(env, 50)
    assert tally.steps == 50
    assert episodes.action_names == env.model.action_names
