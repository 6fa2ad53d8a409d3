"""`learn_model`, and what it returns."""

from __future__ import annotations

import math
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from committed_gym import Controller, Episodes
from committed_gym.policies import ListedController
from committed_gym.policies.finite import Names
from committed_gym.utils import checks, terminal
from committed_gym.utils.checks import Ints
from committed_gym.utils.limits import MAX_HORIZON
from committed_gym.utils.progress import Progress

if TYPE_CHECKING:
    from committed_agents.model_based.counts import Counts
    from committed_agents.model_based.interval import Estimate, Judge
    from committed_agents.model_based.search import Candidate

#: The fewest and the most steps of a log.
MIN_STEPS, MAX_STEPS = 100, 10_000_000
#: The most different observations and actions.
MAX_OBSERVATIONS, MAX_ACTIONS = 10_000, 200
# With fewer or longer episodes than this, they are cut into pieces.
_FEWEST, _LONGEST = 20, 10_000
# The search's work: at least, and for each step, twice over in a long log. And the planner's.
_WORK, _PER_STEP, _PLANNING = 1.5e9, 2e4, 3e8
# Steps that weigh less than this do not make a plan count the time.
_MINOR = 0.1
# Memory is not needed if it adds less than this share of what a plan gains over random play.
_NOTHING = 0.01


def learn_model(
    episodes: Episodes,
    discount: float = 0.95,
    *,
    states: int | None = None,
    seed: int = 0,
    seconds: float | None = None,
) -> Fit:
    """Fit a model with hidden states to logged episodes.

    A fifth of the episodes is held out to choose the model, which is then fitted to all of them.

    Args:
        episodes: The log, or anything that `Episodes` takes.
        discount: The model's discount of returns.
        states: The number of hidden states. By default the fewest that predict held-out episodes
            about as well as any number does.
        seed: Seeds the split of the episodes, and the starts of EM.
        seconds: About how long to search, compiling aside. By default the work follows from the
            size of the log, and the result never depends on the clock.

    Returns:
        A `Fit`.

    >>> from committed_gym.envs.tiger import tiger
    >>> learn_model(Episodes.collect(tiger(), steps=20_000)).states
    2
    """
    from committed_agents.model_based.search import LONG, MAX_HIDDEN, Search
    from committed_agents.model_based.steps import Steps
    from committed_gym.analysis.solvers.clock import Clock

    discount, seed = checks.real("discount", discount, 0, 1), checks.whole("seed", seed, 0)
    states = None if states is None else checks.whole("states", states, 1, MAX_HIDDEN)
    clock, whole = Clock(seconds), Episodes(episodes)
    if whole.n_steps < MIN_STEPS:
        raise ValueError(
            f"the log has too little data: {whole.n_steps} steps, and a model needs {MIN_STEPS}"
        )
    check_size(whole.n_steps, len(whole.observation_values), len(whole.action_values))
    steps, rng = Steps.of(in_pieces(whole)), np.random.default_rng(seed)
    held, train = steps.split(rng)
    counted = whole.n_steps + max(whole.n_steps - LONG, 0)
    work = _WORK + _PER_STEP * counted if seconds is None else 6e8 * seconds + 1
    with Progress("learning a model", 1) as progress:

        def show(spent: float) -> bool:
            progress.show(spent)
            return clock.expired

        search = Search(steps, train, held, work, rng, show=show)
        best = search.refined(search.best(states))
    return Fit(whole, best, held, discount, seed)


def check_size(steps: int, observations: int, actions: int) -> None:
    """Raise if a problem is too large to learn a model of."""
    for what, count, most in (
        ("steps", steps, MAX_STEPS),
        ("different observations", observations, MAX_OBSERVATIONS),
        ("different actions", actions, MAX_ACTIONS),
    ):
        if count > most:
            raise ValueError(f"a model can be learned from at most {most:,} {what}, got {count:,}")


def in_pieces(episodes: Episodes) -> Episodes:
    """The episodes, cut into pieces if they are too few to hold some out, or very long."""
    offsets = episodes.offsets
    if len(episodes) >= _FEWEST and np.diff(offsets).max() <= _LONGEST:
        return episodes
    length = _LONGEST if len(episodes) >= _FEWEST else min(math.isqrt(episodes.n_steps), _LONGEST)
    cuts = np.union1d(offsets, np.arange(0, episodes.n_steps, length))
    return Episodes.from_arrays(
        offsets=cuts,
        observations=episodes.observations,
        actions=episodes.actions,
        rewards=episodes.rewards,
        next_observations=episodes.next_observations,
        terminated=np.isin(cuts[1:], offsets[1:][episodes.terminated]),
        observation_values=episodes.observation_values,
        action_values=episodes.action_values,
    )


