"""Exact answers about a finite environment.

Each name loads its module on first use, so that scoring a run does not wait for scipy.
"""

# ruff: noqa: F401
# mypy: implicit-reexport
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from committed_gym.analysis.learning.limits import greedy_policy, q_limit
    from committed_gym.analysis.learning.objectives import markov_gap, objectives
    from committed_gym.analysis.learning.td import lambda_discrepancy, td_values
    from committed_gym.analysis.optima.controller_optimum import optimal_controller, smallest_memory
    from committed_gym.analysis.optima.history_optimum import optimal_history
    from committed_gym.analysis.optima.ladder import ladder
    from committed_gym.analysis.optima.ladder_report import Ladder
    from committed_gym.analysis.optima.optimum import Optimum
    from committed_gym.analysis.optima.reactive import optimal_reactive
    from committed_gym.analysis.optima.stochastic import optimal_stochastic
    from committed_gym.analysis.optima.value_functions import ValueFunction, value_function
    from committed_gym.analysis.properties.rewiring import aggregate_mdp, pi_rewiring
    from committed_gym.analysis.properties.robustness import pi_rewire_robust, rewire_robust
    from committed_gym.analysis.properties.verdicts import Verdict, proper, quasi_markov, realizable
    from committed_gym.analysis.solvers.values import evaluate, mdp_value
    from committed_gym.analysis.summary import Analysis, analyze

_MODULES = {
    "learning.limits": ("greedy_policy", "q_limit"),
    "learning.objectives": ("markov_gap", "objectives"),
    "learning.td": ("lambda_discrepancy", "td_values"),
    "optima.controller_optimum": ("optimal_controller", "smallest_memory"),
    "optima.history_optimum": ("optimal_history",),
    "optima.ladder": ("ladder",),
    "optima.ladder_report": ("Ladder",),
    "optima.optimum": ("Optimum",),
    "optima.reactive": ("optimal_reactive",),
    "optima.stochastic": ("optimal_stochastic",),
    "optima.value_functions": ("ValueFunction", "value_function"),
    "properties.rewiring": ("aggregate_mdp", "pi_rewiring"),
    "properties.robustness": ("pi_rewire_robust", "rewire_robust"),
    "properties.verdicts": ("Verdict", "proper", "quasi_markov", "realizable"),
    "solvers.values": ("evaluate", "mdp_value"),
    "summary": ("Analysis", "analyze"),
}
__all__ = sorted(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
