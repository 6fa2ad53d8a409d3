"""Plays many episodes on an env that has a model, and notes their hidden states and actions."""

from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from committed_agents import streams
from committed_agents.training.task_return import ReturnMeter
from committed_gym.model import Model
from committed_gym.policies import Policy
from committed_gym.policies.episodes import moments
from committed_gym.policies.protocol import BatchPolicy
from committed_gym.task import Env
from committed_gym.utils.checks import Ints, action_index
from committed_gym.utils.masks import MaskReader, stacked
from committed_gym.utils.meter import Tally
from committed_gym.wrappers.commit import Holds


class Rollout(NamedTuple):
    """An episode of the innermost env: its s₀, a₀, s₁, ..., and the return that it really paid."""

    path: Ints
    total: float


class Tracer(ReturnMeter):
    """Also notes the path of the `ModelEnv` within a stack, and cuts it after `limit` steps.

    Args:
        env: The stack.
        limit: The steps that count.
        whole: Whether an episode lasts until that env ends it, whatever the wrappers say.
    """

    def __init__(self, env: Env, limit: int, whole: bool) -> None:
        super().__init__(env, Tally())
        self.env, self.limit, self.whole, self.mask_of = env, limit, whole, MaskReader(env)
        self._base: Any = env.unwrapped
        self._path = array("i")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Start an episode."""
        result = super().reset(seed=seed, options=options)
        self._path = array("i", [self._base.state])
        return result

    def step(self, action: Any) -> Any:
        """Step the env."""
        result = super().step(action)
        if type(action) is not int:
            action = action_index(action, self._base.model.n_actions)
        self._path.extend((action, self._base.state))
        return result

    def rollout(self) -> Rollout:
        """The episode so far."""
        return Rollout(np.asarray(self._path), self.total)

    def play(self, policy: Policy, seed: int | None) -> Rollout:
        """One episode."""
        if self.whole:
            total = self.episode(policy, self.env, seed)
        else:
            *_, total = (moment.total for moment in moments(policy, self.env, seed, self.mask_of))
        return self.rollout()._replace(total=total)

    def goes_on(self, terminated: bool, truncated: bool) -> bool:
        """Whether the episode continues after a step of the stack."""
        return self._running if self.whole else not (terminated or truncated)


def on_model(
    policy: BatchPolicy, model: Model, horizon: int, size: int, seed: int
) -> list[Rollout]:
    """A batch of episodes on the compiled vector env."""
    from committed_gym.vector import ModelVectorEnv

    env, batch = ModelVectorEnv(model, size, horizon), policy.batch(size, _policy_seed(seed))
    seen, live = env.reset(seed=seed)[0], np.arange(size)
    masks = model.masks if model.has_illegal_actions else None
    owners, paths, totals = [live], [env.state], np.zeros(size)
    for step in range(horizon):
        # The copies whose episodes have ended go on unseen.
        actions = np.zeros(size, np.int64) if masks is None else masks[seen].argmax(axis=1)
        chosen = np.asarray(batch(seen[live], None if masks is None else masks[seen[live]]))
        if chosen.shape != live.shape or chosen.dtype.kind not in "iu":
            raise ValueError(
                f"the batch of {type(policy).__name__} must give a whole number for each of its "
                f"{len(live)} episodes, got {chosen.dtype} {chosen.shape}"
            )
        actions[live] = chosen
        seen, rewards, terminated, truncated, _ = env.step(actions)
        totals[live] += model.discount**step * rewards[live]
        owners += live, live
        paths += actions[live], env.state[live]
        rows = np.flatnonzero(~(terminated | truncated)[live])
        if len(rows) == 0:
            break
        if len(rows) < len(live):
            batch.keep(rows)
            live = live[rows]
    owner = np.concatenate(owners)
    flat = np.concatenate(paths)[np.argsort(owner, kind="stable")]
    return list(map(Rollout, np.split(flat, np.bincount(owner).cumsum()[:-1]), totals.tolist()))


def on_copies(policy: BatchPolicy, tracers: Sequence[Tracer], seed: int) -> list[Rollout]:
    """A batch of episodes, one on each copy of a stack of this package's wrappers."""
    play_batch(policy, [tracer.env for tracer in tracers], seed, [t.goes_on for t in tracers])
    return [tracer.rollout() for tracer in tracers]


def play_batch(
    policy: BatchPolicy,
    envs: Sequence[Env],
    seed: int,
    goes_on: Sequence[Callable[[bool, bool], bool]] | None = None,
) -> list[float]:
    """Play an episode on each env at once, and return the plain sum of its rewards."""
    batch, live = policy.batch(len(envs), _policy_seed(seed)), list(range(len(envs)))
    space, totals, mask_of = (
        envs[0].observation_space,
        [0.0] * len(envs),
        list(map(MaskReader, envs)),
    )
    seeds = np.random.default_rng(seed).integers(2**31, size=len(envs)).tolist()
    for env in envs:
        Holds(env).draw_ends(False)
    steps: list[Any] = [env.reset(seed=own) for env, own in zip(envs, seeds, strict=True)]
    while live:
        masks = stacked([mask_of[i](step[-1]) for i, step in zip(live, steps, strict=True)])
        empty: Any = create_empty_array(space, len(live))
        actions = list(batch(concatenate(space, [step[0] for step in steps], empty), masks))
        if len(actions) != len(live):
            raise ValueError(
                f"the batch of {type(policy).__name__} must give an action for each of its "
                f"{len(live)} episodes, got {len(actions)}"
            )
        steps, rows = [envs[i].step(action) for i, action in zip(live, actions, strict=True)], []
        for row, (i, (_, reward, *ends, _)) in enumerate(zip(live, steps, strict=True)):
            totals[i] += float(reward)
            if goes_on[i](*ends) if goes_on else not any(ends):
                rows.append(row)
        if 0 < len(rows) < len(live):
            batch.keep(np.array(rows))
        live, steps = [live[row] for row in rows], [steps[row] for row in rows]
    return totals


def _policy_seed(env_seed: int) -> int:
    return streams.derived_seed(env_seed, streams.LIBRARY)
