"""What envs, wrappers, agents and policies keep belongs to one seed, and goes with its policy."""

import array
import collections
import contextlib
import copy
import enum
import functools
import random
import threading
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers

from committed_agents import RegularQ, Run, TablePolicy, score, train
from committed_gym import Controller
from committed_gym.wrappers import (
    Belief,
    WindowMemory,
    WritableMemory,
    memory_table,
)
from committed_gym.wrappers.learned_state import restore
from helpers import Always, Echo, Fixed, Player, Timer, make

SHARED = np.random.default_rng()


def coin_in_a_closure():
    generator = random.Random()
    return lambda: generator.random()


@pytest.mark.parametrize(
    "coin",
    [np.random.random, random.random, lambda: SHARED.random(), coin_in_a_closure()],
    ids=["numpy", "python", "global", "closure"],
)
def test_a_users_random_policy_is_scored_on_the_seed_alone(coin):
    class Coin(Always):
        def __call__(self, observation):
            return int(coin() < 0.6)

    env = make("ShortCorridor")
    agent, moments = Fixed(Coin(0)), ([9], [2, 5, 9])
    runs = [train(agent, env, 9, [3, 4], checkpoints=at, episodes=100) for at in moments]
    assert runs[0].returns[:, -1].tolist() == runs[1].returns[:, -1].tolist()
    again = score(runs[0].policy(1), env, episodes=100, seed=4)
    assert (again, again.error) == (runs[0].returns[1, -1], runs[0].errors[1, -1])
    assert again == pytest.approx(score([[0.4, 0.6]], env), abs=4 * again.error)
    assert "standard error" in repr(again)


@pytest.mark.parametrize("copies", [True, False])
def test_scoring_leaves_the_policy_that_is_acting_alone(copies):
    class Counter(Always):
        def reset(self):
            self.seen, self.lock = getattr(self, "seen", []), None if copies else threading.Lock()
            self.seen.clear()

        def __call__(self, observation):
            self.seen.append(observation)
            return int(len(self.seen) <= 11)

    run = train(Player(Counter(0)), "Corridor", 33, checkpoints=range(1, 34))
    assert run.episodes[0].tolist() == [[11, 0], [22, 0], [33, 0]]


class Counted(gym.ObservationWrapper):
    """A user's wrapper with a state: it numbers observations in a dict, as they come."""

    def __init__(self, env):
        super().__init__(env)
        self.numbers = {}

    def observation(self, observation):
        return self.numbers.setdefault(int(observation), len(self.numbers))


@pytest.mark.parametrize("wrap", [Counted, lambda env: WindowMemory(env, 2)], ids=["own", "memory"])
def test_what_a_wrapper_learned_goes_with_the_policy(wrap, tmp_path, monkeypatch):
    monkeypatch.setattr(memory_table, "MAX_UPDATES", 0)

    def env():
        return wrap(wrappers.TimeLimit(Echo(spaces.Discrete(4)), 5))

    run = train(
        RegularQ(epsilon=0.5, discount=0), env, 4000, 3, checkpoints=[3000, 4000], workers=1
    )
    assert run.returns.tolist() == [[5, 5]] * 3
    run.save(tmp_path / "a.run")
    run.policy(1).save(tmp_path / "a.policy")
    loaded = [Run.load(tmp_path / "a.run").policy(i) for i in range(3)]
    for policy in [*loaded, TablePolicy.load(tmp_path / "a.policy")]:
        assert score(policy, env, seed=77) == 5


def test_a_table_finds_its_rows_on_any_copy_of_a_numbered_memory(monkeypatch):
    monkeypatch.setattr(memory_table, "MAX_UPDATES", 0)
    env = WindowMemory(Echo(spaces.Discrete(4)), 2)
    policy = train(RegularQ(epsilon=0.5, discount=0), env, 4000).policy()
    assert (len(policy.q), env.register.numbers) == (4 + 4 * 4, {})
    for seed in range(20):
        seen = env.reset(seed=seed)[0]
        for _ in range(3):
            seen, reward, *_ = env.step(policy(seen))
            assert reward == 1


