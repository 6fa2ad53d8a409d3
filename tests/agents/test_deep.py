import copy
import importlib.util
import random
import tempfile

import gymnasium as gym
import numpy as np
import pytest
import torch

from committed_agents import DQN, NMQ, RecurrentPPO, Run, SB3Agent, score, train
from committed_agents.deep import sb3
from committed_agents.deep.nmq import Learner
from committed_agents.deep.torch_tools import isolated
from helpers import endless_env, ignore, make, shifted

POLE = "PositionOnlyCartPole"
QUICK = {"warm_up": 200, "updates": 2, "batch_size": 32}
SMALL_NMQ = QUICK | {"first_encoder_updates": 5, "encoder_updates": 3, "turn_steps": 100}
AGENTS = [NMQ(**SMALL_NMQ), DQN(**QUICK), RecurrentPPO(envs=2, epochs=1, batch_size=64)]
each_agent = pytest.mark.parametrize("agent", AGENTS, ids=["nmq", "dqn", "ppo"])


@pytest.fixture
def learner():
    with isolated(0, "cpu") as seed:
        yield lambda agent, env, steps: Learner(agent, env, steps, seed)


def test_nmq_balances_the_pole_and_dqn_does_not():
    nmq, dqn = (train(agent, POLE, 20_000, checkpoints=[20_000]) for agent in (NMQ(), DQN()))
    assert nmq.returns.item() >= 195
    assert dqn.returns.item() < 80
    steps, returns = nmq.episodes[0].T
    assert np.array_equal(steps, returns.cumsum())
    assert nmq.logs["prediction_loss"][0][0, 0] == NMQ().warm_up


def test_nmq_remembers_the_cue():
    assert train(NMQ(), make("TMaze", length=3), 12_000, checkpoints=[12_000]).returns.item() > 2.8


def test_exploring_does_not_count_against_the_long_way():
    run = train(NMQ(), make("Corridor", length=10), 10_000, checkpoints=[10_000])
    assert run.returns.item() == 0


def probe_error(policy, name, ridge):
    """The share of the hidden velocities' variance that a linear map of the state misses."""
    env, draw, states, velocities = make(name), np.random.default_rng(1), [], []
    while len(states) < 6000:
        seen, done = env.reset(seed=len(states))[0], False
        policy.reset()
        while not done:
            policy(seen)
            states.append([*policy.state, 1])
            velocities.append(env.unwrapped.state[1::2])
            policy.last_action = int(draw.integers(env.action_space.n))
            seen, _, terminated, truncated, _ = env.step(policy.last_action)
            done = terminated or truncated
    (fit, test), (known, hidden) = (
        np.split(np.array(states), [4000]),
        np.split(np.array(velocities), [4000]),
    )
    weights = np.linalg.solve(fit.T @ fit / 4000 + ridge * np.eye(33), fit.T @ known / 4000)
    return np.mean((test @ weights - hidden) ** 2 / hidden.var(axis=0))


# On CartPole a probe with no ridge finds the velocities even in a random LSTM, as faint traces.
@pytest.mark.parametrize(("name", "ridge"), [(POLE, 1e-3), ("PositionOnlyMountainCar", 1e-10)])
def test_the_encoder_itself_learns(learner, name, ridge):
    trained = learner(NMQ(), make(name), 3050)
    untrained = learner(NMQ(first_encoder_updates=0, encoder_updates=0), make(name), 3050)
    errors = [probe_error(nmq.run(ignore), name, ridge) for nmq in (trained, untrained)]
    assert errors[0] < errors[1] / 3

    fresh = learner(NMQ(warm_up=600), make(name), 599)
    fresh.seed = 5
    fresh.run(ignore)
    encoder, history = trained.encoder, fresh.history
    encoder.history = history
    firsts, lengths, _ = history.windows(200)
    predicted = encoder.predict(firsts, lengths, np.zeros((2, len(firsts), 32)))[0].detach().numpy()
    grid, real = history.grid(firsts, lengths)
    seen, following = (
        encoder.inputs(rows[grid.ravel()[real]]) for rows in (history.seen, history.next_seen)
    )
    increments = (predicted * encoder.scale + encoder.shift)[:, seen.shape[1] : -1]
    assert np.mean((seen + increments - following) ** 2) < 0.1 * np.mean((seen - following) ** 2)