class Fit(terminal.Printable):
    """A model that was learned from episodes. It prints with what its plan seems to be worth.

    Attributes:
        model: An ordinary `Model`, with the log's names. An action that the log never shows with an
            observation is illegal there. If episodes can end, its last state is the end.
        states: The number of hidden states, without the end.
        log_loss: The mean of -log P(observation, reward) a step, on the held-out episodes,
            before it was fitted to those too. Noisy rewards count by their class, one of four.
    """

    def __init__(
        self, episodes: Episodes, best: Candidate, held: Ints, discount: float, seed: int
    ) -> None:
        from committed_agents.model_based.counts import Counts

        self._episodes, self._best, self._seed = episodes, best, seed
        self._steps = steps = best.hmm.layout.steps
        self._counts, self._worst = Counts.of(best.hmm), steps.worst_return(discount)
        self._plans: dict[int | None, Controller] = {}
        self._estimates: dict[int | None, Estimate] = {}
        self.states = int(self._counts.visits.shape[1])
        self.log_loss = best.loss / int((steps.lengths[held] - 1).sum())
        self.model = self._counts.model(
            discount,
            0,
            self._worst,
            default_horizon=steps.horizon or int(np.diff(episodes.offsets).max()),
            feature_names=episodes.observation_names,
            action_names=episodes.action_names,
        )

    @cached_property
    def needs_memory(self) -> bool:
        """False if the history predicts no better than the latest observation, or earns no more."""
        return self._without_memory(self._horizon(None)) is not None

    def plan(self, horizon: int | None = None) -> ListedController:
        """Plan in the model, with caution where the log shows little.

        Args:
            horizon: The steps that count. By default all, unless every episode terminates at one
                length, or there is no discount. Then it is the length of the longest episode.

        Returns:
            A controller that takes the log's own observations, and gives its own actions.
        """
        from committed_agents.model_based.planning import with_others

        log = self._episodes
        return ListedController(
            *with_others(self._plan(self._horizon(horizon)), self._steps),
            log.observation_values,
            log.action_values,
            Names(log.observation_names, log.action_names),
        )

    def value(self, horizon: int | None = None) -> Estimate:
        """What `plan(horizon)` seems to earn, after allowing for its fit to the log's noise.

        That allowance comes from planning without each quarter of the episodes, and judging on it.
        The interval also allows for sampling noise, for actions that were tried under ten times in
        a state, and for what a model with more states, or fewer outcomes, would say.

        Args:
            horizon: As for `plan`.

        Returns:
            The estimate and the ends of its 95% interval, as `(value, low, high)`.
        """
        if (horizon := self._horizon(horizon)) not in self._estimates:
            planner = partial(self._plan_in, horizon=horizon)
            self._estimates[horizon] = self._judge.estimate(self._plan(horizon), planner, horizon)
        return self._estimates[horizon]

    def report(self, horizon: int | None = None) -> str:
        """What the fit prints, for a plan with some horizon.

        Args:
            horizon: As for `plan`.

        Returns:
            The text.
        """
        return terminal.text(self._parts(horizon))

    def _parts(self, horizon: int | None = None) -> list[terminal.Part]:
        log, horizon = self._episodes, self._horizon(horizon)
        value, low, high = self.value(horizon)
        estimate = {"value": value, "value_low": low, "value_high": high}
        row = {
            "hidden states": f"{self.states:,}",
            "log loss a step": f"{self.log_loss:.4g}",
            "plan's memory states": f"{self._plan(horizon).size:,}",
            "plan's value [95% interval]": terminal.interval(estimate, "value"),
        }
        notes = [
            f"Values are returns at a discount of {self.model.discount:g}"
            + ("." if horizon is None else f", within {horizon:,} steps.")
        ]
        if len(self._steps.lengths) > len(log):
            notes.append("The episodes were cut into pieces, and a start is that of a piece.")
        if self._best.memories:
            held = " and ".join(self._best.memories)
            notes.append(f"A hidden state is the latest observation and {held}.")
        if (plain := self._without_memory(horizon)) is None:
            notes.append("No memory is needed, as far as this log shows.")
        else:
            notes.append(
                f"The best policy found with no memory seems to earn {plain:.4g}, so memory seems "
                f"to be worth {value - plain:.3g}."
            )
        return [
            f"A model of {log.n_steps:,} steps in {len(log):,} episodes",
            [row],
            " ".join(notes),
        ]

    def _horizon(self, horizon: int | None) -> int | None:
        if horizon is not None:
            horizon = checks.whole("horizon", horizon, 1, MAX_HORIZON)
            return min(horizon, self._steps.horizon or horizon)
        return self.model.default_horizon if self.model.discount == 1 else self._steps.horizon

    def _plan(self, horizon: int | None) -> Controller:
        if horizon not in self._plans:
            self._plans[horizon] = self._plan_in(self._counts, horizon)
        return self._plans[horizon]

    def _plan_in(self, counts: Counts, horizon: int | None) -> Controller:
        from committed_agents.model_based.planning import plan

        if horizon is not None and self.model.discount**horizon <= _MINOR:
            horizon = None
        work = _PLANNING * max(1, self.states / 16 if self._best.memories is None else 10)
        return plan(counts, self.model.discount, horizon, self._worst, work)

    def _without_memory(self, horizon: int | None) -> float | None:
        """What a policy with no memory seems to earn, or None if that is about all there is."""
        from committed_agents.model_based.planning import reactive_plans

        if self._best.memories == () or self._plan(horizon).size == 1:
            return None
        planned, policies = self.value(horizon).value, reactive_plans(self.model, horizon)
        plain, uniform = (self._judge.fitted(policy, horizon) for policy in policies)
        return plain if planned - plain > _NOTHING * abs(planned - uniform) else None

    @cached_property
    def _judge(self) -> Judge:
        from committed_agents.model_based.interval import Judge

        return Judge(self._best.hmm, self.model.discount, self._worst, self._seed)
