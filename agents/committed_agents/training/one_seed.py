"""Runs one seed of any agent through the Gymnasium API."""

import copy
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from committed_agents import streams
from committed_agents.training.env_source import closed_together
from committed_agents.training.exact import Codes, compact, is_exact
from committed_agents.training.generators import agent_for, own_generators_seeded
from committed_agents.training.job import Job
from committed_agents.training.recorder import TrainingLog, recorded
from committed_agents.training.scoring import EPISODES, SampledScore, sample
from committed_agents.training.task_return import STANDARD_ERRORS
from committed_agents.training.wrapper_globals import WrapperGlobals
from committed_gym.policies import FinitePolicy, Policy, TablePolicy, as_policy
from committed_gym.policies.finite import is_finite
from committed_gym.policies.protocol import act
from committed_gym.policies.spaces import Spaces
from committed_gym.task import Env, layers
from committed_gym.utils.checks import Floats
from committed_gym.utils.meter import BudgetSpent
from committed_gym.utils.seeding import seeded_globals
from committed_gym.wrappers.common import Layer, register_of
from committed_gym.wrappers.learned_state import State, learned_since, snapshot

_TICK, _OPEN_ENVS = 500, 100
# A score that seems too good to be true is taken again, from this many times as many episodes.
_RECOUNT = 20

#: A sampled score, or the policy from which to get an exact one.
Checkpoint: TypeAlias = SampledScore | Codes | FinitePolicy


@dataclass
class SeedResult:
    """What one seed gave."""

    scores: list[Checkpoint]
    policy: Policy
    episodes: Floats
    endless: bool


def run_seed(job: Job, seed: int, tick: Callable[[int], Any] = int) -> SeedResult:
    """Train a fresh copy of the agent on a fresh env. `tick(step)` is called now and then."""
    # These may reset a copy of the sample, which must come before any env is closed.
    _ = job.task.identity, job.task.base_identity
    with seeded_globals(streams.derived_seed(seed, streams.TRAINING_ENV, 2)), ExitStack() as stack:
        return _Training(job, seed, tick, stack).run()


