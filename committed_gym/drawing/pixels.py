"""RGB frames. A model's picture is drawn once, and the agent is stamped onto copies of it."""

import functools
import math
from typing import Any, TypeAlias

import numpy as np
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from committed_gym.drawing.figures import new_figure, short
from committed_gym.drawing.layout import colour
from committed_gym.drawing.models import NAME, ModelPicture
from committed_gym.drawing.strokes import RADIUS, REACH
from committed_gym.model import Model

Frame: TypeAlias = NDArray[np.uint8]

_STRIP = 32  # the height of a caption, in pixels


class PixelFrames:
    """The frames of one model."""

    def __init__(self, model: Model) -> None:
        drawn = ModelPicture(model)
        layout = drawn.layout
        # Video encoders want sides that are multiples of 16 pixels.
        width, height = (math.ceil(6.25 * side) * 16 for side in drawn.size)
        figure = new_figure(((width + 0.01) / 100, (height + 0.01) / 100), shown=False, dpi=100)
        canvas: Any = FigureCanvasAgg(figure)
        ax = drawn.fill(figure)
        canvas.draw()
        picture = np.asarray(canvas.buffer_rgba())[..., :3]
        self._background = np.concatenate([picture, caption("", width)])
        self._centres = ax.transData.transform(layout.places) * [1, -1] + [0, height]
        self._layout = layout
        unit = np.ptp(ax.transData.transform([(0, 0), (1, 0)])[:, 0])
        self._radius = 16.0 if layout.kind == "overview" else max(7.0, REACH * unit)
        self._is_name = np.zeros(self._background.shape[:2], bool)
        for text in (text for text in ax.texts if text.get_gid() == NAME):
            left, bottom, right, top = map(round, text.get_window_extent().padded(1).extents)
            self._is_name[height - top : height - bottom, left:right] = True

    def __call__(self, state: int | None, feature: int, words: str) -> Frame:
        """The picture with these words beneath it, and a ring around `state` if there is one."""
        frame: Frame = self._background.copy()
        frame[-_STRIP:] = caption(words, frame.shape[1])
        if state is not None:
            spot = self._layout.spot[state]
            x, y = self._centres[spot]
            top, left = (max(0, int(centre - self._radius - 1)) for centre in (y, x))
            side = int(2 * self._radius + 3)
            patch = frame[top : top + side, left : left + side]
            rows, columns = np.ogrid[: patch.shape[0], : patch.shape[1]]
            distance = np.hypot(rows + top + 0.5 - y, columns + left + 0.5 - x) / self._radius
            free = ~self._is_name[top : top + side, left : left + side]
            if self._layout.feature[spot] < 0:
                patch[(distance < 1) & free] = colour(feature)
            patch[(distance > RADIUS / REACH) & (distance < 1) & free] = (192, 0, 0)
        return frame


@functools.lru_cache(maxsize=256)
def caption(words: str, width: int) -> Frame:
    """A white strip with a line of text, to go beneath a frame."""
    strip = Image.new("RGB", (width, _STRIP), "white")
    centre = width // 2, _STRIP // 2
    ImageDraw.Draw(strip).text(centre, short(words, width // 7), "black", _font(), anchor="mm")
    return np.asarray(strip)


@functools.cache
def _font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(font_manager.findfont("DejaVu Sans")), 12)
