"""Gymnasium ids for functions that return a `Model`."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from committed_gym._support import checks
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
    "SuttonMaze-v0": "classics:sutton_maze",
    "CheeseMaze-v0": "classics:cheese_maze",
    "ShortCorridor-v0": "classics:short_corridor",
    "Maze-v0": "classics:maze",
    "PomdpFile-v0": "classics:pomdp_file",
}
#: What every finite env takes beside its own arguments.
SHARED_ARGUMENTS = ("horizon", "fully_observed", "render_mode")

Builder = str | Callable[..., Model]


def register_model(id: str, builder: Builder | Model) -> None:
    """Register a `Model`, or a function that makes one from the arguments of `gym.make`.

    Give the function as "module:name" if the env's spec is to be written as JSON.
    """
    gym.register(
        id,
        entry_point=f"{__name__}:make_env",
        vector_entry_point=f"{__name__}:make_vector_env",
        kwargs={"builder": (lambda: builder) if isinstance(builder, Model) else builder},
        # The env enforces the order of calls and checks its actions, faster than wrappers do.
        order_enforce=False,
        disable_env_checker=True,
    )


def register_catalog() -> None:
    """Register this package's ids."""
    for name, builder in _CATALOG.items():
        register_model(f"{NAMESPACE}/{name}", f"committed_gym.envs.{builder}")
    for name in ("PositionOnlyCartPole", "PositionOnlyMountainCar"):
        gym.register(f"{NAMESPACE}/{name}-v0", f"committed_gym.envs.control:{name}")


def build_model(builder: Builder, fully_observed: bool = False, **arguments: Any) -> Model:
    """Call a registered function, with a clear error for a misspelt or missing argument."""
    function = checks.function("builder", builder)
    checks.arguments("env argument", function, arguments, *SHARED_ARGUMENTS)
    model: Model = function(**arguments)
    return model.fully_observed() if checks.flag("fully_observed", fully_observed) else model


def make_env(
    builder: Builder, horizon: int | None = None, render_mode: str | None = None, **arguments: Any
) -> ModelEnv:
    """The entry point of every id that `register_model` adds."""
    return ModelEnv(build_model(builder, **arguments), horizon, render_mode)


def make_vector_env(
    builder: Builder,
    num_envs: int = 1,
    horizon: int | None = None,
    max_episode_steps: int | None = None,
    autoreset_mode: gym.vector.AutoresetMode | str = gym.vector.AutoresetMode.NEXT_STEP,
    render_mode: str | None = None,
    **arguments: Any,
) -> gym.vector.VectorEnv[Any, Any, Any]:
    """The entry point of `gym.make_vec`, which leaves `max_episode_steps` to the env."""
    from committed_gym.vector import ModelVectorEnv

    env = make_env(builder, horizon, **arguments)
    if max_episode_steps not in (None, -1):
        horizon = min(env.horizon, checks.whole("max_episode_steps", max_episode_steps))
    return ModelVectorEnv(env.model, num_envs, horizon, autoreset_mode, render_mode)


# gym.make reads the render modes from the entry point.
make_env.metadata = ModelEnv.metadata  # type: ignore[attr-defined]
