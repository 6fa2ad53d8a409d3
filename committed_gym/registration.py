"""Gymnasium ids for functions that return a `Model`."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from committed_gym import checks
from committed_gym.env import ModelEnv
from committed_gym.model import Model

NAMESPACE = "committed_gym"

_CATALOG = {
    "Corridor-v0": "corridors:corridor",
    "TwoEntranceCorridor-v0": "corridors:two_entrance_corridor",
    "Fig2Gadget-v0": "gadgets:fig2_gadget",
    "Fig4Gadget-v0": "gadgets:fig4_gadget",
    "Fig6Gadget-v0": "gadgets:fig6_gadget",
    "TMaze-v0": "tmaze:tmaze",
    "MemoryTMaze-v0": "tmaze:memory_tmaze",
}
_SHARED_ARGUMENTS = ("horizon", "fully_observed", "render_mode")

Builder = str | Callable[..., Model]


def register_model(id: str, builder: Builder) -> None:
    """Register a function that returns a `Model`, so that `gym.make(id, ...)` passes it arguments.

    Give the function as "module:name" if the env's spec is to be written as JSON.
    """
    gym.register(
        id,
        entry_point=f"{__name__}:make_env",
        kwargs={"builder": builder},
        # The env enforces the order of calls and checks its actions, faster than wrappers do.
        order_enforce=False,
        disable_env_checker=True,
    )


def register_catalog() -> None:
    """Register this package's ids."""
    for name, builder in _CATALOG.items():
        register_model(f"{NAMESPACE}/{name}", f"committed_gym.envs.{builder}")


def load_builder(builder: Builder) -> Callable[..., Any]:
    """The function that a registration names."""
    return load_env_creator(builder) if isinstance(builder, str) else builder


def build_model(builder: Builder, fully_observed: bool = False, **arguments: Any) -> Model:
    """Call a registered function, with a clear error for a misspelt or missing argument."""
    function = load_builder(builder)
    parameters = inspect.signature(function).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in arguments:
            checks.choice("env argument", name, [*parameters, *_SHARED_ARGUMENTS])
        for name, parameter in parameters.items():
            if parameter.default is parameter.empty and name not in arguments:
                raise ValueError(f"this env needs the argument {name!r}")
    model: Model = function(**arguments)
    return model.fully_observed() if checks.flag("fully_observed", fully_observed) else model


def make_env(
    builder: Builder, horizon: int | None = None, render_mode: str | None = None, **arguments: Any
) -> ModelEnv:
    """The entry point of every id that `register_model` adds."""
    return ModelEnv(build_model(builder, **arguments), horizon, render_mode)


# gym.make reads the render modes from the entry point.
make_env.metadata = ModelEnv.metadata  # type: ignore[attr-defined]
