"""Everything that can be said of an env before training on it."""

import dataclasses
import math
import textwrap
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from committed_gym._support.checks import Floats
from committed_gym.analysis.learning.limits import greedy_policy, q_limit
from committed_gym.analysis.learning.visits import NoLimitError
from committed_gym.analysis.optima.reactive import Optimum, optimal_reactive
from committed_gym.analysis.properties.robustness import pi_rewire_robust, rewire_robust
from committed_gym.analysis.properties.verdicts import (
    Verdict,
    in_words,
    proper,
    quasi_markov,
    realizable,
)
from committed_gym.analysis.solvers.process import below
from committed_gym.analysis.solvers.values import checked_model, evaluate, mdp_value
from committed_gym.model import Model
from committed_gym.task import Env, episode_limit, model_of

_TITLES = {
    "proper": "proper",
    "realizable": "q*-realizable",
    "quasi_markov": "quasi-Markov",
    "rewire_robust": "rewire-robust",
    "generalized_rewire_robust": "generalized rewire-robust",
    "pi_rewire_robust": "pi-rewire-robust for uniform behaviour",
}
_ANSWERS = {True: "yes", False: "no", None: "undecided"}


@dataclass(frozen=True, eq=False)
class Limit:
    """A learner's limit, its greedy policy, and that policy's value with no horizon.

    `optimal` is None where the best reactive value is not finite or not certified.
    """

    q: Floats
    policy: Floats
    value: float
    optimal: bool | None


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """What `analyze` returns. It prints as a report.

    Attributes:
        limits: For "committed" and "regular", the limit at `horizon` under uniform behaviour, or
            the reason why it was not computed.
    """

    model: Model
    horizon: int
    mdp_value: float
    optimum: Optimum
    verdicts: dict[str, Verdict]
    limits: dict[str, Limit | str]

    def draw(self, ax: Any = None) -> Any:
        """Draw the model with the best reactive policy in red, and return the axes."""
        from committed_gym.drawing.models import draw

        return draw(self.model, self.optimum.policy, ax)

    def to_dict(self) -> dict[str, Any]:
        """The report as strict JSON data. Infinite values are the strings "inf" and "-inf"."""
        model = self.model
        sizes = {"states": model.n_states, "features": model.n_features, "actions": model.n_actions}
        parts = {name: value for name, value in vars(self).items() if name != "model"}
        data: dict[str, Any] = _plain(
            sizes | {"discount": model.discount, "behavior": "uniform"} | parts
        )
        return data

    def __repr__(self) -> str:
        model, best = self.model, self.optimum
        doubt = "" if best.certified else f" so far, and at most {best.upper_bound:.6g},"
        lines = [
            f"{model.n_states:,} states, {model.n_features:,} features, {model.n_actions:,} "
            f"actions, discount {model.discount:g}, horizon {self.horizon:,}",
            "",
            "Best value from the start, with no horizon",
            f"  seeing the state: {self.mdp_value:.6g}",
            f"  seeing features: {best.value:.6g}{doubt} by {in_words(model, best.policy)}",
            "",
            "Properties",
            *(
                f"  {_TITLES[name]}: {_ANSWERS[verdict.holds]}, because {verdict.reason}"
                for name, verdict in self.verdicts.items()
            ),
            "",
            "What each learner converges to, under uniform behaviour at this horizon",
        ]
        for name, limit in self.limits.items():
            if isinstance(limit, Limit):
                judged = {True: ": optimal", False: ": not optimal", None: ""}[limit.optimal]
                limit = f"{in_words(model, limit.policy)}, worth {limit.value:.6g}{judged}"
            lines.append(f"  {name} Q: {limit}")
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="      ") for line in lines)


def analyze(env: Env | Model, seconds: float | None = 10) -> Analysis:
    """The optima, the verdicts and each learner's limit, for an env with a model or for a model.

    `seconds` is the budget of the search for the best reactive policy.
    """
    if isinstance(env, gym.Env):
        model, horizon = model_of(env), episode_limit(env)
        if model is None:
            raise ValueError(
                f"{env} has no finite model, or has a wrapper that model_of cannot see through. "
                "Model.from_env makes a model of a toy-text env"
            )
    else:
        model = checked_model(env)
        horizon = model.default_horizon
    uniform = np.full((model.n_features, model.n_actions), 1 / model.n_actions)
    optimum = optimal_reactive(model, seconds=seconds)

    def limit(committed: bool) -> Limit | str:
        try:
            q = q_limit(model, uniform, committed, horizon)
        except NoLimitError as error:
            return f"not computed: {error}"
        value = evaluate(model, policy := greedy_policy(q))
        return Limit(q, policy, value, not below(value, optimum.value) if optimum.known else None)

    verdicts = [proper(model), realizable(model), quasi_markov(model)]
    verdicts += [rewire_robust(model), rewire_robust(model, True), pi_rewire_robust(model, uniform)]
    named = dict(zip(_TITLES, verdicts, strict=True))
    limits = {"committed": limit(True), "regular": limit(False)}
    return Analysis(model, horizon, mdp_value(model), optimum, named, limits)


def _plain(value: Any) -> Any:
    if isinstance(value, Model):
        names = ("state", "action", "probability", "next_state", "reward", "start", "features")
        return {name: _plain(getattr(value, name)) for name in (*names, "discount", "n_features")}
    if dataclasses.is_dataclass(value) or isinstance(value, dict):
        items = value if isinstance(value, dict) else vars(value)
        return {str(key): _plain(item) for key, item in items.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
