"""What all deep agents promise: spaces, seeds, budgets, units and clear errors."""

import copy
import importlib.util
import random
import tempfile

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from committed_agents import Run, score, train
from committed_agents.deep import DQN, NMQ, KernelQ, RecurrentPPO, SB3Agent
from committed_agents.deep.q_network import QNetwork
from committed_gym import TablePolicy, wrappers
from helpers import endless_env, ignore, make, shifted

POLE = "PositionOnlyCartPole"
QUICK = {"warm_up": 200, "updates": 2, "batch_size": 32, "envs": 4}
SMALL_NMQ = QUICK | {"first_encoder_updates": 5, "encoder_updates": 3, "turn_steps": 100}
AGENTS = {
    "nmq": NMQ(**SMALL_NMQ),
    "kernel": KernelQ(**QUICK, features=8),
    "dqn": DQN(**QUICK),
    "ppo": RecurrentPPO(envs=2, epochs=1, batch_size=64, state_size=8),
}
WITH_SB3 = AGENTS | {
    "a2c": SB3Agent("stable_baselines3:A2C", settings={"n_steps": 130}),
    "sb3 dqn": SB3Agent("stable_baselines3:DQN", settings={"learning_starts": 240}),
}


def each(agents):
    return pytest.mark.parametrize("agent", agents.values(), ids=agents)


class Sampler(gym.Env):
    """Shows random observations, and insists on actions from its space."""

    def __init__(self, observations, actions):
        self.observation_space, self.action_space = copy.deepcopy((observations, actions))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.sample(), 1.0, self.np_random.random() < 0.1, False, {}


NESTED = spaces.Dict(
    z=spaces.Box(-2, 2, (2, 2)),
    a=spaces.Tuple([spaces.Discrete(2, start=-1), spaces.MultiBinary([2, 2])]),
    word=spaces.Text(2, charset="ba"),
    either=spaces.OneOf([spaces.Discrete(2), spaces.MultiDiscrete([2, 3], start=[1, 1])]),
)
SPACES = {
    "start": (spaces.Discrete(3, start=5), spaces.Discrete(2, start=-4)),
    "grids": (spaces.MultiDiscrete([[2, 3], [2, 2]]), spaces.MultiDiscrete([2, 3], start=[1, 4])),
    "tuples": (spaces.Tuple([spaces.Discrete(3)] * 2), spaces.Tuple([spaces.Discrete(2)] * 2)),
    "bits": (spaces.MultiBinary(3), spaces.MultiBinary(2)),
    "nested": (NESTED, spaces.Dict(b=spaces.Discrete(2), a=spaces.MultiBinary(1))),
}


@each(WITH_SB3)
@pytest.mark.parametrize("pair", SPACES.values(), ids=SPACES)
def test_any_flat_observations_and_finite_actions_work(agent, pair, tmp_path):
    run = train(agent, Sampler(*pair), 260, checkpoints=[260], episodes=2)
    assert 0 < run.episodes[0][-1, 0] <= 260
    run.save(tmp_path / "run")
    trained, loaded = run.policy(), Run.load(tmp_path / "run").policy()
    for policy in trained, loaded:
        policy.reset()
    for seen in (pair[0].sample() for _ in range(10)):
        np.testing.assert_equal(loaded(seen), trained(seen))
        if hasattr(trained, "state"):
            assert np.array_equal(loaded.state, trained.state)


def test_a_policy_for_dicts_takes_nested_ones():
    agent = SB3Agent("stable_baselines3:A2C", "MultiInputPolicy")
    assert train(agent, Sampler(*SPACES["nested"]), 10, episodes=2).returns.min() >= 1


def test_dqns_table_holds_the_true_values_of_worse_actions_too():
    class Doors(Sampler):
        def step(self, action):
            return 0, float(action + 1), True, False, {}

    env = Doors(spaces.Discrete(1), spaces.Discrete(3))
    policy = DQN(warm_up=50, update_steps=10, target_steps=10, updates=2, batch_size=32).learn(
        env, steps=1000, seed=0, report=ignore
    )
    np.testing.assert_allclose(policy.q, [[1, 2, 3]], atol=0.05)


