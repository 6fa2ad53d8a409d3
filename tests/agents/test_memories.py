"""The learned memories, their interface, and the replay through which DQN sees them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

from committed_agents import MemoryPPO, Run, score, train
from committed_agents.deep import DQN, NMQ, KernelQ, LearnedMemory, MemoryQ, belief_probe
from committed_agents.deep.autoencoder import Autoencoder, windows
from committed_agents.deep.inputs import Inputs
from committed_agents.deep.learner import Learner
from committed_agents.deep.memories import History, Problem
from committed_agents.deep.memories.kernel import KernelFilter
from committed_agents.deep.memories.memory import KINDS
from committed_agents.deep.prediction import Predictor
from committed_agents.deep.probe import explained, states_along
from committed_agents.deep.replay import Replay
from committed_agents.deep.rollouts import Rollout, Rows
from committed_agents.deep.torch_tools import isolated
from committed_gym import wrappers
from helpers import ignore, make

POLE, CAR = "PositionOnlyCartPole", "PositionOnlyMountainCar"
QUICK = {"warm_up": 200, "updates": 2, "batch_size": 32}
SMALL_NMQ = QUICK | {"first_encoder_updates": 5, "encoder_updates": 3, "turn_steps": 100}
SOON = {"warm_up": 600, "first_encoder_updates": 100, "batch_size": 64, "update_steps": 25}


@pytest.fixture
def learner():
    with isolated(0, "cpu") as seed:
        yield lambda agent, env, steps: Learner(
            agent, partial(Autoencoder, agent), env, steps, seed
        )


def test_nmq_balances_the_pole_and_dqn_does_not():
    nmq, dqn = (
        train(agent, POLE, steps, checkpoints=[steps], episodes=3)
        for agent, steps in ((NMQ(), 14_000), (DQN(), 5000))
    )
    assert nmq.returns.item() >= 195
    assert dqn.returns.item() < 80
    steps, returns = nmq.episodes[0].T
    assert (steps >= returns.cumsum()).all()  # other copies of the env are under way
    assert 1000 <= nmq.logs["prediction_loss"][0][0, 0] < 1400


def test_kernel_q_balances_the_pole():
    assert train(KernelQ(), POLE, 14_000, checkpoints=[14_000], episodes=5).returns.item() >= 195


def velocities_explained(policy, name):
    """The least share of a hidden velocity's variance that a linear map of the state explains."""
    env, draw, rows = make(name), np.random.default_rng(1), []
    while len(rows) < 3000:
        seen, action, done = env.reset(seed=len(rows))[0], -1, False
        while not done:
            rows.append((seen, action, env.unwrapped.state[1::2]))
            action = int(draw.integers(env.action_space.n))
            seen, _, terminated, truncated, _ = env.step(action)
            done = terminated or truncated
    seen, actions, velocities = map(np.array, zip(*rows, strict=True))
    states = states_along(policy, seen, actions)
    return min(explained(states, column[:, None]) for column in np.array(velocities).T)


def test_the_encoder_itself_learns():
    """A parity is no linear function of the bits, so an untrained core does not show it."""
    env, agent = make("ParityCheck", length=2), partial(NMQ, updates=1)
    trained, untrained = (
        belief_probe(each.learn(env, steps=1050, seed=0, report=ignore), env, steps=900).state
        for each in (agent(first_encoder_updates=200), agent(first_encoder_updates=0))
    )
    assert 1 - trained < (1 - untrained) / 3


@pytest.mark.parametrize("kind", [NMQ, KernelQ])
@pytest.mark.parametrize("name", [POLE, CAR])
def test_a_memory_recovers_the_velocities(kind, name):
    policy = kind(updates=1).learn(make(name), steps=3500, seed=0, report=ignore)
    assert velocities_explained(policy, name) > 0.95