def test_normalised_observations_are_scored_with_the_learned_statistics():
    class Watching(Always):
        def __call__(self, observation):
            return int(observation[0] > 0.1)

    box = spaces.Box(-np.inf, np.inf, (1,))
    plain = wrappers.TransformObservation(
        Echo(spaces.Discrete(2)), lambda z: np.float32([50 + z]), box
    )

    class Alternating:
        def learn(self, env, *, steps, **_):
            for step in range(steps):
                env.reset(), env.step(step % 2)
            return Watching(0)

    env = wrappers.NormalizeObservation(plain)
    run = train(Alternating(), env, 500, checkpoints=[500])
    assert run.returns[0, -1] == score(run.policy(), env) == 5
    assert score(Watching(0), env) < 5


def test_a_function_that_refers_to_the_env_reads_the_copy_that_is_stepped():
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    shaped = wrappers.TransformReward(lake, lambda _: float(lake.unwrapped.s))
    lake.reset()
    assert score(Always(1), shaped, episodes=2) == 4 + 8 + 12
    assert lake.unwrapped.s == 0


def test_a_setting_survives_an_env_that_is_copied_by_its_constructor():
    class Rebuilt(Timer, gym.utils.EzPickle):
        def __init__(self):
            gym.utils.EzPickle.__init__(self)
            self.length = 1

    env = Rebuilt()
    env.length = 5
    assert score(Always(0), env, episodes=2) == 5


class Mean:
    __slots__ = ("count",)

    def __init__(self):
        self.count = 0


class Phase(enum.Enum):
    EARLY, LATE = 1, 2


class Hoarder(gym.RewardWrapper):
    """Pays 1 once every kind of state says that it has taken 30 steps."""

    def __init__(self, env, lazy):
        super().__init__(env)
        self.by_key, self.listed, self.phase = {"x": Mean()}, [Mean(), len], Phase.EARLY
        self.visits = collections.defaultdict(lambda: collections.defaultdict(int))
        self.late = None if lazy else Mean()

    def reward(self, reward):
        self.late = self.late or Mean()
        means = self.by_key["x"], self.listed[0], self.late
        for mean in means:
            mean.count += 1
        self.visits[0][0] += self.listed[1]("1") + self.visits[0][self.late.count]
        late = self.phase is Phase.LATE
        self.phase = Phase.LATE if self.late.count >= 20 else self.phase
        return float(late and min(self.visits[0][0], *(mean.count for mean in means)) >= 30)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_wrappers_state_goes_along_wherever_it_is_kept(lazy, tmp_path):
    env = Hoarder(Timer(3), lazy)
    run = train(Player(TablePolicy([[0]])), env, 30, episodes=2, checkpoints=[30])
    assert run.returns.item() == 3
    assert (Phase.EARLY.value, env.by_key["x"].count) == (1, 0)
    run.save(tmp_path / "a.run")
    with pytest.raises(ValueError, match="made an object") if lazy else contextlib.nullcontext():
        assert score(Run.load(tmp_path / "a.run").policy(), env, episodes=2) == 3


def test_a_named_tuple_in_a_wrappers_state_keeps_its_names():
    Count = collections.namedtuple("Count", "steps")

    class Counting(gym.RewardWrapper):
        def reward(self, reward):
            self.count = Count(self.count.steps + 1)
            return float(self.count.steps > 30)

    env = Counting(Timer(3))
    env.count = Count(0)
    assert train(Player(Always(0)), env, 30, episodes=2, checkpoints=[30]).returns.item() == 3


def test_the_exact_filter_has_no_state_to_take_along():
    run = train(Player(Always(1)), Belief(make("Corridor")), 30, episodes=2)
    assert (run.returns[0, -1], hasattr(run.policy(), "wrapper_state")) == (0, False)


