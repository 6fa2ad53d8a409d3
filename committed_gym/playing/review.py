"""An episode's beliefs, its best actions, and what its choices lost."""

import decimal
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from committed_gym.model import Model
from committed_gym.task import Env, LimitedEnv, layers, task_of
from committed_gym.utils.checks import Floats
from committed_gym.utils.files import Row
from committed_gym.utils.indexing import sums_by
from committed_gym.wrappers.belief import Belief, Filter

# The most steps times hidden states for which beliefs are kept.
_MOST_ENTRIES = 20_000_000
# A search gets at least this share of all the time, since a shorter one would tell nothing.
_LEAST_SHARE = 0.02
_STATES_SHOWN, _ACTIONS_SHOWN = 3, 3


@dataclass
class Review:
    """The observations and actions of an episode so far, in the numbers of a model.

    Attributes:
        within: Whether the model is that of the innermost env, whose observations are then used.
    """

    model: Model
    horizon: int
    within: bool
    seconds: float | None
    steps: list[tuple[int, int]] = field(default_factory=list)

    @classmethod
    def of(cls, env: Env, seconds: float | None) -> "Review | None":
        """An empty review, or None if no model describes the env's steps."""
        task, innermost = task_of(env), model_within(env)
        if task.horizon is None or any(getattr(layer, "holds", False) for layer in layers(env)):
            return None
        same_actions = env.action_space == env.unwrapped.action_space
        shown = task_of(env.env) if isinstance(env, Belief) else task
        if innermost is not None and shown.beneath_observations is innermost and same_actions:
            return cls(innermost, task.horizon, True, seconds)
        return None if task.model is None else cls(task.model, task.horizon, False, seconds)

    def feature(self, env: Env, observation: Any) -> int:
        """What the model shows now."""
        if self.within:
            observation = self.model.observations[vars(env.unwrapped)["state"]]
        return int(observation)

    def rows(self) -> list[Row]:
        """Each step's belief and, as far as the time goes, its best action and its loss."""
        from committed_gym.analysis.action_values import action_values
        from committed_gym.analysis.solvers.clock import Clock

        model, rows = self.model, list[Row]()
        clock, least = Clock(self.seconds), _LEAST_SHARE * (self.seconds or 0)
        for step, belief in enumerate(self._beliefs()):
            likely = np.flatnonzero(belief).tolist()
            row: dict[str, Any] = {"belief": {model.states[s]: belief.item(s) for s in likely}}
            if not clock.expired:
                share = clock.share(1 / ((len(self.steps) - step) * model.n_actions))
                if share is not None:
                    share = min(max(share, least), clock.left / model.n_actions)
                values = action_values(model, belief, self.horizon - step, share)
                names = [model.name("action", action) for action in values.candidates]
                listed = " or ".join(names[:_ACTIONS_SHOWN] + ["…"] * (len(names) > _ACTIONS_SHOWN))
                perhaps = f"perhaps {model.name('action', values.lower.argmax())}"
                row["best action"] = listed if values.settled else perhaps
                row["lost"] = values.lost(self.steps[step][1])
            rows.append(row)
        return rows

    def shown(self, row: Row) -> Row:
        """A row's belief and loss as text."""
        text = {"belief": self._likeliest(row["belief"])} if "belief" in row else {}
        return text | ({"lost": between(*row["lost"])} if "lost" in row else {})

    def summary(self, rows: list[Row]) -> str:
        """What all the choices lost, or how many were left unjudged."""
        losses = np.array([row["lost"] for row in rows if "lost" in row])
        if len(losses) < len(rows):
            return (
                f"There was time to judge {len(losses):,} of the {len(rows):,} choices. "
                "Give more seconds, or play fewer steps."
            ) * (self.seconds != 0)
        total = between(*self.model.discount ** np.arange(len(rows)) @ losses)
        discounted = ", discounted like the return" * (self.model.discount < 1)
        return (
            "A choice loses what the best action is expected to earn beyond it, with the best play "
            f"after both. These lost {total} in all{discounted}."
        )

    def _beliefs(self) -> Iterator[Floats]:
        own, bayes, before = self.model.underlying, Filter(self.model), 0
        for feature, action in self.steps[: _MOST_ENTRIES // self.model.n_states]:
            bayes.update(before, feature)
            before = action
            yield sums_by(own.state_of, bayes.belief, own.n_states)

    def _likeliest(self, belief: Mapping[Hashable, float]) -> str:
        states = list(belief)
        kept = set(sorted(states, key=belief.__getitem__, reverse=True)[:_STATES_SHOWN])
        own = self.model.underlying
        parts = [f"{own.name(self._numbers[s])}: {belief[s]:.3g}" for s in states if s in kept]
        return ", ".join(parts + ["…"] * (len(states) > len(kept)))

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {state: number for number, state in enumerate(self.model.states)}


def model_within(env: Env) -> Model | None:
    """The model of the innermost env, if it has one."""
    base = env.unwrapped
    return getattr(base, "model", None) if isinstance(base, LimitedEnv) else None


def between(low: float, high: float) -> str:
    """One number if both bounds round to it, and else the bounds, rounded outward."""
    for digits in 4, 3:
        if (text := f"{low:.{digits}g}") == f"{high:.{digits}g}":
            return text
    ends = (
        float(decimal.Context(3, rounding).create_decimal(float(end)))
        for end, rounding in ((low, decimal.ROUND_FLOOR), (high, decimal.ROUND_CEILING))
    )
    return "{:g} to {:g}".format(*ends)
