"""Exact answers about a finite environment.

Each name loads its module on first use, so that scoring a run does not wait for scipy.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from committed_gym.analysis.learning.limits import greedy_policy, q_limit
    from committed_gym.analysis.learning.objectives import markov_gap, objectives
    from committed_gym.analysis.optima.reactive import Optimum, optimal_reactive
    from committed_gym.analysis.properties.rewiring import aggregate_mdp, pi_rewiring
    from committed_gym.analysis.properties.robustness import pi_rewire_robust, rewire_robust
    from committed_gym.analysis.properties.verdicts import Verdict, proper, quasi_markov, realizable
    from committed_gym.analysis.solvers.values import evaluate, mdp_value
    from committed_gym.analysis.summary import analyze

__all__ = [
    "Optimum",
    "Verdict",
    "aggregate_mdp",
    "analyze",
    "evaluate",
    "greedy_policy",
    "markov_gap",
    "mdp_value",
    "objectives",
    "optimal_reactive",
    "pi_rewire_robust",
    "pi_rewiring",
    "proper",
    "q_limit",
    "quasi_markov",
    "realizable",
    "rewire_robust",
]

# Each imports from earlier ones only, so the first that has a name is the one that defines it.
_MODULES = (
    "solvers.values",
    "optima.reactive",
    "learning.limits",
    "properties.verdicts",
    "properties.rewiring",
    "properties.robustness",
    "learning.objectives",
    "summary",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (importlib.import_module(f"{__name__}.{module}") for module in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