def test_a_wrappers_own_generator_follows_the_seed():
    shared = np.random.default_rng()

    class Noisy(gym.RewardWrapper):
        def reward(self, reward):
            return self.generator.normal()

    own = Noisy(Timer(2))
    own.generator = np.random.default_rng()
    for env in own, wrappers.TransformReward(Timer(2), lambda _: shared.normal()):
        runs = [train(Player(Always(0)), env, 4, 3, checkpoints=at) for at in ([4], [1, 4])]
        assert len(set(runs[0].returns[:, -1])) == 3
        assert runs[0].returns[:, -1].tolist() == runs[1].returns[:, -1].tolist()
        assert np.array_equal(runs[0].episodes, runs[1].episodes)


def test_an_agents_own_generator_and_class_arrays_belong_to_one_seed():
    class Homely:
        calls = np.zeros(1)

        def __init__(self):
            self.generator = np.random.default_rng()

        def learn(self, env, **_):
            self.calls += 1
            return TablePolicy(self.generator.random((2, 2)) + self.calls)

    whole, part = (train(Homely(), "Corridor", 1, seeds).q for seeds in (3, [2]))
    assert len({q.tobytes() for q in whole}) == 3
    assert np.array_equal(whole[2], part[0])
    assert whole.max() < 2


def test_a_controller_keeps_the_numbering_of_its_table():
    image = spaces.Box(0, 255, (9,), np.uint8)
    plain = wrappers.TransformObservation(Echo(spaces.Discrete(3)), lambda z: np.full(9, z), image)
    env = WritableMemory(plain, 1)
    policy = train(RegularQ(epsilon=0.5, discount=0), env, 2000, checkpoints=[2000]).policy()
    assert score(Controller.from_table(policy, env), plain, seed=5) == 5
    with pytest.raises(ValueError, match="has shown none yet"):
        TablePolicy.from_function(lambda z: 0, env.env)


class Calls:
    """Counts its calls."""

    def __init__(self):
        self.calls = 0

    def count(self):
        self.calls += 1
        return self.calls


def closure():
    calls = 0

    def count():
        nonlocal calls
        calls += 1
        return calls

    return count


def linked():
    """A counter that lies deep down, and that two names refer to."""
    counter = nested = Calls()
    counter.me = counter
    for _ in range(20):
        nested = [nested]
    return {"deep": nested, "near": counter}


def deepest(nested):
    return deepest(nested[0]) if isinstance(nested, list) else nested


def descending():
    """A network whose one weight an optimizer raises by 1 a step."""
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    return network, torch.optim.SGD(network.parameters(), 1.0)


def descend(pair):
    pair[1].zero_grad()
    (-pair[0](torch.ones(1))).sum().backward()
    pair[1].step()
    return pair[0].weight.item()


Step = collections.namedtuple("Step", "number")
#: How to make a counter, and how to count with it.
COUNTERS = {
    "numpy": (lambda: np.zeros(1), lambda c: np.add(c, 1, out=c).item()),
    "tensor": (lambda: torch.zeros(1), lambda c: c.add_(1).item()),
    "bfloat16": (lambda: torch.zeros((), dtype=torch.bfloat16), lambda c: c.add_(1).item()),
    "network": (descending, descend),
    "bytearray": (bytearray, lambda c: c.append(0) or len(c)),
    "array": (lambda: array.array("i"), lambda c: c.append(0) or len(c)),
    "fraction": (lambda: [Fraction(0)], lambda c: c.append(c.pop() + 1) or c[0]),
    "objects": (lambda: np.zeros(1, object), lambda c: np.add(c, 1, out=c).item()),
    "deque": (lambda: collections.deque([0], 1), lambda c: c.append(c[0] + 1) or c[0]),
    "history": (list, lambda c: c.append(Step(len(c))) or len(c)),
    "closure": (closure, lambda c: c()),
    "method": (lambda: Calls().count, lambda c: c()),
    "partial": (lambda: functools.partial(Calls.count, Calls()), lambda c: c()),
    "linked": (linked, lambda c: deepest(c["deep"]).count() and c["near"].me.calls),
    "beside a lock": (lambda: [threading.Lock(), Calls()], lambda c: c[1].count()),
}


