"""Pictures of models and policies, and the frames behind `env.render()`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from committed_gym.drawing.models import draw

__all__ = ["draw"]


def __getattr__(name: str) -> Any:
    """matplotlib loads with the first picture."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from committed_gym.drawing import models

    return getattr(models, name)