class _Training:
    def __init__(self, job: Job, seed: int, tick: Callable[[int], Any], stack: ExitStack) -> None:
        self.job, self.seed, self.tick, self.stack = job, seed, tick, stack
        self.first_globals = stack.enter_context(WrapperGlobals(job.source.reachable))
        self.envs = stack.enter_context(closed_together())
        self.log, self.copies = TrainingLog(job.steps, self._another), 0
        self.tally = self.log.tally
        self.env = self._make()
        self.untrained = snapshot(self.env)
        self.scores: list[Checkpoint] = []
        self.endless, self.register = False, register_of(self.env)
        self.fitting: object = None  # the layout of the table that was last checked
        # The last step is scored on the policy that `learn` returns.
        self.pending = [math.inf, *(job.checkpoints[job.checkpoints < job.steps][::-1].tolist())]
        self.due = min(self.pending[-1], _TICK)

    def run(self) -> SeedResult:
        job, tally = self.job, self.tally
        self._seed(self.env)
        try:
            policy = self._fitted(self._learn())
        except FloatingPointError as error:
            raise FloatingPointError(f"{error} (seed {self.seed}, step {tally.steps})") from error
        self._score_passed(job.steps, lambda: policy)
        if job.checkpoints[-1] == job.steps:
            self.scores.append(self._final_score(policy))
        episodes = np.array(self.log.episodes).reshape(-1, 2)
        endless = self.endless or tally.endless
        return SeedResult(self.scores, _carrying(policy, self._learned()), episodes, endless)

    def report(self, step: int, get_policy: Callable[[], Policy]) -> None:
        self.log.latest = get_policy
        step = self.tally.steps or step  # an agent that plans has only its own count
        if step >= self.due:
            if self.pending[-1] <= step:
                with self.tally.paused():
                    self._score_passed(step, lambda: self._fitted(get_policy()))
            self.tick(min(step, self.job.steps))
            self.due = min(self.pending[-1], step + _TICK)

    def _make(self) -> Env:
        with self.tally.paused():
            self.envs.append(env := self.job.source())
        return recorded(env, self.log)

    def _seed(self, env: Env) -> Env:
        """Each env of a seed takes three seeds: for itself, its actions and its own generators."""
        counters = range(3 * self.copies, 3 * self.copies + 3)
        seeds = [streams.derived_seed(self.seed, streams.TRAINING_ENV, i) for i in counters]
        self.copies += 1
        self.stack.enter_context(own_generators_seeded(env, seeds[2]))
        env.reset(seed=seeds[0])
        env.action_space.seed(seeds[1])
        return env

    def _another(self) -> Env:
        env = self._make()
        for own, first in zip(layers(env), layers(self.env), strict=False):
            if isinstance(own, Layer) and isinstance(first, Layer):
                own.register = first.register  # one table must fit them all
        return self._seed(env)

    def _learn(self) -> Policy:
        steps, derived = self.job.steps, streams.derived_seed(self.seed, streams.LIBRARY, 1)
        try:
            with (
                self.tally.learning(self.job.source.has_model),
                agent_for(self.job.agent, derived) as agent,
            ):
                return agent.learn(self.env, steps=steps, seed=self.seed, report=self.report)  # type: ignore[no-any-return]
        except BudgetSpent:
            if self.log.latest is not None:
                return self.log.latest()
        raise ValueError(
            f"{type(agent).__name__}.learn went past its {steps:,} steps, and had reported no "
            "policy. It must call report(step, get_policy) after each step"
        )

    def _learned(self) -> State:
        return learned_since(self.untrained, self.log.stepped or self.env)

    def _final_score(self, policy: Policy) -> Checkpoint:
        """A few episodes may miss a rare loss altogether, and so does their standard error."""
        score, task = self._score(policy, self.job.episodes), self.job.source.wrapped
        if task is not None and isinstance(score, SampledScore):
            is_too_good = score - STANDARD_ERRORS * score.error > task.upper_bound
            if (
                is_too_good
                and (more := _RECOUNT * (self.job.episodes or EPISODES)) > score.episodes
            ):
                return self._score(policy, more)
        return score

    def _score_passed(self, step: int, get_policy: Callable[[], Policy]) -> None:
        """Give the present score to each checkpoint up to `step`."""
        if self.pending[-1] <= step:
            final = self.job.episodes or EPISODES
            score = self._score(get_policy(), max(math.ceil(final / 10), min(2, final)))
            while self.pending[-1] <= step:
                self.pending.pop()
                self.scores.append(score)

    def _score(self, policy: Policy, episodes: int | None) -> Checkpoint:
        if is_exact(policy, self.job.task):
            return compact(policy, self.job.task)  # type: ignore[no-any-return]
        source = self.job.source
        arguments = policy, source, episodes, self.seed, self._learned(), self.envs
        with WrapperGlobals(source.reachable):
            result = sample(*arguments)
            # The policy takes no globals along, so its score must not depend on their changes.
            if self.first_globals.restore() and sample(*arguments) != result:
                raise ValueError(
                    f"a wrapper of {source.sample} keeps what it learns in a global variable or "
                    "on its class, and the score depends on that. A policy cannot take it along. "
                    "Keep it in an attribute of the wrapper, set in __init__"
                )
        # With very many checkpoints, the older envs are left to the garbage collector.
        del self.envs[1:-_OPEN_ENVS]
        self.endless |= result.endless
        return result

    def _fitted(self, policy: Any) -> Policy:
        """A reported policy, checked, and tied to the observations that this copy has numbered."""
        layout = (policy.q.shape, policy.spaces) if type(policy) is TablePolicy else None
        if layout is None or layout != self.fitting:
            policy, self.fitting = as_policy(policy, self.env), layout
        register = self.register
        if register is not None and is_finite(policy) and policy.spaces == Spaces():
            return policy.on(self.env, tuple(register.numbers))
        return policy  # type: ignore[no-any-return]


def _carrying(policy: Any, state: State) -> Any:
    """A policy that takes along what the wrappers learned."""
    if not state:
        return policy
    carrier = copy.copy(policy) if hasattr(policy, "__dict__") else _Carrier(policy)
    carrier = _Carrier(policy) if carrier is policy else carrier
    vars(carrier)["wrapper_state"] = state
    return carrier


class _Carrier:
    """Stands for a policy that has no room for another attribute."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def reset(self) -> None:
        self.policy.reset()

    def __call__(self, observation: Any, /, mask: ArrayLike | None = None) -> Any:
        return act(self.policy, observation, mask)