def test_a_part_of_an_action_is_learned_where_it_belongs():
    class Match(Sampler):
        def step(self, action):
            return (0, 0), float(action.tolist() == [2, 5]), True, False, {}

    env = Match(SPACES["tuples"][0], SPACES["grids"][1])
    assert train(DQN(**QUICK), env, 900, checkpoints=[900], episodes=5).returns.item() == 1


def test_dqn_gives_a_table_for_spaces_that_do_not_start_at_0():
    policy = train(AGENTS["dqn"], shifted(make("TMaze")), 260, episodes=2).policy()
    assert isinstance(policy, TablePolicy)
    assert {policy(z) for z in range(5, 9)} <= {-3, -2, -1, 0}


def test_only_policies_with_a_memory_say_so():
    recurrent = SB3Agent("sb3_contrib:RecurrentPPO", "MlpLstmPolicy")
    agents = WITH_SB3 | {"recurrent": recurrent}
    assert {name for name in agents if agents[name].has_memory} == {
        *("nmq", "kernel", "ppo", "recurrent")
    }
    assert all(agent.costly_policy for agent in agents.values())


@pytest.mark.parametrize("name", ["nmq", "kernel", "dqn"])
@pytest.mark.parametrize("task", [POLE, "Tiger"])
def test_the_units_of_rewards_change_nothing(name, task):
    def episodes(unit):
        env = gym.wrappers.TransformReward(make(task), lambda reward: reward * unit)
        return train(AGENTS[name], env, 400, checkpoints=[400], episodes=1).episodes[0] / [1, unit]

    plain = episodes(1)
    assert np.array_equal(episodes(2.0**-30), plain)
    assert np.array_equal(episodes(2.0**30), plain)


def test_the_units_of_observations_change_nothing():
    def learned(scale, shift):
        box = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        env = gym.wrappers.TransformObservation(
            make(POLE), lambda x: x.astype(float) * scale + shift, box
        )
        return train(AGENTS["nmq"], env, 400, checkpoints=[400], episodes=1)

    plain, scaled = learned(1, 0), learned([1e-3, 1e4], [50, -1e6])
    np.testing.assert_allclose(scaled.episodes[0], plain.episodes[0])
    outputs = (run.policy().weights["output.weight"] for run in (scaled, plain))
    np.testing.assert_allclose(*outputs, atol=1e-3)


def test_dqn_bootstraps_through_truncation():
    agent = DQN(warm_up=50, update_steps=10, target_steps=10, updates=4, batch_size=16, layers=[8])
    assert train(
        agent, endless_env(discount=0.9), 1500, checkpoints=[1500]
    ).q.item() == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize("kind", [NMQ, KernelQ, DQN])
@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (endless_env(discount=0.0, actions=2), 1),
        (endless_env(horizon=1), 1),
        (endless_env(reward=0.0, actions=3), 0),
        (endless_env(horizon=300, discount=0.5), 2),
    ],
    ids=["no future", "one step", "no reward", "one long episode"],
)
def test_the_smallest_settings_work_on_the_plainest_envs(kind, env, expected):
    few = {"first_encoder_updates": 1, "encoder_updates": 1, "window": 1} if kind is NMQ else {}
    agent = kind(warm_up=1, replay_size=10, turn_steps=7, update_steps=9, layers=[], **few)
    assert train(agent, env, 40, checkpoints=[40], episodes=1).returns.item() == pytest.approx(
        expected
    )


@pytest.fixture
def rates(monkeypatch):
    """The learning rate of each update of any network."""
    seen, step = [], torch.optim.Adam.step
    monkeypatch.setattr(
        torch.optim.Adam, "step", lambda adam: seen.append(adam.param_groups[0]["lr"]) or step(adam)
    )
    return seen


@pytest.mark.parametrize(
    ("agent", "steps"),
    [(DQN(), 1050), (NMQ(**SMALL_NMQ), 300), (RecurrentPPO(epochs=1), 256), (AGENTS["ppo"], 130)],
)
def test_no_update_has_a_rate_of_0(agent, steps, rates):
    train(agent, POLE, steps, checkpoints=[steps], episodes=1)
    assert min(rates) > 0


