"""Policies under action masks, and the reading of an env's mask."""

import gymnasium as gym
import numpy as np
import pytest

from committed_agents import score, train
from committed_gym import Controller, Model, ModelEnv, StochasticPolicy, TablePolicy, analysis
from committed_gym.drawing import play
from committed_gym.policies import as_policy
from committed_gym.utils.masks import MaskReader
from committed_gym.wrappers import Commit, WritableMemory
from helpers import Hidden, stock
from random_models import random_pomdp

pytestmark = pytest.mark.filterwarnings("error:action .* is illegal")


class Shows(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)


@pytest.mark.parametrize(
    "mask",
    [None, "011", [0, 0, 0], [1, 1], [[1, 0, 1]], [0.5, 1, 0], [[1], [0, 1], 1], {}, ["a"] * 3],
)
def test_what_is_no_usable_mask_allows_everything(mask):
    assert MaskReader(Shows())({"action_mask": mask}) is None
    if mask is not None:
        with pytest.raises(ValueError, match="mask must have a 0 or a 1 for each of the 3"):
            TablePolicy([[0, 1, 2]])(0, mask=mask)


def test_a_mask_is_read_from_the_method_or_else_the_info():
    info, env = {"action_mask": np.array([0, 1, 1], np.int8)}, Shows()
    assert MaskReader(env)({}) is None
    assert MaskReader(env)(info).tolist() == [False, True, True]
    env.action_masks = lambda: [True, False, False]
    assert MaskReader(gym.Wrapper(env))(info).tolist() == [True, False, False]
    reversed_ = gym.wrappers.TransformAction(env, lambda action: 2 - action, None)
    assert MaskReader(reversed_)(info) is None


def test_each_policy_chooses_among_the_legal_actions():
    mask = [False, True, True]
    assert TablePolicy([[9, 1, 2]])(0, mask=mask) == 2
    assert {TablePolicy([[0, -np.inf, -np.inf]], seed=i)(0, mask) for i in range(20)} == {1, 2}
    assert Controller([[0]], [[0]])(0, mask=mask) == StochasticPolicy([[1, 0, 0]])(0, mask) == 1
    policy = StochasticPolicy([[0.6, 0.1, 0.3]])
    assert np.mean([policy(0, mask=mask) == 2 for _ in range(4000)]) == pytest.approx(
        0.75, abs=0.03
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("wrap", [lambda env: env, Commit, lambda env: WritableMemory(env, 2)])
def test_exact_and_sampled_scores_agree_whatever_a_policy_says_of_illegal_actions(seed, wrap):
    model = Model.from_arrays(**random_pomdp(seed, observe_start=True, illegal=True), discount=0.9)
    env, random = wrap(ModelEnv(model, horizon=4)), np.random.default_rng(seed)
    features, actions = env.observation_space.n - 1, env.action_space.n
    listed = random.integers(actions, size=features)
    for policy in (
        TablePolicy(random.integers(3, size=(features, actions))),
        StochasticPolicy(random.dirichlet(np.ones(actions), features)),
        Controller([listed], [0 * listed]),
        listed,
    ):
        exact, sampled = (
            score(policy, env),
            score(Hidden(as_policy(policy, env)), env, episodes=300),
        )
        assert abs(exact - sampled) <= 4 * sampled.error + 1e-9
        assert analysis.evaluate(env, policy) == pytest.approx(exact)
    table = TablePolicy.from_function(lambda seen: listed[seen % features], env)
    assert score(table, env) == pytest.approx(exact)


def three_prices():
    """Three actions pay 1, 2 and, were it legal, 9."""
    return Model.from_arrays([[[1]]] * 3, [[1, 2, -np.inf]], discount=1, default_horizon=1)


def test_a_run_scores_a_table_by_its_best_legal_action():
    class Fixed:
        def learn(self, env, *, steps, seed, report):
            return TablePolicy([[1, 2, 9]])

    run = train(Fixed(), three_prices(), 1)
    assert run.returns.item() == score(run.policy(), three_prices()) == 2
    assert run.optimal.all()


def test_random_play_is_uniform_over_the_legal_actions():
    rewards = [
        row["reward"] for row in play(ModelEnv(three_prices(), 400), steps=400, seconds=0).rows
    ]
    assert np.mean(rewards) == pytest.approx(1.5, abs=0.1)


def test_a_policy_that_takes_no_mask_is_called_without_one():
    class Orders:
        def reset(self):
            pass

        def __call__(self, parts):
            return int(parts == 0)

    assert score(Orders(), ModelEnv(stock(), horizon=2)) == -1 + 0.5 * 3


@pytest.mark.parametrize("seed", range(10))
def test_the_pairs_that_a_controller_reaches_are_those_that_a_search_finds(seed):
    model = Model.from_arrays(**random_pomdp(seed, True, seed % 2, True), discount=0.9)
    random, shape = np.random.default_rng(seed), (3, model.n_features)
    policy = Controller(
        random.integers(model.n_actions, size=shape), random.integers(3, size=shape)
    )
    reached = policy.on_model(model).reachable(model)
    found = [(0, state) for state in np.flatnonzero(model.start)]
    for memory, state in found:
        rule = memory, model.features[state]
        targets = model.next_state[(model.state == state) & (model.action == policy.actions[rule])]
        found += {(policy.memories[rule], t) for t in targets if t != model.terminal} - set(found)
    assert set(map(tuple, np.argwhere(reached))) == set(found)
