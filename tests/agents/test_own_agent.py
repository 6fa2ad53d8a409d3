"""A user's `TabularAgent`: compiled as it is written, and told where its mistakes are."""

import inspect
import math
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np
import pytest

from committed_agents import (
    CommittedQ,
    Decay,
    StochasticPolicy,
    TablePolicy,
    TabularAgent,
    score,
    train,
)
from committed_gym.wrappers import Commit
from helpers import endless_env, ignore, make, opaque
from my_q import MyQ

both_paths = pytest.mark.parametrize("path", [lambda env: env, opaque], ids=["compiled", "stepped"])
FADE = 0.5


def faded(traces, by=FADE):
    return traces * by


@dataclass(frozen=True)
class Elaborate(MyQ):
    """Helpers, `super()`, a property, constants of all kinds, numbers, and allocations."""

    rate: Decay = field(default_factory=lambda: Decay(0.5, 0.1))
    mode: str = "traces"
    bonus: np.ndarray | None = None
    weights: np.ndarray = field(default_factory=lambda: np.array([1.0, 2.0]))

    @property
    def twice(self):
        return 2 * self.epsilon

    def tables(self, observations, actions):
        more = {"e": np.zeros((observations, actions)), "visits": np.zeros(observations, int)}
        return super().tables(observations, actions) | more | {"total": 0.0, "draws": 0}

    def act(self, tables, observation, now):
        for _ in range(11):
            tables.total += now.random()
        return 1 if now.random() < self.twice else MyQ.act(self, tables, observation, now)

    def update(self, tables, observation, action, reward, next_observation, now):
        if self.bonus is not None:
            reward += self.bonus[observation]
        super().update(tables, observation, action, reward, next_observation, now)
        tables.visits[observation] += 1
        if self.mode == "traces":
            tables.e[:] = faded(tables.e)
            tables.e *= self.share(tables, observation)
            tables.e[observation, action] = self.weights[action] + np.min(
                tables.q[next_observation]
            )
            tables.q[0, 0] += now.value(self.rate) * tables.e[0, 1] / (1 + tables.total)

    def share(self, tables, observation):
        return 1 / tables.visits[observation]


@pytest.mark.parametrize("agent", [MyQ(), Elaborate()])
def test_both_paths_give_one_table_on_a_deterministic_model(agent, capsys):
    env = make("Corridor", length=4, horizon=7, discount=0.9)
    compiled, stepped = (train(agent, e, 600, [0, 2**63 - 1]) for e in (env, opaque(env)))
    assert capsys.readouterr().err == ""
    assert compiled.episodes is None
    assert np.array_equal(compiled.q, stepped.q[:, :-1])
    assert not np.array_equal(*compiled.q)


def test_a_seed_depends_on_nothing_else():
    env = make("TMaze", length=2)
    together = train(MyQ(), env, 500, 9, workers=2)
    alone = train(MyQ(), env, 500, [7], checkpoints=[500], workers=1)
    assert np.array_equal(together.q[7], alone.q[0])


class Diary(TabularAgent):
    """Writes what `now` says into its table, which then is no policy that anyone would want."""

    def tables(self, observations, actions):
        return {"log": np.zeros((7, 7)), "line": 0, "noise": np.random.rand()}  # noqa: NPY002

    def act(self, tables, observation, now):
        tables.log[tables.line, 0] = now.progress
        return 0

    def update(self, tables, observation, action, reward, next_observation, now):
        row = tables.log[tables.line]
        row[1], row[2], row[3] = now.progress, now.first, now.terminated
        row[4], row[5], row[6] = now.truncated, now.discount, now.horizon
        tables.line += 1

    def policy(self, tables):
        self.seen[:] = tables.log.copy(), tables.noise
        return StochasticPolicy([[1.0]])

    seen = []  # noqa: RUF012


def test_what_now_says_and_that_tables_may_draw_from_numpy():
    t, noises = np.arange(7), []
    for path in (lambda env: env), opaque:
        train(Diary(), path(endless_env(discount=0.5, horizon=3)), 7, [4])
        columns = t / 7, (t + 1) / 7, t % 3 == 0, 0 * t, t % 3 == 2, 0 * t + 0.5, 0 * t + 3
        assert np.array_equal(Diary.seen[0], np.transpose(columns))
        noises.append(Diary.seen[1])
    assert noises[0] == noises[1]


