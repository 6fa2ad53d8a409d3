"""The agent that learns a model of its env, and plans in it."""

from dataclasses import dataclass
from typing import ClassVar

from committed_agents.model_based.fit import check_size
from committed_agents.protocol import Policy, Report, Tabular, learning_discount
from committed_gym.task import Env
from committed_gym.utils import checks

# The work of a run: at least, and for each of its first so many steps.
_WORK, _PER_STEP, _STEPS = 1.2e9, 6e3, 700_000


@dataclass(frozen=True)
class LearnAndPlan:
    """Plays, fits models with hidden states, plans in them, and goes round again.

    It learns from steps alone, on any env with finite spaces. Its policy is a `Controller`.

    Args:
        effort: Scales the work of fitting and planning, which is a few seconds by default.
        discount: By default the env's own discount, or 0.99 if it has none.

    >>> from committed_agents import train
    >>> train(LearnAndPlan(effort=0.2), "TMaze", 20_000, checkpoints=[20_000]).returns.round(6)
    array([[3.]])
    """

    effort: float = 1.0
    discount: float | None = None

    has_memory: ClassVar[bool] = True
    revision: ClassVar[int] = 2

    def __post_init__(self) -> None:
        checks.real("effort", self.effort, 0.01, 1000)
        if self.discount is not None:
            checks.real("discount", self.discount, 0, 1)

    def check(self, env: Env, steps: int) -> None:
        """Raise if the env's spaces are not finite, or if the job is too large."""
        check_size(steps, 0, Tabular(env).shape[1])

    def learn(self, env: Env, *, steps: int, seed: int, report: Report) -> Policy:
        """Learn for a number of steps, and return the best plan."""
        from committed_agents.model_based import rounds

        work = self.effort * (_WORK + _PER_STEP * min(steps, _STEPS))
        return rounds.learn(env, steps, seed, report, learning_discount(env, self.discount), work)
