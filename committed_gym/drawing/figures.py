"""Figures that appear in a notebook, and that a publisher accepts as PDF."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from committed_gym.utils import checks
from committed_gym.utils.files import PathLike, replacing

# The share of the axes' height past which a legend gets smaller letters.
_MOST_FOR_A_LEGEND = 0.6
_SIZES = 8.33, 7, 6, 5  # points


class PaperFigure(Figure):
    """A matplotlib figure whose PDF and PostScript files embed TrueType fonts.

    matplotlib's default is Type 3 fonts, which many conferences refuse. To lay out panels of your
    own, call `pyplot.subplots(1, 2, FigureClass=PaperFigure)`.
    """

    def savefig(self, fname: Any, **options: Any) -> None:
        """Save the figure, with the arguments of matplotlib's `savefig`."""
        # A `PdfPages` embeds its fonts when it closes, so it must keep the settings of its owner.
        pages = hasattr(fname, "get_pagecount")
        with matplotlib.rc_context({} if pages else {"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(fname, **options)


def new_figure(size: tuple[float, float], shown: bool = True, **options: Any) -> Figure:
    """An empty figure of this size in inches.

    If `shown`, pyplot holds it, so that it appears in a notebook or on `pyplot.show()`. One that
    is only written to a file is spared that.
    """
    options = {"figsize": size, "layout": "constrained"} | options
    if not shown:
        return PaperFigure(**options)
    from matplotlib import pyplot

    return pyplot.figure(FigureClass=PaperFigure, **options)


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (5.5, 3.6)) -> Axes:
    """The caller's axes, or else those of a new figure."""
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, or None for a new figure, got {ax!r}")
    return new_figure(size).subplots() if ax is None else ax


def add_clear_legend(ax: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    """A legend that covers no curve or band. If the axes have no room, they get some at the top."""
    style: dict[str, Any] = {"edgecolor": "none", "framealpha": 0.8}
    low, high = ax.get_ylim()
    box = ax.legend(handles, names, loc="best", fontsize=_SIZES[0], **style).get_window_extent()
    paths = [(line.get_transform(), line.get_path(), False) for line in ax.lines]
    paths += [(band.get_transform(), p, True) for band in ax.collections for p in band.get_paths()]
    # The layout may yet shrink the axes a little.
    near = box.padded(0.02 * ax.bbox.width)
    if ax.bbox.count_contains(box.corners()) == 4 and not any(
        place.transform_path(path).intersects_bbox(near, filled) for place, path, filled in paths
    ):
        return
    for size in _SIZES:
        columns = max(1, int(0.95 * ax.bbox.width / (1.1 * box.width * size / _SIZES[0])))
        legend = ax.legend(handles, names, loc="upper left", ncols=columns, fontsize=size, **style)
        share = legend.get_window_extent().height / ax.bbox.height + 0.05
        if share < (_MOST_FOR_A_LEGEND if size > _SIZES[-1] else 0.85):
            ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
            scale = ax.yaxis.get_transform()  # the axis need not be linear
            bottom, top, peak = scale.transform(np.array([low, high, ax.dataLim.y1]))
            # A band that left the axes at the top comes into view, unless that would undo a zoom.
            top = np.clip(peak, top, top + (top - bottom) / 2)
            top = bottom + (top - bottom) / (1 - share)
            ax.set_ylim(low, scale.inverted().transform(np.array([top]))[0])
            return
    ax.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=size, **style)


def save(figure: Any, path: PathLike) -> None:
    """Write a figure whole or not at all, in the format that the path's ending names."""
    ending = Path(path).suffix[1:].lower()
    form = checks.choice("picture format", ending, figure.canvas.get_supported_filetypes())
    options: dict[str, dict[str, Any]] = {
        "png": {"dpi": 120, "pil_kwargs": {"compress_level": 3}},
        "pdf": {"metadata": {"CreationDate": None}},  # so that the same figure gives the same file
    }
    with replacing(path) as file:
        figure.savefig(file, format=form, **options.get(form, {}))


def plain(text: object) -> str:
    """Text that matplotlib shows as typed, and never as mathematics."""
    return checks.printable(text).replace("$", r"\$")


def short(name: str, most: int = 36) -> str:
    """A name that is safe to print, cut to the room that a picture has for it."""
    name = checks.printable(name)
    return name if len(name) <= most else name[: most - 1] + "…"