def test_progress_counts_the_innermost_steps_and_the_horizon_is_the_one_seen():
    class Hall(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            self.t = 0
            return 0, {}

        def step(self, action):
            self.t += 1
            return self.t // 5 % 2, 0.0, False, self.t == 15, {}

    Diary().learn(Commit(Hall()), steps=20, seed=0, report=ignore)
    assert Diary.seen[0][:5, 1].tolist() == [0.25, 0.5, 0.75, 1, 0]
    assert Diary.seen[0][:4, 6].tolist() == [1000, 1000, 15, 15]


class LateIndex(MyQ):
    def update(self, tables, observation, action, reward, next_observation, now):
        if now.step == 40:
            tables.q[observation, action + 2] = 1.0  # here


class LateAction(MyQ):
    def act(self, tables, observation, now):
        if now.step == 40:
            return -1  # here
        return 0


class FloatAction(MyQ):
    def act(self, tables, observation, now):
        return now.random() * 2  # here


class WrongName(MyQ):
    def act(self, tables, observation, now):
        return tables.Q[observation].argmax()  # here


class WrongSetting(MyQ):
    def act(self, tables, observation, now):
        return int(self.epsilom)  # here


class ListTable(MyQ):
    def tables(self, observations, actions):
        return {"q": [[0.0] * actions] * observations}  # here


class WholeTable(MyQ):
    def tables(self, observations, actions):
        return {"q": np.zeros((observations, actions), int)}  # here


class TurnedTable(MyQ):
    def tables(self, observations, actions):
        return {"q": np.zeros((actions, observations))}  # here


class Fraction(MyQ):
    def tables(self, observations, actions):
        return super().tables(observations, actions) | {"n": np.zeros(1, int)}

    def update(self, tables, observation, action, reward, next_observation, now):
        tables.n[0] = now.progress  # here


class Unset(MyQ):
    def act(self, tables, observation, now):
        if now.step != 400:
            action = 1
        return action  # here


class ZeroModulo(MyQ):
    def act(self, tables, observation, now):
        return 1 % (400 - now.step) % 2  # here


class ZeroLog(MyQ):
    def act(self, tables, observation, now):
        return int(math.log(now.step) > 3)  # here


class NoNow(MyQ):
    def act(self, tables, observation):  # here
        return 0


class Misspelt(TabularAgent):
    act = MyQ.act

    def updates(self, tables, observation, action, reward, next_observation, now):  # here
        pass


class NoPolicy(MyQ):
    def policy(self, tables):
        return tables.q  # here


@both_paths
@pytest.mark.parametrize(
    ("agent", "error"),
    [
        (LateIndex, IndexError),
        (LateAction, IndexError),
        (Unset, UnboundLocalError),
        (ZeroModulo, ZeroDivisionError),
        (ZeroLog, ValueError),
        (WrongName, AttributeError),
        (WrongSetting, AttributeError),
        *((agent, TypeError) for agent in (FloatAction, ListTable, WholeTable, TurnedTable)),
        *((agent, TypeError) for agent in (Fraction, NoNow, Misspelt, NoPolicy)),
    ],
)
def test_a_mistake_is_shown_at_its_line(agent, error, path):
    lines, first = inspect.getsourcelines(agent)
    line = first + next(i for i, text in enumerate(lines) if "# here" in text)
    with pytest.raises(error, match=f"test_own_agent.py, line {line}:"):
        train(agent(), path(make("Corridor")), 500, 3)


def test_an_operand_of_the_wrong_shape_is_an_error():
    class Wide(MyQ):
        def update(self, tables, observation, action, reward, next_observation, now):
            tables.q[observation] += tables.q[:, 0]

    with pytest.raises(ValueError, match="broadcast"):
        train(Wide(), "Corridor", 10)


class Masked(MyQ):
    def act(self, tables, observation, now):
        return int(np.ma.argmax(tables.q[observation]))  # here


class Inverse(MyQ):
    def update(self, tables, observation, action, reward, next_observation, now):
        tables.q[observation, action] += now.step**-1  # here


@dataclass(frozen=True)
class Tally(MyQ):
    counts: np.ndarray = field(default_factory=lambda: np.zeros(2))

    def act(self, tables, observation, now):
        self.counts[0] += 1  # here
        return int(self.counts[0]) % 2


@pytest.mark.parametrize("agent", [Masked, Inverse, Tally])
def test_what_numba_refuses_runs_uncompiled_with_one_line(agent, capsys):
    lines, first = inspect.getsourcelines(agent)
    line = first + next(i for i, text in enumerate(lines) if "# here" in text)
    env = make("Corridor", length=3)
    tables = [train(agent(), path, 400, 2).q[:, :2] for path in (env, opaque(env))]
    assert np.array_equal(*tables)
    (said,) = capsys.readouterr().err.splitlines()
    assert said.startswith(f"{agent.__name__} runs uncompiled")
    assert f"test_own_agent.py, line {line}: " in said
    assert "Unsupported" not in said


@both_paths
def test_a_flag_is_negated_as_numpy_does_it(path):
    class Masks(MyQ):
        def update(self, tables, observation, action, reward, next_observation, now):
            tables.q[0, 0] += 1.0 * ~now.terminated + 10.0 * ~now.truncated + 100.0 * ~now.first

    assert train(Masks(), path(endless_env(horizon=2)), 2).q[0, 0, 0] == 112


def test_draws_in_tables_and_policy_depend_on_the_seed_alone():
    @dataclass(frozen=True)
    class Dicey(MyQ):
        dice: np.random.Generator = field(default_factory=np.random.default_rng)

        def tables(self, observations, actions):
            return {"q": self.dice.normal(size=(observations, actions))}

        def policy(self, tables):
            return TablePolicy(tables.q + np.random.normal(0, 9, tables.q.shape))  # noqa: NPY002

    env = make("Corridor")
    together, alone = train(Dicey(), env, 20, 8), train(Dicey(), env, 20, [5], checkpoints=[20])
    assert together.episodes is None
    assert np.array_equal(together.q[5], alone.q[0])
    assert not np.array_equal(together.q[5], together.q[4])
    assert together.returns[:, -1].tolist() == [score(together.policy(i), env) for i in range(8)]


def test_a_subclass_of_a_built_in_learner_gets_its_own_behaviour():
    class Left(CommittedQ):
        def act(self, tables, observation, now):
            return 0

    class Idle(CommittedQ):
        def learn(self, env, *, steps, seed, report):
            return StochasticPolicy([[0, 1], [0, 1]])

    assert train(Left(), "Corridor", 2000).q[0].tolist() == [[pytest.approx(-1), 0], [0, 0]]
    assert train(Idle(), "Corridor", 10, checkpoints=[10]).returns.item() == 0


def pay(reward):
    return reward * FADE


class Paid(MyQ):
    def update(self, tables, observation, action, reward, next_observation, now):
        tables.q[observation, action] = pay(reward)


def test_an_edited_constant_or_helper_is_never_stale(monkeypatch):
    module, env = sys.modules[pay.__module__], endless_env(reward=4)
    assert train(Paid(), env, 1).q.item() == 2
    monkeypatch.setattr(module, "FADE", 0.25)
    assert train(Paid(), env, 1).q.item() == 1
    monkeypatch.setattr(module, "pay", lambda reward: -reward)
    assert train(Paid(), env, 1).q.item() == -4


def test_a_script_gives_the_same_numbers_without_numba_and_notices_an_edited_file(tmp_path):
    script = textwrap.dedent("""
        import numpy as np
        from committed_agents import TabularAgent, train
        import knobs
        class Mine(TabularAgent):
            def act(self, tables, observation, now):
                return int(now.random() * 4)
            def update(self, tables, observation, action, reward, next_observation, now):
                tables.q[observation, action] += knobs.SCALE * reward
        print(train(Mine(), "TMaze-v0", 300, 2).q.sum())
    """)

    def total(scale, **variables):
        (tmp_path / "knobs.py").write_text(f"SCALE = {scale}\n")
        command, outer = [sys.executable, "-B", "-c", script], os.environ | variables
        return float(subprocess.check_output(command, cwd=tmp_path, env=outer))

    assert 4 * total(1.0) == 2 * total(2.0) == total(4.0, NUMBA_DISABLE_JIT="1") != 0


def test_a_missing_table_is_named_beside_those_that_there_are():
    class Mine(MyQ):
        def act(self, tables, observation, now):
            return tables.values[observation].argmax()

    with pytest.raises(AttributeError, match=r"no table named 'values'. tables\(\) returned q \("):
        train(Mine(), opaque(make("Corridor")), 10)