@each(AGENTS)
@pytest.mark.parametrize("through_train", [True, False])
def test_budgets_and_schedules_count_the_innermost_steps(agent, through_train, rates):
    inner, reported = [], []
    corridor = make("Corridor", length=10)
    env = wrappers.Commit(corridor)
    if through_train:
        inner = train(agent, env, 2000, checkpoints=[2000], episodes=1).episodes[0][:, 0]
        assert 1900 < inner[-1] < 2030
    else:
        agent.learn(env, steps=2000, seed=0, report=lambda step, _: reported.append(step))
        assert 1997 <= reported[-1] <= 2000 + 4 * 10  # each copy of the env finishes its hold
        assert reported == sorted(reported)
    assert rates[-1] < 0.3 * agent.learning_rate


def test_recurrent_ppo_says_when_holds_leave_it_no_update():
    with pytest.raises(ValueError, match="made no update"):
        train(RecurrentPPO(), wrappers.Commit(make("Corridor", length=50)), 300)


def test_dqn_learns_after_a_reward_that_the_warm_up_never_saw(monkeypatch):
    class Late(Sampler):
        steps = 0

        def step(self, action):
            Late.steps += 1  # of all copies
            return 0, float(Late.steps > 300 and action == 1), True, False, {}

    rounds, original = [], QNetwork.train
    monkeypatch.setattr(QNetwork, "train", lambda *given: rounds.append(original(*given)))
    env = Late(spaces.Discrete(1), spaces.Discrete(3))
    assert DQN(**QUICK).learn(env, steps=1000, seed=0, report=ignore)(0) == 1
    assert len(rounds) == pytest.approx((1000 - 300) // 50, abs=1)


def global_state():
    numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
    return random.getstate(), numpy_state, torch.get_rng_state().tolist(), torch.get_num_threads()


@each(WITH_SB3)
def test_learning_on_the_cpu_leaves_no_trace(agent, tmp_path, monkeypatch):
    reseeded = []
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "manual_seed_all", reseeded.append)
    before = global_state()
    agent.learn(make(POLE), steps=260, seed=0, report=ignore)
    assert global_state() == before
    assert not list(tmp_path.glob("SB3*"))
    assert not reseeded
    torch.manual_seed(0)  # which is how a GPU would have been reseeded
    assert reseeded == [0]


@each(AGENTS)
def test_a_seed_repeats(agent, tmp_path):
    both = train(agent, POLE, 400, [2**40, 1], checkpoints=[250, 400], workers=1, episodes=2)
    alone = train(agent, POLE, 400, [1], checkpoints=[7, 400], episodes=2)
    np.testing.assert_equal(alone.policy().to_arrays(), both.policy(1).to_arrays())
    assert alone.returns[0, -1] == both.returns[1, -1]
    first, second = (both.policy(seed).to_arrays() for seed in (0, 1))
    weights = "layer0" if "layer0" in first else "weights.output.weight"
    assert not np.array_equal(first[weights], second[weights])
    both.save(tmp_path / "run")
    loaded = Run.load(tmp_path / "run")
    np.testing.assert_equal((loaded.logs, loaded.episodes), (both.logs, both.episodes))
    assert score(loaded.policy(1), POLE, episodes=2, seed=1) == both.returns[1, -1]


def test_workers_do_not_change_a_seed(monkeypatch):
    monkeypatch.setattr("committed_agents.training.on_processes._WORTH_SPREADING", 0)
    one, two = (
        train(AGENTS["nmq"], POLE, 600, 2, checkpoints=[600], workers=n, episodes=1) for n in (1, 2)
    )
    np.testing.assert_equal(one.policy(1).to_arrays(), two.policy(1).to_arrays())


