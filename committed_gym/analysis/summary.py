"""Everything that can be said of an env before training on it."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from committed_gym.analysis.arguments import Horizon, model_and_horizon
from committed_gym.analysis.learning.greedy_returns import Limit, greedy_returns
from committed_gym.analysis.learning.limits import fixed_point, greedy_policy
from committed_gym.analysis.learning.visits import NoLimitError
from committed_gym.analysis.optima.baseline import baseline_in_time, best_reactive
from committed_gym.analysis.optima.json_data import json_data
from committed_gym.analysis.optima.ladder import ladder_of
from committed_gym.analysis.optima.ladder_report import Ladder
from committed_gym.analysis.optima.optimum import Optimum, number
from committed_gym.analysis.optima.reactive import with_table
from committed_gym.analysis.properties.robustness import pi_rewire_robust, rewire_robust
from committed_gym.analysis.properties.verdicts import (
    OUT_OF_TIME,
    Verdict,
    in_words,
    proper,
    quasi_markov,
    realizable,
)
from committed_gym.analysis.solvers.clock import Clock, OutOfTimeError
from committed_gym.analysis.solvers.phases import edges_of
from committed_gym.analysis.solvers.tolerance import below
from committed_gym.analysis.solvers.values import mdp_value, uniform_policy
from committed_gym.model import Model
from committed_gym.policies import Controller
from committed_gym.task import Env
from committed_gym.utils import terminal

_TITLES = {
    "proper": "proper",
    "realizable": "q*-realizable",
    "quasi_markov": "quasi-Markov",
    "rewire_robust": "rewire-robust",
    "generalized_rewire_robust": "generalized rewire-robust",
    "pi_rewire_robust": "pi-rewire-robust for uniform behaviour",
}
_ANSWERS = {True: "yes", False: "no", None: "undecided"}
_LEARNERS = {"committed": "Committed Q", "regular": "regular Q"}
_NOT_IN_TIME = f"not computed: {OUT_OF_TIME.reason}"
# The seconds for each transition that a verdict or a limit may need before it looks at the clock.
_SETTING_UP = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(terminal.Printable):
    """What `analyze` returns. It prints as a report.

    Attributes:
        model: The env's model.
        horizon: The steps that the ladder and the limits count, or None for all.
        ladder: The best return for each kind of policy.
        mdp_value: The best value with the hidden state in view, with no horizon. It is None if
            there was no time for it.
        optimum: The best deterministic reactive policy, with no horizon.
        verdicts: A `Verdict` for each property.
        limits: For "committed" and "regular", the learner's `Limit` under uniform behaviour, or the
            reason why it was not computed.
    """

    model: Model
    horizon: int | None
    ladder: Ladder
    mdp_value: float | None
    optimum: Optimum
    verdicts: dict[str, Verdict]
    limits: dict[str, Limit | str]

    @property
    def controller(self) -> Controller | None:
        """The smallest of the best controllers, or None if none beats having no memory."""
        return self.ladder.controller

    def draw(self, ax: Any = None) -> Any:
        """Draw the model with the best reactive policy in red.

        Args:
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The axes.
        """
        from committed_gym.drawing import draw

        return draw(self.model, self.ladder.rungs["reactive"].policy, ax)

    def draw_controller(self, ax: Any = None) -> Any:
        """Draw `controller` as a graph of its memory states.

        Args:
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The axes.
        """
        from committed_gym.drawing import draw

        if self.controller is None:
            raise ValueError("there is no controller to draw: none beats having no memory")
        return draw(self.model, self.controller, ax)

    def to_dict(self) -> dict[str, Any]:
        """The report as strict JSON data.

        Returns:
            The model's sizes and each attribute. Infinite values are the strings "inf" and "-inf".
        """
        model = self.model
        sizes = {
            "states": len(model.states),
            "features": model.n_features,
            "actions": model.n_actions,
        }
        parts = {name: value for name, value in vars(self).items() if name != "model"}
        parts["ladder"] = self.ladder.to_dict()
        data: dict[str, Any] = json_data(
            sizes | {"discount": model.discount, "behavior": "uniform"} | parts
        )
        return data

    def _parts(self) -> list[terminal.Part]:
        model, best = self.model, self.optimum
        counts = {
            "state": len(model.states),
            "feature": model.n_features,
            "action": model.n_actions,
        }
        sizes = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
        horizon = "no horizon" if self.horizon is None else f"horizon {self.horizon:,}"
        doubt = "" if best.certified else f" or more, up to {number(best.upper_bound)}"
        with_state = "undecided" if self.mdp_value is None else number(self.mdp_value)
        reactive = self.ladder.rungs["reactive"]
        limits = ["What each learner converges to, if it explores at random (uniform behaviour):"]
        limits += [f"- {_LEARNERS[name]}: {self._told(it)}." for name, it in self.limits.items()]
        verdicts = ["The properties that tell whether Q-learning finds that optimum:"]
        verdicts += [
            f"- {_TITLES[name]}: {_ANSWERS[verdict.holds]}, because {verdict.reason}."
            for name, verdict in self.verdicts.items()
        ]
        return [
            f"{sizes}, discount {model.discount:g}, {horizon}",
            *self.ladder._parts(),
            f"With no memory, the best fixed actions{' found' * (not reactive.certified)} are "
            f"{in_words(model, reactive.policy.q)}.",
            *self._controller_parts(),
            "\n".join(limits),
            f"With no limit on an episode's steps, the best return is {with_state} "
            f"with the hidden state in view. With fixed actions it is {number(best.value)}{doubt}.",
            "\n".join(verdicts),
        ]

    def _controller_parts(self) -> list[terminal.Part]:
        if (controller := self.controller) is None:
            return []
        title = f"The controller with {controller.size} memory states starts in memory 0:"
        return [title, *controller.excerpt(24, "report.controller")]

    def _told(self, limit: Limit | str) -> str:
        if isinstance(limit, str):
            return limit
        earns = f"{in_words(self.model, greedy_policy(limit.q))}, which earns {number(limit.value)}"
        if below(limit.value, limit.highest, self.ladder.value_scale):
            return f"{earns} to {number(limit.highest)}, depending on how noise breaks the ties"
        return earns + {True: ": optimal", False: ": not optimal", None: ""}[limit.optimal]


def analyze(env: Env | Model, seconds: float | None = 10, *, horizon: Horizon = "env") -> Analysis:
    """What memory is worth in an env, what each learner converges to, and why.

    Args:
        env: An env with a finite model, or a `Model`.
        seconds: The most time for the whole report, compiling aside. What is not settled by then
            is given with bounds, or as undecided. With None, nothing depends on the clock.
        horizon: The steps that the ladder and the limits count, as in `ladder`.

    Returns:
        An `Analysis`. It prints as a report, and has `.ladder`, `.draw()` and `.to_dict()`.

    >>> from committed_gym.envs.corridors import corridor
    >>> report = analyze(corridor(5))
    >>> report.limits["committed"].optimal, report.limits["regular"].optimal
    (True, False)
    """
    clock, (model, horizon) = Clock(seconds), model_and_horizon(env, horizon, model_as_env=True)
    with_state = _mdp_in_time(model, Clock(clock.share(0.3)))
    limits: dict[str, Limit | str] = dict.fromkeys(_LEARNERS, _NOT_IN_TIME)
    verdicts = dict.fromkeys(_TITLES, OUT_OF_TIME)
    optimum = best_reactive(model, None, searching := Clock(clock.share(0.1)))
    stuck = searching.expired and not optimum.certified
    _find_limits(limits, model, horizon, Clock(clock.share(0.25)))
    _find_verdicts(verdicts, model, Clock(clock.share(0.3)), stuck)
    ladder = ladder_of(model, horizon, Clock(clock.share(0.97)))
    # What did not fit into its share gets the time that the ladder left.
    if stuck and _has_time(model, searching := Clock(clock.share(0.3))):
        again = best_reactive(model, None, searching)
        stuck = searching.expired and not again.certified
        optimum = again if again.certified or again.value > optimum.value else optimum
    if with_state is None and _has_time(model, clock):
        with_state = _mdp_in_time(model, Clock(clock.share(0.5)))
    _find_limits(limits, model, horizon, Clock(clock.share(0.5)))
    _find_verdicts(verdicts, model, Clock(clock.share(0.9)), stuck)
    optimum = optimum if with_state is None else optimum.under(with_state)
    return Analysis(
        model, horizon, ladder, with_state, with_table(optimum, model), verdicts, limits
    )


def _mdp_in_time(model: Model, clock: Clock) -> float | None:
    with contextlib.suppress(OutOfTimeError), clock.at_least_a_moment().enforced():
        return mdp_value(model)
    return None


def _find_limits(
    limits: dict[str, Limit | str], model: Model, horizon: int | None, clock: Clock
) -> None:
    """Fill in the limits for which there has been no time yet, and whether each is optimal."""
    if not _has_time(model, clock):
        return
    for name, share in ("regular", 0.3), ("committed", 0.85), ("regular", 0.85):
        if limits[name] is _NOT_IN_TIME and _has_time(model, own := Clock(clock.share(share))):
            try:
                with own.at_least_a_moment().enforced():
                    q = fixed_point(model, uniform_policy(model), name == "committed", horizon, own)
                limits[name] = greedy_returns(model, q, horizon, own)
            except NoLimitError as error:
                limits[name] = f"not computed: {error}"
            except OutOfTimeError:
                continue
    found = {k: it for k, it in limits.items() if isinstance(it, Limit) and it.optimal is None}
    if found and _has_time(model, clock):
        with contextlib.suppress(OutOfTimeError), clock.at_least_a_moment().enforced():
            threshold = baseline_in_time(model, horizon, clock, gradients=0).threshold
            if threshold is not None:
                limits |= {k: replace(it, optimal=it.value >= threshold) for k, it in found.items()}


def _find_verdicts(verdicts: dict[str, Verdict], model: Model, clock: Clock, stuck: bool) -> None:
    """Fill in the open verdicts, quick ones first. None searches on for a `stuck` optimum."""
    if not _has_time(model, clock):
        return
    rest, uniform = Clock(0) if stuck else clock, uniform_policy(model)
    jobs: dict[str, Callable[[], Verdict]] = {
        "quasi_markov": lambda: quasi_markov(model),
        "realizable": lambda: realizable(model),
        "proper": lambda: proper(model, clock.share(0.3)),
        "pi_rewire_robust": lambda: pi_rewire_robust(model, uniform, rest.share(0.4)),
        "rewire_robust": lambda: rewire_robust(model, False, rest.share(0.7)),
        "generalized_rewire_robust": lambda: rewire_robust(model, True, rest.share()),
    }
    for name, job in jobs.items():
        if verdicts[name] is OUT_OF_TIME and _has_time(model, clock):
            with contextlib.suppress(OutOfTimeError), clock.at_least_a_moment().enforced():
                verdicts[name] = job()


def _has_time(model: Model, clock: Clock) -> bool:
    return clock.left > _SETTING_UP * edges_of(model)