def test_the_kernel_filter_is_the_papers_recursion_and_cannot_diverge():
    random = np.random.default_rng(0)
    seen = random.normal(size=(3000, 2)).cumsum(axis=0).astype(np.float32) / 20
    actions = np.where(np.arange(3000) % 30, random.integers(2, size=3000), -1)
    memory = KernelFilter(KernelQ(ridge=1e-12), Problem(2, 2, np.zeros(2, bool), random))
    memory.fit(History(seen[:300], actions[:300], np.zeros(300)))
    endless = History(seen, np.where(np.arange(3000), np.abs(actions), -1), np.zeros(3000))
    assert np.abs(memory.states(endless)).max() <= 1

    memory.operators = random.normal(size=memory.operators.shape).astype(np.float32) / 100
    first, second, bias = np.split(memory.operators[1], [96, 144])
    state, features = memory.start(seen[0]), np.cos(seen[1] @ memory.waves[:2] + memory.waves[2])
    expected = state @ first + features @ second + bias[0]
    np.testing.assert_allclose(memory.step(state, 1, seen[1]), expected, atol=1e-5)


def test_discrete_observations_are_predicted_by_cross_entropy():
    space = spaces.Tuple([spaces.MultiBinary(1), spaces.Box(-9, 9, (1,)), spaces.MultiBinary(1)])
    seen, choice = np.array([[1.0, 0, 0], [0, 2, 1], [1, 6, 0]]), np.zeros((2, 1))

    def loss_of_zeros(**settings):
        predictor = Predictor(space, Inputs.of(spaces.Discrete(1)), 1, **settings)
        torch.nn.init.zeros_(predictor.output.bias)
        targets = torch.tensor(predictor.targets(seen[:-1], seen[1:], np.array([1.0, 3])))
        return targets.tolist(), predictor(torch.zeros(2, 1), choice, targets).item()

    # The flags, and then the standardised number, its change and the reward.
    ours = [[0, 1, -1, -1, -1], [1, 0, 1, 1, 1]], pytest.approx(4 * np.log(2) + 6 / 3)
    assert loss_of_zeros() == ours
    papers = loss_of_zeros(cross_entropy=False, increment=False, reward=False)
    assert papers == ([[0, 1, -1], [1, 0, 1]], 2 + 2)


def test_windows_cover_each_step_once():
    actions = np.array([-1, 0, 0, 0, 0, 0, -1, 0, -1])
    firsts, lengths = windows(actions, 2)
    assert (firsts.tolist(), lengths.tolist()) == ([0, 2, 4, 6], [2, 2, 1, 1])


def test_each_network_is_unchanged_while_the_other_trains(learner):
    nmq = learner(NMQ(**SMALL_NMQ), make(POLE), 330)
    nmq.run(ignore)

    def weights():
        networks = nmq.memory.encoder, nmq.q.online[0]
        return [torch.nn.utils.parameters_to_vector(each.parameters()) for each in networks]

    for turn, changes in (nmq.train_dqn, [False, True]), (nmq.train_memory, [True, False]):
        before = weights()
        turn(0)
        assert [not torch.equal(*pair) for pair in zip(before, weights(), strict=True)] == changes


@pytest.mark.parametrize(
    ("core", "name", "size"),
    [
        ("lstm", POLE, 260),
        ("transformer", "Tiger", 260),
        ("gru", "Tiger", 40),
        ("lru", "TMaze", 999),
    ],
)
def test_the_replay_matches_the_core_run_over_whole_episodes(learner, core, name, size):
    """Also once old rows are dropped, and for episodes that go on after a turn."""
    agent = NMQ(**SMALL_NMQ | {"turn_steps": 300}, core=core, replay_size=size, window=8)
    nmq, checked = learner(agent, make(name), 1400), []

    def check(step, _):
        if not nmq.losses or checked[-1:] == [nmq.last_turn]:
            return
        checked.append(nmq.last_turn)  # one rollout has been played since
        rows, encoder = nmq.replay.rows, nmq.memory.encoder
        kept = np.flatnonzero(~rows.repeated[: nmq.replay.count])
        for episode in np.unique(rows.episode[kept]):
            own = kept[rows.episode[kept] == episode]
            assert (rows.choice[own] < 0).nonzero()[0].tolist() == [0]
            x = encoder.embed(rows.seen[own], rows.choice[own, None])
            whole = encoder.core(x[:, None], None)[0].detach()[:-1, 0]
            np.testing.assert_allclose(rows.state[own[:-1]], whole, atol=1e-4)

    nmq.run(check)
    assert len(checked) >= 2
    assert len(nmq.replay.sorted().seen) <= max(size, 2 * nmq.collector.envs.num_envs)