def weights(module):
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach().clone()


def test_each_network_is_unchanged_while_the_other_trains(learner):
    nmq = learner(NMQ(**SMALL_NMQ), make(POLE), 330)
    nmq.run(ignore)
    nmq.steps = 1000  # so that the learning rate has not reached 0
    for turn, changes in (
        (nmq.train_dqn, [False, True]),
        (lambda: nmq.train_encoder(2), [True, False]),
    ):
        before = weights(nmq.encoder), weights(nmq.dqn.policy)
        turn()
        after = weights(nmq.encoder), weights(nmq.dqn.policy)
        assert [not torch.equal(*pair) for pair in zip(before, after, strict=True)] == changes


@pytest.mark.parametrize("env", [make(POLE), make("Corridor", horizon=400)], ids=["short", "long"])
def test_the_replay_matches_the_encoder_run_over_whole_episodes(learner, env):
    """After each turn, once the buffer has wrapped too, and with episodes of several windows."""
    nmq, checked = learner(NMQ(**SMALL_NMQ, replay_size=260, window=8), env, 600), []

    def check(step, _):
        if step < 200 or (step % 100 and step != 230):
            return
        history, encoder, slots = nmq.history, nmq.encoder, nmq.history.slots()
        for episode in np.split(slots, np.flatnonzero(history.last_action[slots[1:]] < 0) + 1):
            seen = np.vstack([history.seen[episode], history.next_seen[episode[-1]]])
            actions = encoder.one_hot[[*history.last_action[episode], history.action[episode[-1]]]]
            whole = encoder.state_network(torch.tensor(np.hstack([encoder.inputs(seen), actions])))[
                0
            ]
            whole = whole.detach().numpy()
            np.testing.assert_allclose(nmq.replay.observations[episode, 0], whole[:-1], atol=1e-4)
            np.testing.assert_allclose(
                nmq.replay.next_observations[episode, 0], whole[1:], atol=1e-4
            )
            np.testing.assert_allclose(nmq.memory[0, episode[1:]], whole[:-2], atol=1e-4)
        if nmq.actor.last_action >= 0:
            np.testing.assert_allclose(nmq.actor.state, whole[-1], atol=1e-4)
        checked.append(step)

    nmq.run(check)
    assert len(checked) == 6
    assert len(nmq.history.seen) == len(nmq.replay.observations) == 260
    values = nmq.dqn.q_net(torch.tensor(nmq.actor.state)[None]).detach().numpy()[0]
    np.testing.assert_allclose(nmq.actor.values(), values, atol=1e-4)


def test_recurrent_ppo_is_stored_as_it_acts(monkeypatch):
    models, drive = [], sb3._drive
    monkeypatch.setattr(
        sb3, "_drive", lambda model, *rest: models.append(model) or drive(model, *rest)
    )
    ours, env = (
        train(RecurrentPPO(learning_rate=0.01), POLE, 1024, checkpoints=[1]).policy(),
        make(POLE),
    )
    theirs, seen, taken = sb3.Predictor(models[0].policy), env.reset(seed=0)[0], []
    for step in range(100):
        seen = np.sin([step / 9, step / 4]) / 5
        taken.append((ours(seen), theirs(models[0].env.normalize_obs(seen))))
    assert set(taken) == {(0, 0), (1, 1)}
    assert (models[0].num_timesteps, models[0]._n_updates) == (1024, 80)


def test_scales_and_shifts_do_not_change_what_nmq_learns():
    def learned(scale, shift, pay):
        box = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
        env = gym.wrappers.TransformObservation(
            make(POLE), lambda x: x.astype(float) * scale + shift, box
        )
        return train(
            AGENTS[0], gym.wrappers.TransformReward(env, lambda r: r * pay), 400, episodes=1
        )

    plain, scaled = learned(1, 0, 1), learned([1e-3, 1e4], [50, -1e6], 1e5)
    np.testing.assert_allclose(scaled.episodes[0], plain.episodes[0] * [1, 1e5])
    np.testing.assert_allclose(scaled.policy().layers[-1], plain.policy().layers[-1], atol=1e-3)


