"""Policies as data: a table, a table of probabilities, and a controller with a memory.

Whatever makes one can hand it to whatever takes one: `score`, `evaluate`, `draw` or a `Run`.
"""

from committed_gym.policies.controller import Controller
from committed_gym.policies.conversion import as_controller, as_policy
from committed_gym.policies.finite import ControllerArrays, FinitePolicy
from committed_gym.policies.history import HistoryPolicy
from committed_gym.policies.listed import ListedController
from committed_gym.policies.protocol import Policy
from committed_gym.policies.stochastic import StochasticPolicy
from committed_gym.policies.storage import storable
from committed_gym.policies.table import TablePolicy, greedy

__all__ = [
    "Controller",
    "ControllerArrays",
    "FinitePolicy",
    "HistoryPolicy",
    "ListedController",
    "Policy",
    "StochasticPolicy",
    "TablePolicy",
    "as_controller",
    "as_policy",
    "greedy",
    "storable",
]