@pytest.mark.parametrize("name", ["nmq", "kernel", "ppo", "a2c", "recurrent"])
def test_a_batch_acts_as_its_policy_does_in_each_episode(name):
    settings = {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
    recurrent = SB3Agent("sb3_contrib:RecurrentPPO", "MlpLstmPolicy", settings)
    space, actions = SPACES["tuples"]
    agent, env = (WITH_SB3 | {"recurrent": recurrent})[name], Sampler(space, actions)
    policy = agent.learn(env, steps=16 if name == "recurrent" else 260, seed=0, report=ignore)
    seen = np.random.default_rng(0).integers(3, size=(4, 6, 2)).repeat(3, axis=1)
    alone = []
    for episode in seen:
        policy.reset()
        alone.append([policy(tuple(each)) for each in episode])
    batch, rows = policy.batch(4, 0), [0, 1, 2, 3]
    for step in range(18):
        if step == 8:
            batch.keep(np.array(rows := [3, 1]))
        assert list(batch(tuple(seen[rows, step].T), None)) == [alone[row][step] for row in rows]


def test_nmqs_updates_follow_from_the_budget_unless_they_are_given(rates):
    def updates(steps, **settings):
        rates.clear()
        few = {"first_encoder_updates": 1, "encoder_updates": 1, "updates": 1, "batch_size": 1}
        agent = NMQ(**few, **settings, layers=[], state_size=2, hold_after=0, curiosity=0)
        agent.learn(endless_env(horizon=40), steps=steps, seed=0, report=ignore)
        return len(rates)

    assert updates(88_000) == pytest.approx((88_000 - 4000) / 200 + 10, abs=1)
    assert updates(88_000, update_steps=840, turn_steps=50_000) == 100 + 2
    assert DQN().schedule(10**6) == NMQ().schedule(40_000) == (1000, 50, 100, 2000)


def test_a_checkpoint_has_learned_from_no_later_step(monkeypatch):
    events = []
    monkeypatch.setattr(QNetwork, "train", lambda _, replay, *rest: events.append(-replay.count))
    env = Sampler(spaces.Discrete(2), spaces.Discrete(2))
    DQN(**QUICK).learn(env, steps=800, seed=0, report=lambda step, _: events.append(step))
    assert events[0] == 0
    assert events[-1] < 0  # the last steps were reported before they were learned from


@each(AGENTS)
def test_after_reset_a_policy_acts_like_a_fresh_one(agent):
    used = train(agent, POLE, 300, checkpoints=[300], episodes=1).policy()
    fresh, seen = type(used).from_arrays(copy.deepcopy(used.to_arrays())), np.array([0.1, -0.1])
    used(-seen), used.reset()
    assert [used(seen * t) for t in range(-9, 9)] == [fresh(seen * t) for t in range(-9, 9)]
    assert np.array_equal(getattr(used, "state", 0), getattr(fresh, "state", 0))
    with pytest.raises(ValueError, match="observations of 2 numbers, got 4"):
        score(used, "CartPole-v1")


TWO = spaces.Discrete(2)


@each(AGENTS)
@pytest.mark.parametrize(
    ("env", "steps", "message"),
    [
        ("Pendulum-v1", 300, "needs Discrete actions"),
        (Sampler(spaces.Sequence(TWO), TWO), 300, "that Gymnasium can flatten"),
        (Sampler(spaces.Dict(odd=gym.Space()), TWO), 300, "that Gymnasium can flatten"),
        (Sampler(TWO, spaces.MultiBinary(14)), 300, "number of actions"),
        (wrappers.Discretize(Sampler(spaces.MultiBinary(30), TWO)), 300, "numbered as they occur"),
        (POLE, 50, "first learns at step"),
        (gym.wrappers.TransformReward(make(POLE), lambda r: np.nan), 300, "reward of nan"),
        (
            gym.wrappers.TransformObservation(make(POLE), lambda x: x * np.nan, None),
            300,
            "not finite",
        ),
    ],
)
def test_bad_jobs_are_named(agent, env, steps, message):
    with pytest.raises(ValueError, match=message):
        train(agent, env, steps)


@pytest.mark.parametrize(
    "agent",
    [
        DQN(**QUICK, learning_rate=1e12, layer_norm=False, layers=[8] * 4),
        NMQ(**SMALL_NMQ, encoder_rate=1e12),
    ],
)
def test_a_nan_loss_stops_the_run(agent):
    with pytest.raises(FloatingPointError, match="loss turned NaN"):
        train(agent, POLE, 600)


def test_bad_settings_and_a_missing_extra_are_named(monkeypatch):
    for settings in {"hold": 0}, {"epsilon": 2}, {"layers": 64}, {"layer_norm": 1}, {"core": "x"}:
        with pytest.raises(ValueError, match=next(iter(settings))):
            NMQ(**settings)
    with pytest.raises(ValueError, match="device 'abacus' cannot be used"):
        train(DQN(device="abacus"), POLE, 2000)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r'pip install ".\[deep\]"'):
        NMQ()