def test_dqn_bootstraps_through_truncation():
    agent = DQN(warm_up=50, update_steps=10, target_steps=10, updates=4, batch_size=16, layers=[8])
    assert train(agent, endless_env(discount=0.9), 1500).q.item() == pytest.approx(10, rel=0.05)


def global_state():
    numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
    return random.getstate(), numpy_state, torch.get_rng_state().tolist(), torch.get_num_threads()


@each_agent
def test_a_seed_repeats_and_leaves_no_trace(agent, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = global_state()
    both = train(agent, POLE, 400, [2**40, 1], workers=1, episodes=5)
    assert global_state() == before
    assert not list(tmp_path.glob("SB3*"))
    alone = train(agent, POLE, 400, [1], checkpoints=[7, 400], episodes=5)
    np.testing.assert_equal(alone.policy().to_arrays(), both.policy(1).to_arrays())
    assert alone.returns[0, -1] == both.returns[1, -1]
    assert not np.array_equal(both.policy(0).layers[0], both.policy(1).layers[0])
    both.save(tmp_path / "run")
    loaded = Run.load(tmp_path / "run")
    np.testing.assert_equal((loaded.logs, loaded.episodes), (both.logs, both.episodes))
    assert score(loaded.policy(1), POLE, episodes=5, seed=1) == both.returns[1, -1]


def test_workers_do_not_change_a_seed(monkeypatch):
    monkeypatch.setattr("committed_agents.training.on_processes._WORTH_SPREADING", 0)
    one, two = (train(AGENTS[0], POLE, 1500, 2, workers=n, episodes=5) for n in (1, 2))
    np.testing.assert_equal(one.policy(1).to_arrays(), two.policy(1).to_arrays())


@each_agent
def test_after_reset_a_policy_acts_like_a_fresh_one(agent):
    used = train(agent, POLE, 300, episodes=1).policy()
    fresh, seen = type(used).from_arrays(copy.deepcopy(used.to_arrays())), np.array([0.1, -0.1])
    used(-seen), used.reset()
    assert used(seen) == fresh(seen)
    assert np.array_equal(used.state, fresh.state)
    with pytest.raises(ValueError, match="observations of 2 numbers, got 4"):
        score(used, "CartPole-v1")


@each_agent
@pytest.mark.parametrize(
    "env",
    [
        shifted(make("TMaze")),
        *(gym.wrappers.FrameStackObservation(make(n), 2) for n in (POLE, "TMaze")),
    ],
    ids=["shifted", "frames", "discrete frames"],
)
def test_other_spaces_work(agent, env):
    run = train(agent, env, 260, episodes=2)
    assert env.action_space.contains(run.policy()(env.reset(seed=0)[0]))
    assert 0 < run.episodes[0][-1, 0] <= 260


def test_any_algorithm_runs_and_a_reactive_one_is_scored_exactly(tmp_path):
    agent = SB3Agent("stable_baselines3:PPO", settings={"n_steps": 64})
    run = train(agent, make("Fig4Gadget"), 1280)
    assert (run.exact, run.returns[0, -1]) == (True, 1)
    sampled = train(SB3Agent("stable_baselines3:A2C"), "CartPole-v1", 50, episodes=2)
    with pytest.warns(UserWarning, match="only the scores are saved"):
        sampled.save(tmp_path / "run")
    with pytest.raises(ValueError, match="without its policies"):
        Run.load(tmp_path / "run").policy()
    with pytest.raises(ValueError, match="made no update"):
        train(agent, "Corridor", 50)


@each_agent
@pytest.mark.parametrize(
    ("env", "steps", "message"),
    [
        ("Pendulum-v1", 300, "needs Discrete actions"),
        ("Blackjack-v1", 300, "needs Box, Discrete or MultiDiscrete observations"),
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
    for settings in {"hold": 0}, {"epsilon": 2}, {"layers": 64}, {"layer_norm": 1}:
        with pytest.raises(ValueError, match=next(iter(settings))):
            NMQ(**settings)
    with pytest.raises(ValueError, match="device 'abacus' cannot be used"):
        train(DQN(device="abacus"), POLE, 2000)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r'pip install ".\[deep\]"'):
        NMQ()
