"""Pictures of problems and policies, played episodes, and the frames behind `env.render()`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from committed_gym.drawing.episodes import Episode, play
    from committed_gym.drawing.figures import PaperFigure
    from committed_gym.drawing.pictures import draw

__all__ = ["Episode", "PaperFigure", "draw", "play"]

_HOMES = {"Episode": "episodes", "PaperFigure": "figures", "draw": "pictures", "play": "episodes"}


def __getattr__(name: str) -> Any:
    """matplotlib loads with the first picture."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