class Patient(gym.RewardWrapper):
    """Pays 1 for its 31st and 32nd steps, and for no other."""

    def __init__(self, env, kind):
        super().__init__(env)
        self.kind, self.counter = kind, COUNTERS[kind][0]()

    def reward(self, reward):
        return float(COUNTERS[self.kind][1](self.counter) in (31, 32))


@pytest.mark.parametrize("kind", COUNTERS)
def test_a_counter_of_any_kind_goes_with_the_policy_and_belongs_to_one_seed(kind, tmp_path):
    def made():
        return Patient(Timer(1), kind)

    for env in [made] if "lock" in kind else [made, made()]:
        run = train(Player(TablePolicy([[0]])), env, 30, 2, episodes=2, checkpoints=[9, 30])
        assert run.returns.tolist() == [[0, 1]] * 2
        run.save(tmp_path / "a.run")
        assert score(Run.load(tmp_path / "a.run").policy(), env, episodes=2) == 1


def test_state_in_the_layout_of_older_files_is_restored():
    env = Hoarder(Timer(3), lazy=False)
    stored = {
        "listed": {"list": [{"object": {"count": 7}}, {"same": None}]},
        "by_key": {"dict": [["x", {"object": {"count": 8}}]]},
        "phase": {"enum": "LATE"},
    }
    restore(env, {"Hoarder 1": stored})
    assert (env.listed[0].count, env.listed[1], env.by_key["x"].count) == (7, len, 8)
    assert env.phase is Phase.LATE


def test_wrappers_learn_on_the_copy_that_the_agent_steps():
    class Copying(Player):
        def learn(self, env, **arguments):
            return super().learn(copy.deepcopy(env), **arguments)

    run = train(Copying(Always(0)), Patient(Timer(1), "numpy"), 30, episodes=2, checkpoints=[30])
    assert run.returns.item() == 1


@pytest.mark.parametrize("hold", [lambda f: [f], lambda f: (f,), lambda f: [functools.partial(f)]])
def test_a_function_within_a_container_reads_the_copy_too(hold):
    class Shaped(gym.RewardWrapper):
        def reward(self, reward):
            return self.terms[0]()

    timer = Timer(3)
    env, timer.left = Shaped(timer), 100
    env.terms = hold(lambda: timer.left)
    assert score(Always(0), env, episodes=2) == 2 + 1 + 0


def test_generators_follow_the_seed_wherever_they_are():
    class Drawing(Timer):
        def step(self, action):
            reward = SHARED.random() + self.far[-1].random() + torch.rand(1, generator=self.own)
            return 0, float(reward), True, False, {}

    class Guessing(Player):
        def learn(self, env, **arguments):
            return TablePolicy([[SHARED.random()]])

    def env():
        made = Drawing(1)
        made.far, made.own = [*([i] for i in range(5000)), random.Random()], torch.Generator()
        made.own.seed()
        return made

    whole, part = (train(Guessing(None), env, 1, seeds, episodes=2) for seeds in (2, [1]))
    assert whole.returns[0] != whole.returns[1] == part.returns[0]
    assert whole.q[0] != whole.q[1] == part.q[0]


def test_a_function_that_a_wrapper_makes_in_training_is_made_again_for_its_copy(tmp_path):
    class Late(gym.RewardWrapper):
        left = None

        def reward(self, reward):
            self.left = self.left or (lambda: self.env.left)
            return self.left()

    run = train(Player(TablePolicy([[0]])), Late(Timer(3)), 4, episodes=2, checkpoints=[4])
    run.save(tmp_path / "a.run")
    assert run.returns.item() == score(Run.load(tmp_path / "a.run").policy(), Late(Timer(3))) == 3


def test_objects_that_pile_up_in_training_are_all_built_again():
    class Piling(gym.RewardWrapper):
        pile = ()

        def reward(self, reward):
            self.pile = [*self.pile, (Fraction(1, 2), Phase.LATE, Step(2))]
            return float(sum(a * c.number for a, b, c in self.pile if b is Phase.LATE))

    run = train(Player(Always(0)), Piling(Timer(1)), 5, episodes=1, checkpoints=[5])
    assert run.returns.item() == 6
