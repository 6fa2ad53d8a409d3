"""A benchmark scores the task's own rewards, steps and discount, beneath an agent's wrappers."""

import csv
import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from committed_agents import RegularQ, benchmark, score, train
from committed_agents.studies.benchmarks import figures
from committed_agents.studies.benchmarks.agents import env_for
from committed_agents.studies.benchmarks.records import Record
from committed_agents.training.task_return import WrappedTask
from committed_gym import Model, ModelEnv, TablePolicy, suite
from committed_gym.wrappers import Commit
from helpers import Always, Fixed, opaque

TIGER, MAZE = suite.task("Tiger-memory-easy"), suite.task("MemoryTMaze-reactive-easy")
LISTENING = -(1 - 0.95**TIGER.horizon) / 0.05


class Rigged(gym.Wrapper):
    """Has the `step` that it is given."""

    def __init__(self, env, step):
        super().__init__(env)
        self.rigged = step

    def step(self, action):
        return self.rigged(self.env, action)


class Waiting(gym.Wrapper):
    """Spends five steps within `reset`."""

    def reset(self, **arguments):
        self.env.reset(**arguments)
        return [self.env.step(0) for _ in range(5)][-1][0], {}


def rigged(step):
    return functools.partial(Rigged, step=step)


WRAPS = {
    "clipped": lambda env: wrappers.ClipReward(env, -0.5, 0.5),
    "normalised": wrappers.NormalizeReward,
    "repeated": lambda env: wrappers.RepeatAction(env, 2),
    "past the end": rigged(lambda env, action: [env.step(action) for _ in range(7)][-1]),
    "limited": lambda env: wrappers.TimeLimit(opaque(env), 3),
    "limited holds": lambda env: wrappers.TimeLimit(Commit(opaque(env)), 3),
    "ends early": rigged(lambda env, action: (env.step(action)[0], 0.0, True, False, {})),
    "never ends": rigged(lambda env, action: (env.step(action)[0], 0.0, False, False, {})),
    "resets itself": wrappers.Autoreset,
    "waits": Waiting,
}


@pytest.mark.parametrize("wrap", WRAPS.values(), ids=WRAPS)
def test_always_listening_to_the_tiger_earns_the_same_under_any_wrapper(wrap):
    for policy in Always(0), TablePolicy.from_function(lambda _: 0, TIGER.make()):
        assert score(policy, env_for(TIGER, wrap), episodes=2) == pytest.approx(LISTENING)


@pytest.mark.parametrize(
    ("wrap", "cause"),
    [
        (lambda env: TIGER.make(fully_observed=True), "around the task's env as it is"),
        (lambda env: TIGER.make(horizon=2), "around the task's env as it is"),
        (lambda env: None, "got None"),
        (rigged(lambda env, action: (env.reset(), env.step(action))[1]), "in mid-episode"),
        (rigged(lambda env, action: (0, 0.0, False, False, {})), "and the task none"),
    ],
)
def test_a_wrapper_that_does_not_play_the_task_is_refused(wrap, cause):
    with pytest.raises(ValueError, match=cause):
        score(Always(0), env_for(TIGER, wrap), episodes=2)


@pytest.fixture
def quick(out, monkeypatch):
    monkeypatch.setattr(figures, "figures", lambda *_: ())
    return functools.partial(benchmark, out=out, seeds=2, steps=3000, workers=1)


def test_an_agent_learns_from_shaped_rewards_and_is_scored_on_the_tasks(quick):
    best = TablePolicy(np.eye(4)[[1, 1, 0, 1, 1, 2]])
    agents = {
        "clipped": (Fixed(best), lambda env: wrappers.ClipReward(env, -1, 1)),
        "tenfold": (
            Fixed(best),
            lambda env: wrappers.TransformReward(env, lambda r: max(r, 10 * r)),
        ),
        "negated": (RegularQ(), lambda env: wrappers.TransformReward(env, lambda r: -r)),
    }
    result = quick(agents, tasks=[MAZE])
    for name in "clipped", "tenfold":
        assert result.returns[name] == pytest.approx(score(best, MAZE.make()))
        assert result.scores[name] == pytest.approx(1)
    assert (result.scores["negated"] < 0.1).all()


def test_a_run_above_the_upper_bound_fails_in_every_file(quick, out):
    def peeking(env):
        hidden = gym.spaces.Discrete(env.unwrapped.model.n_states + 1)
        return wrappers.TransformObservation(env, lambda _: env.unwrapped.state, hidden)

    task = suite.task("TMaze-memory-easy")
    agents = {"peeks": (RegularQ(), peeking), "fair": RegularQ()}
    result = quick(agents, tasks=[TIGER, task], seeds=1)
    assert result.scores["peeks"][:, 0].tolist() == [0]
    assert np.isnan(result.returns["peeks"][:, 0]).all()
    assert [(row["agent"], row["task"], row["runs"]) for row in result.failures] == [
        ("peeks", TIGER.name, 1)
    ]
    assert "something leaks" in str(result)
    assert "1 of 2" in (out / "leaderboard.tex").read_text()

    def rows(name):
        with open(out / f"{name}.csv", encoding="utf-8") as file:
            return next(row for row in csv.DictReader(file) if row["agent"] == "peeks")

    for name in "leaderboard", "tasks":
        assert (rows(name)["failed"], rows(name)["above_bound"]) == ("1", "1")
    assert float(rows("tasks")["mean"]) == float(rows("tasks")["optimal"]) == 0
    assert "above_bound" in rows("tags")
    assert float(rows("scores")["return"]) > TIGER.upper_bound
    assert (float(rows("scores")["score"]), rows("scores")["optimal"]) == (0, "False")
    assert "upper bound" in rows("scores")["failure"]


def test_a_fair_run_whose_episodes_missed_a_rare_loss_is_no_leak():
    """It earns 1, or with probability 0.02 loses 4, so 100 episodes often show no loss."""
    gamble = Model.from_table([[[(0.98, 0, 1.0, True), (0.02, 0, -4.0, True)]]], [1])
    task = suite.Task(**vars(TIGER) | {"floor": 0.0, "ceiling": 0.9, "upper_bound": 0.9})
    env = WrappedTask(lambda: opaque(ModelEnv(gamble)), env_for(task, None).upper_bound)
    lucky = [seed for seed in range(40) if score(Always(0), env, episodes=100, seed=seed) == 1]
    run = train(Fixed(Always(0)), env, 1, lucky, workers=1, episodes=100)
    assert len(lucky) >= 3
    assert run.returns[:, -1] == pytest.approx(0.9, abs=0.06)
    assert not Record.of(task, run.seeds, 1, run, False, None).failed.any()
