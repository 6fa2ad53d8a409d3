"""The beliefs, best actions and losses that `play` shows."""

import functools

import gymnasium as gym
import numpy as np
import pytest

from committed_gym import Model, ModelEnv, analysis, wrappers
from committed_gym.analysis.action_values import ActionValues
from committed_gym.drawing import play
from committed_gym.playing.review import between
from helpers import make, stock


def brute_force(T, Z, R, discount, belief, steps):
    """Q* by the textbook's recursion. The last state is the end."""
    values = belief @ R
    for action in range(len(T)) if steps > 1 else ():
        for joint in ((belief @ T[action])[:, None] * Z[action]).T:
            values[action] += discount * brute_force(T, Z, R, discount, joint, steps - 1).max()
    return values


@pytest.mark.parametrize("seed", range(4))
def test_beliefs_and_losses_are_those_of_brute_force(seed):
    random = np.random.default_rng(seed)
    T, Z = random.dirichlet([1, 1, 1, 0.2], (3, 4)), random.dirichlet([0.5, 0.5], (3, 4))
    R, belief, discount = (
        random.normal(size=(4, 3)),
        np.array([0.2, 0.5, 0.3, 0]),
        [1, 0.8][seed % 2],
    )
    T[:, -1], R[-1] = [0, 0, 0, 1], 0
    model = Model.from_arrays(T, R, belief, discount=discount, observation_probabilities=Z)
    rows = play(ModelEnv(model, 4), seed=seed, seconds=None).rows
    for step, row in enumerate(rows):
        if step:
            before, seen = int(rows[step - 1]["action"]), int(row["sees"])
            belief = (belief @ T[before]) * Z[before, :, seen] * [1, 1, 1, 0]
            belief /= belief.sum()
        values = brute_force(T, Z, R, discount, belief, 4 - step)
        assert row["belief"] == pytest.approx(dict(enumerate(belief[:3])))
        assert row["best action"] == str(values.argmax())
        lost = values.max() - values[int(row["action"])]
        assert row["lost"] == pytest.approx((lost, lost), abs=1e-9)


def test_the_losses_add_up_to_the_gap_to_the_best_return():
    env = make("Tiger", horizon=12)
    episode = play(env, lambda observation: 0 if observation else 1, seconds=None)
    gap = analysis.optimal_history(env).value - analysis.evaluate(env, [1, 0, 0])
    lost = sum(0.95**step * row["lost"][0] for step, row in enumerate(episode.rows))
    assert lost == pytest.approx(gap)
    assert f"lost {gap:.4g} in all" in " ".join(str(episode).split())


def test_the_best_policy_loses_nothing():
    env = make("Tiger", horizon=12)
    rows = play(env, analysis.optimal_history(env).policy, seconds=None).rows
    assert all(row["lost"] == (0, 0) and row["action"] in row["best action"] for row in rows)


def test_a_loss_that_is_not_settled_is_given_as_bounds():
    lower, upper = np.array([[1, 2, 2, -np.inf], [2.5, 3, 3, -np.inf]])
    values = ActionValues(lower, upper, np.zeros(4, bool), np.array([0, 1, 1, 3]))
    assert not values.settled
    assert [values.lost(action) for action in range(4)] == [(0, 2), (0, 0.5), (0, 0.5), (0, 2)]
    assert between(0.12399, 0.45601) == "0.123 to 0.457"
    assert between(45.97001, 45.97002) == "45.97"


@pytest.mark.parametrize(
    "wrap",
    [
        functools.partial(gym.wrappers.FrameStackObservation, stack_size=2),
        gym.wrappers.FlattenObservation,
        wrappers.Belief,
        functools.partial(wrappers.WindowMemory, n=2),
    ],
)
def test_a_network_behind_a_wrapper_gets_the_same_columns(wrap):
    def columns(env):
        rows = play(env, lambda observation: 0, seconds=None).rows
        return [(row["belief"], row["action"], row["best action"], row["lost"]) for row in rows]

    assert columns(wrap(make("Tiger", horizon=4))) == columns(make("Tiger", horizon=4))


def test_a_function_may_take_the_mask_and_only_legal_actions_are_best():
    model = stock()
    rows = play(ModelEnv(model, 5), lambda seen, mask: int(mask.argmax()), seconds=None).rows
    for row in rows:
        best = [model.action_names.index(name) for name in row["best action"].split(" or ")]
        assert model.legal[int(row["sees"]), best].all()


def test_steps_that_no_model_describes_are_not_judged():
    for env in wrappers.Commit(make("Corridor")), gym.make("Blackjack-v1"):
        assert "belief" not in play(env, steps=2).rows[0]
    (row,) = play(make("Tiger"), steps=1, seconds=0).rows
    assert row["belief"] == {0: 0.5, 1: 0.5}
    assert "lost" not in row
