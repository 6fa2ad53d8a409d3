"""Exact answers about a finite environment."""

from committed_gym.analysis.search import Optimum, optimal_reactive
from committed_gym.analysis.values import evaluate, mdp_value

__all__ = ["Optimum", "evaluate", "mdp_value", "optimal_reactive"]
