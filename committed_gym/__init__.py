"""Gymnasium environments that show only features of their state, and their exact analysis.

Importing this package registers the ids in the namespace `committed_gym/`.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from committed_gym import wrappers
from committed_gym.env import ModelEnv
from committed_gym.model import Model
from committed_gym.registration import register_catalog, register_model
from committed_gym.stack import discount_of, horizon_of, model_of

if TYPE_CHECKING:
    from committed_gym import analysis

__all__ = [
    "Model",
    "ModelEnv",
    "analysis",
    "discount_of",
    "horizon_of",
    "model_of",
    "register_model",
    "wrappers",
]

register_catalog()


def __getattr__(name: str) -> ModuleType:
    """Load `analysis`, and with it numba, only when it is asked for."""
    if name != "analysis":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.analysis")
