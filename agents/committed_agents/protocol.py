"""All that an agent and the runner know of each other."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeAlias

from gymnasium.spaces import Discrete

from committed_gym.policies import FinitePolicy, Policy
from committed_gym.policies.spaces import Spaces, Translated
from committed_gym.task import Env, discount_of, is_neutral, layers, model_of, terminal_of
from committed_gym.utils import checks
from committed_gym.utils.meter import Meter, Tally, meter_of
from committed_gym.wrappers.common import register_of
from committed_gym.wrappers.discretize import indexed

__all__ = ["Agent", "Policy", "Report", "StepCounter", "Tabular"]

#: An env that has no discount of its own is learned at this one, and scored undiscounted.
FOREIGN_DISCOUNT = 0.99
#: The most entries of one table, observations × actions.
MAX_CELLS = 10**8

#: `report(step, get_policy)`. The runner calls `get_policy` only when it needs the policy.
Report: TypeAlias = Callable[[int, Callable[[], Policy]], None]


class Agent(Protocol):
    """A learner's settings and its training loop.

    Four members are optional. `check(env, steps)` raises before any seed starts if the agent
    cannot take the job. `has_memory = True` says that its policies have a memory of their own.
    `costly_policy = True` says that they are slow to make or to score, so that they get fewer
    checkpoints. `sees_state = True` says that it reads the hidden state in training, though its
    policies do not, and a leaderboard then marks it.
    """

    def learn(self, env: Env, *, steps: int, seed: int, report: Report) -> Policy:
        """Learn, and call `report` after each step. The runner stops an agent that overruns.

        Args:
            env: A copy of the env for this seed alone, already seeded. Its `fresh_copy()` makes
                another, whose steps count against the same budget.
            steps: The budget, in steps of the innermost env.
            seed: The seed for the agent's own random choices.
            report: Takes the steps so far, and a function that gives the present policy.

        Returns:
            The final policy.
        """


class StepCounter:
    """Counts steps of the innermost env. Under `Commit` one step of an agent is several of them.

    Args:
        env: The env that `learn` was given.
    """

    def __init__(self, env: Env) -> None:
        meter, wrappers = meter_of(env), list(layers(env))[:-1]
        # Outside `train`, an env needs a meter only if a wrapper may repeat actions.
        if meter is None and model_of(env) is None and not all(map(is_neutral, wrappers)):
            meter = Meter(env, Tally())
        self._tally = Tally() if meter is None else meter.tally
        self._before = self._tally.steps

    def after(self, steps: int) -> int:
        """The steps of the innermost env since this counter was made.

        Args:
            steps: How often the agent has called `env.step` since then.

        Returns:
            That number, with each hold counted in full.
        """
        counted = self._tally.steps - self._before
        return counted if counted > steps else steps


class Tabular:
    """An env with any finite spaces, as a tabular agent needs it.

    Attributes:
        env: The env with `Discrete` spaces from 0.
        shape: (observations, actions) The shape of a table that covers them.
    """

    def __init__(self, env: Env) -> None:
        self._own, self.env = env, indexed(env, "a tabular agent")
        spaces = self.env.observation_space, self.env.action_space
        rows, columns = (int(space.n) for space in spaces if isinstance(space, Discrete))
        checks.whole("the size of the table, observations × actions,", rows * columns, 1, MAX_CELLS)
        self.shape = rows, columns

    def lift(self, policy: Policy) -> Policy:
        """A policy on those indices, as a policy for the env that was given.

        Args:
            policy: A policy for `self.env`.

        Returns:
            One that takes the given env's observations, and gives its actions.
        """
        register = register_of(self.env)
        keys = None if register is None else tuple(register.numbers)
        if isinstance(policy, FinitePolicy):
            return policy.on(self._own, keys)
        return policy if self.env is self._own else Translated(policy, Spaces.of(self._own, keys))


def learning_discount(env: Env, setting: float | None) -> float:
    """An agent's own discount if it has one, else the env's, else `FOREIGN_DISCOUNT`."""
    discount = discount_of(env) if setting is None else setting
    return FOREIGN_DISCOUNT if discount is None else discount


def check_table(name: str, shape: tuple[int, ...], env: Env) -> None:
    """Raise unless a table has a row for each observation, with or without a terminal one."""
    rows, actions = Tabular(env).shape
    features = rows - (terminal_of(env) is not None)
    if shape not in ((features, actions), (rows, actions)):
        raise ValueError(f"{name} must have shape {(features, actions)}, got {shape}")
