"""Gymnasium environments that show only features of their state, and their exact analysis.

Importing this package registers the ids in the namespace `committed_gym/`.
"""

from committed_gym import analysis, suite, wrappers
from committed_gym.env import ModelEnv
from committed_gym.envs import register_catalog
from committed_gym.episodes import Episodes
from committed_gym.model import Model
from committed_gym.policies import Controller, HistoryPolicy, StochasticPolicy, TablePolicy
from committed_gym.registration import register_model
from committed_gym.task import discount_of, horizon_of, model_of, task_of

__version__ = "0.3.0"
__all__ = [
    "Controller",
    "Episodes",
    "HistoryPolicy",
    "Model",
    "ModelEnv",
    "StochasticPolicy",
    "TablePolicy",
    "analysis",
    "discount_of",
    "horizon_of",
    "model_of",
    "register_model",
    "suite",
    "task_of",
    "wrappers",
]

register_catalog()
