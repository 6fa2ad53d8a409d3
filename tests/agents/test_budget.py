"""However an agent gets at its task, each step counts against its budget."""

import contextlib
import copy

import gymnasium as gym
import numpy as np
import pytest

from committed_agents import StepCounter, train
from committed_gym import ModelEnv, model_of, suite
from committed_gym.utils.meter import BudgetSpent, meter_of
from committed_gym.vector import ModelVectorEnv
from committed_gym.wrappers import Commit, WindowMemory
from helpers import Always, Player, Timer, make


def taken(stepper, env, budget=100):
    """How often `stepper(env)` could be called, and the steps that were counted."""
    found = []

    class Agent:
        def learn(self, env, *, steps, seed, report):
            counter, step, calls = StepCounter(env), stepper(env), 0
            with contextlib.suppress(BudgetSpent):
                while calls < 1000:
                    step()
                    calls += 1
            found.extend([calls, counter.after(0)])
            return Always(0)

    train(Agent(), env, budget, episodes=1, checkpoints=[budget])
    return found


def listening(env):
    """Steps Tiger, in which no episode ends within 100 steps."""
    env.reset()
    return lambda: env.step(np.zeros(env.num_envs, int) if hasattr(env, "num_envs") else 0)


@pytest.mark.parametrize(
    ("get", "calls", "steps"),
    [
        (lambda env: env, 100, 100),
        (lambda env: env.unwrapped, 100, 100),
        (copy.deepcopy, 100, 100),
        (lambda env: env.fresh_copy(), 100, 100),
        (lambda env: ModelVectorEnv(model_of(env), 64), 1, 64),
        (lambda env: ModelVectorEnv(model_of(env.unwrapped), 10), 10, 100),
        (lambda env: gym.make_vec("committed_gym/Tiger-v0", 25), 4, 100),
        (lambda env: ModelEnv(model_of(env)), 100, 100),
        (lambda env: make("Tiger"), 100, 100),
        (lambda env: gym.make(env.spec), 100, 100),
        (lambda env: make("Tiger", accuracy=0.6, horizon=2000), 1000, 0),  # a model of its own
    ],
)
def test_every_way_to_step_the_task_is_counted(get, calls, steps):
    env = WindowMemory(make("Tiger"), 2)
    assert taken(lambda env: listening(get(env)), env) == [calls, steps]


def test_a_suite_task_counts_for_each_seed_that_makes_it_and_for_no_other():
    task = suite.task("Tiger-memory-easy")
    suite.listing._pristine.cache_clear()  # so that the first seed fills the cache
    for _ in range(2):
        assert taken(lambda _: listening(task.make()), make("Tiger"), 20) == [20, 20]
    assert meter_of(task.make()) is None


def test_an_env_that_the_agent_brings_along_is_counted():
    class Bringing(Player):
        def learn(self, env, **arguments):
            counter, step = StepCounter(env), listening(self.own)
            step(), step()
            assert counter.after(0) == 2
            return Always(0)

    agent = Bringing(None)
    agent.own = make("Tiger")
    train(agent, "Tiger", 5, episodes=1)


def test_a_vector_envs_resets_are_no_steps():
    def leaving(env):
        copies = ModelVectorEnv(model_of(env), 10)
        copies.reset()
        return lambda: copies.step(np.zeros(10, int))

    assert taken(leaving, make("Corridor")) == [20, 100]


def test_a_vector_env_that_outlives_its_seed_has_no_budget():
    kept = []
    taken(lambda env: kept.append(listening(ModelVectorEnv(model_of(env), 64))) or kept[0], "Tiger")
    assert kept[0]()[1].tolist() == [-1] * 64


def test_what_a_policy_steps_while_it_is_scored_is_not_counted():
    class Planning(Always):
        def __call__(self, observation):
            listening(ModelVectorEnv(model_of(make("Corridor")), 50))()
            return 1

    class Reporting(Player):
        def learn(self, env, *, steps, seed, report):
            super().learn(env, steps=steps, seed=seed, report=lambda n, _: report(n, planning))
            return Always(1)

    def planning():
        return Planning(1)

    run = train(Reporting(Always(1)), "Corridor", 33, checkpoints=[1, 33], episodes=1)
    assert run.episodes[0][:, 0].tolist() == [11, 22, 33]


def test_an_env_that_is_copied_by_its_constructor_is_still_counted():
    class Rebuilt(Timer, gym.utils.EzPickle):
        def __init__(self):
            gym.utils.EzPickle.__init__(self)
            self.length = 10

    def holding(env):
        own = copy.deepcopy(env)
        return lambda: (own.reset(), own.step(0))

    assert taken(holding, Commit(Rebuilt())) == [10, 100]


def test_a_counter_outside_train_counts_what_any_wrapper_repeats():
    env = gym.wrappers.RepeatAction(make("Tiger"), 7)
    counter, step = StepCounter(env), listening(env)
    step(), step()
    assert counter.after(2) == 14
