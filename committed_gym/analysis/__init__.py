"""Exact answers about a finite environment.

Each name loads its module on first use, so that scoring a run does not wait for scipy.

Rounding: a gain too small for floating point still counts if an episode can collect it often
enough. So where episodes can be long, the solvers check their answer, and go on with more digits if
the check fails. If the model is too large for that, a search keeps a wider bound, and `mdp_value`
raises a `ValueError`.

Time: `seconds` and Ctrl-C stop the work at any horizon, even within one linear solve. Only
preparing a model cannot be cut short, which takes a second or more for each million transitions. A
search that had no time to score any policy gives as its `value` the least that a policy can earn.

Limits:

- `mdp_value` with a horizon: 2 × 10¹⁰ transitions times steps, unless the values or their growth
  settle sooner. With no horizon: 2 × 10⁷ operations with more digits, where it needs them.
- `q_limit` and `td_values` with a horizon: 4 × 10⁹ transitions followed. Small models have no limit
  past 100,000 steps.
- The verdicts on rewirings are undecided past 2 × 10⁶ rewired transitions. `pi_rewiring` takes
  3 × 10⁷.
- `evaluate` of a controller: 3 × 10⁸ transitions times memory states.
- `optimal_controller` searches sizes for which size² × features × actions is at most 4 million, and
  size × transitions about 10 million. For a larger size it returns the best of those, with unused
  memory states.
- `smallest_memory` searches sizes up to 64, and finds larger ones only by shrinking a policy graph
  of up to 10,000 nodes.

Under a noisy sensor, each pair of a state and an observation is a hidden state. With T transitions
between your own states, and O observation probabilities that are not 0, the work grows with:

- T for `mdp_value`;
- T + O for `evaluate`, `Belief`, regular Q's `q_limit`, `td_values`, `objectives`, `proper` and
  `realizable`;
- up to T times the observations that can follow a transition, for playing, training, the searches,
  Committed Q's `q_limit`, `quasi_markov` and `markov_gap`;
- that product times the observations once more, for rewirings, `evaluate` under `Commit`, and
  `markov_gap` if rewards depend on the next state.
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
