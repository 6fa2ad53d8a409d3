"""Committed Q(λ). It is ours, not the paper's, and unproved."""

from dataclasses import dataclass

import numpy as np

from committed_agents.tabular import escape, traces
from committed_agents.tabular.agent import TabularAgent
from committed_agents.tabular.choices import epsilon_greedy, highest
from committed_agents.tabular.now import Now
from committed_agents.tabular.schedules import Decay, Schedule, check_schedule
from committed_agents.tabular.tables import Entries, Tables
from committed_gym._support import checks


@dataclass(frozen=True)
class CommittedQLambda(TabularAgent):
    """Commits as `CommittedQ` does, but learns once for each hold, and with traces.

    Args:
        trace_decay: λ, the share of a hold's error that reaches the hold before it.
        step_size: The step size α: a number, a `Decay` or a `PowerDecay`.
        epsilon: The chance of a uniform action, in the same forms.
        discount: By default the env's own discount, or 0.99 if it has none.
    """

    trace_decay: float = 0.9
    step_size: Schedule = Decay(0.1, 0.01)
    epsilon: Schedule = Decay(0.2, 0.02)
    discount: float | None = None

    def tables(self, observations: int, actions: int) -> Entries:
        """Q, its traces, the escape rule's marks, and the hold that is under way."""
        shape = observations, actions
        hold = {"action": 0, "held": 0, "paid": 0.0, "weight": 1.0}
        marks = np.full(shape, escape.UNKNOWN)
        return {"q": np.zeros(shape), "marks": marks} | hold | traces.empty(observations)

    def act(self, tables: Tables, observation: int, now: Now) -> int:
        """The action that is held, or else a new one."""
        if tables.held:
            return tables.action  # type: ignore[no-any-return]
        values = tables.q[observation]
        action = epsilon_greedy(values, now.random() < now.value(self.epsilon), now.random())
        if now.first or values[action] < highest(values):
            tables.traced = 0
        return action

    def update(
        self, tables: Tables, observation: int, action: int, reward: float, following: int, now: Now
    ) -> None:
        """Add the step to the hold, and learn if that is over."""
        tables.action, tables.held = action, tables.held + 1
        tables.paid += tables.weight * reward
        tables.weight *= now.discount
        left = now.terminated or following != observation
        tables.marks[observation, action], lets_go = escape.advance(
            tables.marks[observation, action], tables.held, left, now.truncated, now.horizon
        )
        if left or now.truncated or lets_go:
            future = 0.0 if now.terminated else tables.weight * highest(tables.q[following])
            error = tables.paid + future - tables.q[observation, action]
            change = now.value(self.step_size) * error
            traces.spread(tables, observation, action, change, tables.weight * self.trace_decay)
            tables.held, tables.paid, tables.weight = 0, 0.0, 1.0

    def __post_init__(self) -> None:
        checks.real("trace_decay", self.trace_decay, 0, 1)
        check_schedule("step_size", self.step_size)
        check_schedule("epsilon", self.epsilon)
        if self.discount is not None:
            checks.real("discount", self.discount, 0, 1)
