"""Pictures of problems and policies, played episodes, and the frames behind `env.render()`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from committed_gym.drawing.figures import PaperFigure
    from committed_gym.drawing.pictures import draw
    from committed_gym.playing.episode import Episode, play

__all__ = ["Episode", "PaperFigure", "draw", "play"]

# `play` needs the analysis, which stands above this package. Only its public name is here.
_HOMES = {"PaperFigure": "drawing.figures", "draw": "drawing.pictures"}
_HOMES |= dict.fromkeys(["Episode", "play"], "playing.episode")


def __getattr__(name: str) -> Any:
    """matplotlib loads with the first picture."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"committed_gym.{_HOMES[name]}"), name)