def rollout_of(*sequences):
    """Each row is (observation, the choice before it, its reward, its discount)."""
    seen, previous, reward, discount = np.concatenate(sequences).T
    lengths, count = np.array([len(rows) - 1 for rows in sequences]), len(seen)
    rows = Rows(*[np.ones(count, int)] * len(Rows._fields))._replace(
        seen=seen[:, None],
        previous=previous[:, None].astype(int),
        reward=reward,
        discount=discount,
        ended=(previous >= 0) & (discount == 0),
    )
    return Rollout(rows, torch.zeros(count, 1), (lengths + 1).cumsum() - lengths - 1, lengths, None)


def test_returns_stop_at_exploration_and_at_an_episodes_end():
    replay, start = Replay(10, 10), (0, -1, 0, 0)
    first = [start, (0, 0, 1, 0.5), (0, 2, 2, 0.25), (0, 0, 4, 0.5), (0, 1, 8, 0)]
    replay.add(rollout_of(first, [start, (0, 0, 16, 0.5)]), np.isin(range(7), [1, 4]))
    assert set(replay.sample(100, np.random.default_rng(0))) == {0, 1, 2, 3, 5}
    assert np.transpose(replay.returns(np.array([0, 2, 3, 5]), 5)).tolist() == [
        [1 + 2 / 2 + 4 / 8, 1 / 16, 3],
        [4, 0.5, 3],
        [8, 0, 4],
        [16, 0.5, 6],
    ]
    assert np.ravel(replay.returns(np.array([0]), 2)).tolist() == [2, 1 / 8, 2]


def test_an_episode_is_joined_across_rollouts_and_an_observation_is_novel_once_in_it():
    def rows(*seen, before=-1):
        return [(seen[0], before, 0, 1), *((each, 0, 0, each != 9) for each in seen[1:])]

    replay = Replay(12, 10, curious=True)
    for sequences in (
        [rows(1, 2), rows(1, 9), rows(3, 3)],
        [rows(2, 1, 4, before=0), rows(3, 9, before=0), rows(1, 2)],
    ):
        rollout = rollout_of(*sequences)
        replay.add(rollout, np.zeros(len(rollout.rows.seen), bool))
    episodes = replay.sorted()
    assert episodes.seen.ravel().tolist() == [1, 2, 1, 4, 1, 9, 3, 3, 9, 1, 2]
    # 3 episodes had started by the first rollout, and 4 by the second.
    shares = [2 / 3, 1 / 3, 1, 1 / 4, 2 / 3, 1 / 3, 1 / 3, 1, 2 / 4, 3 / 4, 2 / 4]
    np.testing.assert_allclose(episodes.bonus, -np.log(shares))
    assert replay.running_rows().tolist() == [3, 10]
    replay.size = 10  # the oldest episode that has ended goes, whole
    assert replay.sorted().seen.ravel().tolist() == [1, 2, 1, 4, 3, 3, 9, 1, 2]
    replay.size = 4
    assert replay.sorted().choice.tolist() == [-1, 0, -1, 0]


@pytest.mark.parametrize("core", ["traces", torch.nn.GRU])
def test_nmq_learns_on_any_core_and_is_stored(core, tmp_path):
    env = make("RepeatFirst", length=2)
    run = train(NMQ(core=core, **SOON), env, 2000, checkpoints=[2000], episodes=20)
    assert run.returns.item() > 0.95
    run.save(tmp_path / "run")
    assert score(Run.load(tmp_path / "run").policy(), env, episodes=20) == run.returns.item()


def test_nmq_refuses_a_core_that_peeks_ahead():
    class Backwards(torch.nn.GRU):
        def forward(self, x, state):
            y, state = super().forward(x.flip(0), state)
            return y.flip(0), state

    with pytest.raises(ValueError, match="peeks ahead"):
        train(NMQ(core=Backwards), "TMaze", 2000)


