"""The outermost wrapper during training: it keeps the budget, and notes each episode."""

import math
from array import array
from collections.abc import Callable
from typing import Any

from committed_agents.training.exact import is_reactive
from committed_agents.training.scoring import lent
from committed_gym._support.meter import Tally
from committed_gym.policies import Policy, as_policy
from committed_gym.task import Env, discount_of, model_of, terminal_of, understood
from committed_gym.wrappers.commit import Holds
from committed_gym.wrappers.common import Layer, Step


class BudgetSpent(BaseException):
    """Stops an agent that steps past its budget. An `except Exception` of its own lets this by."""


class Log(Tally):
    """What is known of a seed's training so far.

    Attributes:
        episodes: The last step and the sum of rewards of each episode, one after the other.
        latest: Gives the policy that the agent reported last.
    """

    __slots__ = ("budget", "episodes", "latest")

    def __init__(self, budget: int) -> None:
        super().__init__()
        self.budget, self.episodes = budget, array("d")
        self.latest: Callable[[], Policy] | None = None


def recorded(env: Env, log: Log) -> Env:
    """The env that an agent is given."""
    return (
        _RandomEnds(env, log)
        if Holds(env).layers and discount_of(env) not in (None, 1)
        else Recorder(env, log)
    )


@understood
class Recorder(Layer):
    """Counts steps, stops an agent past its budget, notes episodes and refuses NaN rewards."""

    def __init__(self, env: Env, log: Log) -> None:
        super().__init__(env)
        self.model, self.terminal = model_of(env), terminal_of(env)
        self.tally, self._total = log, 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. One that was cut short by a reset is not noted."""
        self._total = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        """Step the env."""
        log = self.tally
        if (before := log.steps) >= log.budget:
            raise BudgetSpent
        result = _, reward, terminated, truncated, _ = self.env.step(action)
        if log.steps == before:  # no meter within has counted it
            log.steps += 1
        if not math.isfinite(reward):
            raise ValueError(f"the env paid a reward of {reward} at step {log.steps}")
        self._total += self._counted(reward)
        if terminated or truncated:
            self._note()
        return result

    _counted: Callable[[Any], float] = float

    def _note(self) -> None:
        self.tally.episodes.extend((self.tally.steps, self._total))


@understood
class _RandomEnds(Recorder):
    """Draws the random ends of a discounted `Commit` in its place, so that only the agent ends.

    Leaving such episodes out of the log would favour short holds, so the reported policy plays
    them out, off the budget. To bound that cost, an episode is logged only if, as it starts, those
    extra steps are fewer than the agent's own.
    """

    def __init__(self, env: Env, log: Log) -> None:
        super().__init__(env, log)
        self._holds, self._discount = Holds(env), discount_of(env) or 0.0
        self._holds.draw_ends(False)
        self._counted = self._holds.undiscounted
        self._seen: list[Any] = []
        self._logged, self._extra = True, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        self._seen, self._logged = [observation], self._extra <= self.tally.steps
        return observation, info

    def step(self, action: Any) -> Step:
        before = self._holds.repeats()
        result = observation, reward, terminated, truncated, info = super().step(action)
        self._seen.append(observation)
        survival = self._discount ** (self._holds.repeats() - before)
        if terminated or survival == 1 or self.np_random.random() < survival:
            return result
        if self._logged and not truncated and self.tally.latest is not None:
            self._play_out(as_policy(self.tally.latest(), self))
        return observation if self.terminal is None else self.terminal, reward, True, False, info

    def _note(self) -> None:
        if self._logged:
            super()._note()

    def _play_out(self, policy: Policy) -> None:
        steps, observation, ended = self.tally.steps, self._seen[-1], False
        with lent(policy, int(self.np_random.integers(2**31))) as acting:
            acting.reset()
            for earlier in () if is_reactive(acting) else self._seen[:-1]:
                acting(earlier)
            while not ended:
                observation, reward, terminated, truncated, _ = self.env.step(acting(observation))
                self._total, ended = self._total + self._counted(reward), terminated or truncated
        self._extra += self.tally.steps - steps
        self.tally.steps = steps
        self._note()
