"""From what a user gives as a core to the function that makes it, and to a name for files."""

import functools
import json
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from committed_agents.deep.cores import CORES
from committed_gym.utils import checks, sources

#: `make(inputs, width)` gives a torch module.
Maker: TypeAlias = Callable[..., Any]
#: One of `CORES`, "module:Class", or a maker such as a class.
Core: TypeAlias = str | Maker


def check_name(core: Core) -> None:
    """Raise unless something can stand for a core. This loads torch for none of ours."""
    if isinstance(core, str) and ":" not in core:
        checks.choice("core", core.lower(), CORES)
        return
    if "torch" in sys.modules and isinstance(core, sys.modules["torch"].nn.Module):
        raise TypeError(
            "each seed makes a core of its own, so core must be a class or a function of (inputs, "
            f"width), such as core={type(core).__name__}, and not a module that is made already"
        )
    checks.function("core", core)


def maker_of(core: Core) -> Maker:
    """The class or function that makes a core's module."""
    return checks.function("core", CORES.get(core.lower(), core) if isinstance(core, str) else core)


def describe(core: Core) -> dict[str, Any]:
    """A core as JSON data: its name, and the keywords of a `functools.partial`."""
    maker, keywords = maker_of(core), {}
    if isinstance(core, functools.partial) and not core.args and _is_json(core.keywords):
        maker, keywords = core.func, core.keywords
    module = "__main__" if maker.__module__ in sources.MAIN else maker.__module__
    name = f"{module}:{getattr(maker, '__qualname__', '<unnamed>')}"
    return {"name": {path: own for own, path in CORES.items()}.get(name, name), "with": keywords}


def find(description: dict[str, Any]) -> Maker:
    """The inverse of `describe`. A file can name only a torch module or a user's function."""
    from torch import nn

    name = CORES.get(description["name"], description["name"])
    module = name.partition(":")[0]
    try:
        if not (module in sys.modules or name in CORES.values() or sources.is_users(module)):
            raise ValueError(f"{module} has not been imported")
        maker = checks.function("core", name)
        is_module = isinstance(maker, type) and issubclass(maker, nn.Module)
        if not (is_module or sources.is_users(maker.__module__)):
            raise ValueError("it is no torch module, and no function of your own")
    except ValueError as error:
        raise ImportError(
            f"this policy's core is {name!r}, which cannot be used: {error}. Define or import it "
            "first, or set policy.core to the class or function that makes it"
        ) from None
    return functools.partial(maker, **description["with"])


def _is_json(data: Any) -> bool:
    try:
        json.dumps(data)
    except (TypeError, ValueError):
        return False
    return True