@pytest.mark.parametrize("kind", [partial(NMQ, **SMALL_NMQ), MemoryPPO], ids=["nmq", "ppo"])
def test_the_probe_reads_a_cores_output_and_not_its_input(kind):
    class Silent(torch.nn.RNN):
        def forward(self, x, state):
            y, state = super().forward(x, state)
            return 0 * y, state

    env = make("TMaze", length=1, horizon=6)
    silent, traces = (
        belief_probe(kind(core=core).learn(env, steps=250, seed=0, report=ignore), env, steps=600)
        for core in (Silent, "traces")
    )
    assert silent.state == pytest.approx(0)
    assert traces.state > traces.observation + 0.05


class Seen(LearnedMemory):
    """Which observations the episode has shown, and the latest."""

    def __init__(self, weight):
        self.weight, self._turns = weight, 0

    def start(self, observation):
        return np.append(observation, observation) * self.weight

    def step(self, state, action, observation):
        shown = np.maximum(state[: len(observation)], observation * self.weight)
        return np.append(shown, observation)

    def fit(self, history):
        self._turns += 1
        return self._turns


@dataclass(frozen=True, kw_only=True)
class SeenQ(MemoryQ):
    weight: float = 1.0
    offset: float = -1.0  # of no use, but a user's setting may have any sign

    def memory(self, problem):
        return Seen(self.weight)


def test_a_users_memory_learns_the_t_maze_and_is_stored(tmp_path, monkeypatch):
    env = make("TMaze", length=3)
    run = train(SeenQ(weight=2.0), env, 6000, checkpoints=[6000], episodes=10)
    assert run.returns.item() == pytest.approx(3)
    assert run.has_memory
    assert run.logs["prediction_loss"][0][:2, 1].tolist() == [1, 2]
    run.save(tmp_path / "run")
    loaded = Run.load(tmp_path / "run").policy()
    assert (type(loaded.memory), vars(loaded.memory)) == (Seen, {"weight": 2.0})
    assert [loaded(z) for z in (1, 2, 2, 2, 3)] == [1, 1, 1, 1, 2]
    monkeypatch.delitem(KINDS, "Seen")
    with pytest.raises(ImportError, match="memory of the class 'Seen'"):
        Run.load(tmp_path / "run")


def counting_step(self, state, action, observation):
    self.weight += 1
    return state * 0 + self.weight


@pytest.mark.parametrize(
    ("members", "error", "message"),
    [
        ({"step": lambda self, state, action, seen: seen}, ValueError, "vectors of one length"),
        ({"step": lambda self, state, *_: state * np.nan}, FloatingPointError, "not finite"),
        ({"fit": lambda self, history: setattr(self, "odd", print)}, TypeError, "Call it _odd"),
        (
            {
                "_gain": 0.0,
                "fit": lambda self, history: setattr(self, "_gain", 1.0),
                "start": lambda self, seen: np.append(seen * self._gain, seen),
            },
            ValueError,
            "gives other states.*lacks .*_gain",
        ),
        ({"to_arrays": lambda self: {"weight": np.array(2.0)}}, ValueError, "gives other states"),
        ({"step": counting_step}, ValueError, "in the state, not in an attribute"),
    ],
)
def test_mistakes_in_a_users_memory_are_named(members, error, message):
    class Agent(MemoryQ):
        def memory(self, problem):
            return type("Mistaken", (Seen,), members)(1.0)

    with pytest.raises(error, match=message):
        train(Agent(**QUICK), "TMaze", 300, checkpoints=[300], episodes=1)


def test_the_probe_reads_all_of_a_perfect_memory_and_no_more_than_the_observation_of_none():
    env = make("TMaze", length=1, horizon=6)
    policy = DQN(**QUICK).learn(wrappers.Belief(env), steps=250, seed=0, report=ignore)
    perfect = belief_probe(policy, env, wrap=wrappers.Belief, steps=900)
    assert perfect.state == pytest.approx(1, abs=1e-3)

    class Latest(LearnedMemory):
        start = staticmethod(lambda observation: observation)
        step = staticmethod(lambda state, action, observation: observation)

    class Agent(MemoryQ):
        memory = staticmethod(lambda problem: Latest())

    blank = belief_probe(
        Agent(**QUICK).learn(env, steps=250, seed=0, report=ignore), env, steps=900
    )
    assert blank.state == pytest.approx(blank.observation) == perfect.observation
    assert blank.state < 0.9
