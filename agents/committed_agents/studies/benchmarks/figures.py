"""A benchmark's figures: aggregates, a performance profile, scores by tag and learning curves."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from committed_agents.results.plots import draw_band, style_of, wrapped
from committed_agents.results.statistics import Estimate
from committed_agents.studies.benchmarks import aggregates
from committed_agents.studies.benchmarks.records import Record
from committed_agents.studies.benchmarks.result import (
    BOTH,
    BenchmarkResult,
    by_tag,
    final_scores,
    marked,
)
from committed_gym.drawing.figures import new_figure
from committed_gym.utils.checks import Floats

_Track = Mapping[str, Sequence[Record]]
_Styles = Mapping[str, Mapping[str, Any]]

# The last threshold lies just under 1, as no clipped score is above 1.
_THRESHOLDS = np.linspace(0, 1, 101).clip(1e-6, 1 - 1e-6)
_WIDTH = 4.6
# Ten colours are hard to tell apart, so each agent has a shape too.
_MARKERS = "osD^vPX<>*h"


def figures(result: BenchmarkResult, shares: Floats) -> Iterator[tuple[str, Figure]]:
    """Each figure under its name. `shares` says how much of the budget each checkpoint is."""
    tracks = {track: _marked(result.on(track)) for track in result.tracks if track != BOTH}
    if not (tracks := {track: agents for track, agents in tracks.items() if agents}):
        return
    names = dict.fromkeys(name for agents in tracks.values() for name in agents)
    styles = {
        name: style_of(index) | {"marker": _MARKERS[index % len(_MARKERS)], "markersize": 4.5}
        for index, name in enumerate(names)
    }
    yield "aggregates", _aggregates(tracks, styles)
    yield "profile", _profile(tracks, styles)
    yield "tags", _tags(tracks, styles)
    if result.records:  # of the baselines, only the last returns are stored
        trained = {marked(name, held[0].sees_state) for name, held in result.records.items()}
        own = {t: {n: held[n] for n in held if n in trained} for t, held in tracks.items()}
        yield "learning", _learning(own, {n: styles[n] for n in styles if n in trained}, shares)


def _marked(agents: _Track) -> _Track:
    """The best first, as its line is, and under the names that tables show."""
    order = sorted(agents, key=lambda name: -aggregates.mean(final_scores(agents[name])).value)
    return {marked(name, agents[name][0].sees_state): agents[name] for name in order}


def _aggregates(tracks: Mapping[str, _Track], styles: _Styles) -> Figure:
    heights = [len(agents) + 1 for agents in tracks.values()]
    figure = new_figure((9, 0.28 * sum(heights) + 0.75 * len(tracks)), shown=False)
    grid = figure.subplots(len(tracks), 2, squeeze=False, sharey="row", height_ratios=heights)
    metrics = {"mean": aggregates.mean, "interquartile mean": aggregates.interquartile_mean}
    for axes, (track, agents) in zip(grid, tracks.items(), strict=True):
        scores = {name: final_scores(held) for name, held in agents.items()}
        order = list(scores)[::-1]
        for ax, (title, metric) in zip(axes, metrics.items(), strict=True):
            for place, name in enumerate(order):
                _point(ax, metric(scores[name]), place, styles[name])
            ax.set_yticks(range(len(order)), list(map(_label, order)))
            ax.set(xlim=(-0.03, 1.03), ylim=(-0.7, len(order) - 0.3), xlabel=f"{title} score")
            _tidy(ax, track, agents)
    return figure


def _profile(tracks: Mapping[str, _Track], styles: _Styles) -> Figure:
    figure, axes = _panels(tracks, styles, 3.2)
    for ax, agents in zip(axes, tracks.values(), strict=True):
        for name, held in agents.items():
            shares = aggregates.profile(final_scores(held), _THRESHOLDS)
            _band(ax, _THRESHOLDS, shares, {**styles[name], "markevery": 20}, len(agents))
        ax.set(xlabel="score τ", ylabel="share of runs that score above τ", ylim=(-0.03, 1.03))
    return figure


def _tags(tracks: Mapping[str, _Track], styles: _Styles) -> Figure:
    scores = {t: {n: by_tag(held) for n, held in agents.items()} for t, agents in tracks.items()}
    rows = max(sum(map(len, by_agent.values())) for by_agent in scores.values())
    figure, axes = _panels(tracks, styles, max(3.2, 1.2 + 0.085 * rows))
    for ax, by_agent in zip(axes, scores.values(), strict=True):
        for index, (name, tags) in enumerate(by_agent.items()):
            shift = 0.8 * ((index + 0.5) / len(by_agent) - 0.5)
            for place, (_, estimate) in enumerate(tags.values()):
                _point(ax, estimate, place + shift, styles[name])
        ax.set_yticks(range(len(tags)), [f"{tag} ({count})" for tag, (count, _) in tags.items()])
        for place in range(0, len(tags), 2):
            ax.axhspan(place - 0.5, place + 0.5, color="0.95", lw=0, zorder=0)
        ax.set(xlim=(-0.03, 1.03), ylim=(len(tags) - 0.5, -0.5), xlabel="mean score")
        ax.grid(visible=False, axis="y")
    return figure


def _learning(tracks: Mapping[str, _Track], styles: _Styles, shares: Floats) -> Figure:
    figure, axes = _panels(tracks, styles, 3.2)
    for ax, agents in zip(axes, tracks.values(), strict=True):
        for name, held in agents.items():
            curve = aggregates.curve(np.stack([record.scores for record in held], axis=1))
            _band(ax, shares, curve, styles[name], len(agents))
        ax.set(xscale="log", xlabel="share of the budget", ylabel="mean score", ylim=(-0.03, 1.03))
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def _panels(tracks: Mapping[str, _Track], styles: _Styles, height: float) -> tuple[Figure, Any]:
    """A panel for each track, and one legend beside them."""
    labels = list(map(_label, styles))
    longest = max(len(line) for label in labels for line in label.splitlines())
    size = _WIDTH * len(tracks) + 0.7 + 0.07 * longest, max(height, 0.4 * len(styles))
    figure = new_figure(size, shown=False)
    axes = figure.subplots(1, len(tracks), squeeze=False)[0]
    for ax, (track, agents) in zip(axes, tracks.items(), strict=True):
        _tidy(ax, track, agents)
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, labels, loc="outside right upper", fontsize="small", frameon=False)
    return figure, axes


def _tidy(ax: Axes, track: str, agents: _Track) -> None:
    count = len(next(iter(agents.values())))
    ax.set_title(f"{track} track, {count} task{'s' * (count > 1)}", fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)


def _point(ax: Axes, estimate: Estimate, place: float, style: Mapping[str, Any]) -> None:
    ends, color = [estimate.low, estimate.high], style["color"]
    ax.plot(ends, [place, place], color=color, lw=4, alpha=0.4, solid_capstyle="butt")
    ax.plot(estimate.value, place, **style)


def _band(
    ax: Axes, along: Floats, estimate: Estimate, style: Mapping[str, Any], lines: int
) -> None:
    ax.plot(along, estimate.value, **style)
    draw_band(ax, along, estimate, style["color"], alpha=min(0.2, 0.9 / lines))


def _label(name: str) -> str:
    return wrapped(name) or " "
