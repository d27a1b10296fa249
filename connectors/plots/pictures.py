"""One picture for each kind of result."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import ConnectionPatch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from shapewatch.connectors.plots.canvas import (
    CLOSE_UPS,
    NUMBERED,
    Canvas,
    Mark,
    draw_close_up,
    draw_marks,
    lower_half,
    open_canvas,
    set_caption,
)
from shapewatch.connectors.plots.style import AS_TEXT, DARK, MUTED, color, counted, one_line
from shapewatch.connectors.plots.trace import Trace
from shapewatch.kernels.arrays import Floats, Ints
from shapewatch.operators.alerts import Alerts
from shapewatch.operators.discords import Discords
from shapewatch.operators.match import Matches
from shapewatch.operators.pairs import Pairs
from shapewatch.regimes import Snippets

_SERIES_HEIGHT, _MAP_HEIGHT = 2.2, 1.5  # inches
_MAP_COLUMNS = 220
_MOST_RUNS = 300  # in the band of regimes
_MOST_SHAPES = 6
_LAID_OVER: dict[str, Any] = {"color": DARK, "ls": "--", "lw": 0.9}


def _marked_series(
    ax: Axes | None,
    title: str,
    trace: Trace,
    marks: list[Mark],
    below: float = 0,
    close_ups: int = CLOSE_UPS,
) -> Canvas:
    """Draw a series and its marks, over an empty strip `below` inches high and empty close-ups."""
    heights = [_SERIES_HEIGHT, below] if below else [_SERIES_HEIGHT]
    canvas = open_canvas(ax, title, heights, min(len(marks), close_ups))
    upper = canvas.strips[0]
    trace.overview(upper)
    draw_marks(upper, trace, marks)
    for lower in canvas.strips[1:]:
        lower.sharex(upper)
        lower.set_xlabel(upper.get_xlabel(), color=MUTED, loc="right")
        upper.set_xlabel("")
        upper.tick_params(labelbottom=False)
        upper.xaxis.offsetText.set_visible(False)
    return canvas


def draw_discords(result: Discords, trace: Trace, ax: Axes | None) -> Figure:
    """The best discords on the series, over a map of every row, over close-ups."""
    lengths, rows_each = np.unique(result.length, return_counts=True)
    best = result.best(int(np.clip(rows_each.max(initial=0), 3, NUMBERED)))
    rows = np.flatnonzero(trace.holds(best.start, best.start + best.length))
    marks = [
        Mark(best.start[at], best.start[at] + best.length[at], color(at), f"{at + 1}")
        for at in rows
    ]
    title = "No discords"
    if len(lengths):
        span = f"s {lengths[0]:,} to {lengths[-1]:,}" if len(lengths) > 1 else f" {lengths[0]:,}"
        title = f"The most unusual stretches, at length{span}"
    below = _MAP_HEIGHT if len(lengths) > 1 else 0
    figure, strips, close_ups = _marked_series(ax, title, trace, marks, below)
    if len(strips) > 1:
        _draw_map(strips[1], result, trace)
    for panel, mark, at in zip(close_ups, marks, rows, strict=False):
        caption = f"length {best.length[at]:,}, distance {best.distance[at]:.3g}"
        draw_close_up(panel, trace, mark, caption)
    return figure


def _draw_map(ax: Axes, result: Discords, trace: Trace) -> None:
    lengths, rows = np.unique(result.length, return_inverse=True)
    edges = np.linspace(*trace.extent(), _MAP_COLUMNS + 1)
    first, last = (
        np.searchsorted(edges[1:-1], trace.x(at))
        for at in (result.start, result.start + result.length - 1)
    )
    scores = np.where(result.start >= trace.first, result.distance / np.sqrt(result.length), np.nan)
    grid = np.full((len(lengths), _MAP_COLUMNS), np.nan)
    for step in range((last - first).max() + 1):
        np.fmax.at(grid, (rows, np.minimum(first + step, last)), scores)
    ax.set_facecolor("#f4f6f8")
    centres = (edges[1:] + edges[:-1]) / 2
    mesh = ax.pcolormesh(centres, lengths, grid, cmap="magma_r", rasterized=True)
    low, high = mesh.get_clim()
    mesh.set_clim(max(low - 0.25 * (high - low), 0), high)  # the palest would not show
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    ax.set_ylabel("length")
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.01, 0, 0.012, 1)))
    bar.set_label("distance / √length", size=8, color=MUTED)
    bar.ax.tick_params(labelsize=8, length=0, labelcolor=MUTED)
    bar.ax.spines[:].set_visible(False)


def draw_matches(result: Matches, trace: Trace, ax: Axes | None) -> Figure:
    """The occurrences on the series, over the best ones with their query laid on them."""
    named = result.query is not None
    queries = result.options["query"] if named else {"": result.options["query"]}
    names = result.query if result.query is not None else np.full(len(result), "")
    found = []  # each query's best comes before any second best
    for number, (name, query) in enumerate(queries.items()):
        rows = np.flatnonzero(names == name)
        shown = trace.holds(result.start[rows], result.start[rows] + len(query))
        found += [(rank, number, rows[rank], name) for rank in np.flatnonzero(shown)]
    found.sort()
    marks = [
        Mark(
            start := result.start[row],
            start + len(queries[name]),
            color(number),
            f"{rank + 1}" * (at < NUMBERED),
        )
        for at, (rank, number, row, name) in enumerate(found)
    ]
    title = counted(len(result), "occurrence")
    title += f" of {len(queries)} queries" if len(queries) > 1 else " of the query"
    figure, _, close_ups = _marked_series(ax, title, trace, marks)
    for panel, mark, (_, _, row, name) in zip(close_ups, marks, found, strict=False):
        draw_close_up(panel, trace, mark, f"distance {result.distance[row]:.3g}", context=0)
        shape = np.asarray(queries[name], float)
        if result.options["normalize"]:
            shape = _scaled_like(shape, trace.window(mark.start, mark.stop))
        panel.plot(trace.x(np.arange(mark.start, mark.stop)), shape, **_LAID_OVER)
    if close_ups:
        keys = {
            one_line(name, 24): {"color": color(at), "lw": 2} for at, name in enumerate(queries)
        }
        laid = "query, scaled to fit" if result.options["normalize"] else "query"
        keys = dict(list(keys.items())[: NUMBERED * named])
        _draw_key(figure, keys | {laid: _LAID_OVER})
    return figure


def _scaled_like(shape: Floats, window: Floats) -> Floats:
    shape = shape - shape.mean()
    return np.asarray(np.nanmean(window) + shape * np.nanstd(window) / shape.std())


def _draw_key(figure: Figure, lines: dict[str, dict[str, Any]]) -> None:
    handles = [Line2D([], [], **line) for line in lines.values()]
    blanks = ["."] * len(lines)  # older versions of matplotlib hide a label that starts with _
    key = figure.legend(
        handles, blanks, loc="outside lower right", ncols=6, frameon=False, fontsize=8
    )
    for text, label in zip(key.get_texts(), lines, strict=True):
        text.set(text=label, **AS_TEXT)


def draw_snippets(result: Snippets, trace: Trace, ax: Axes | None) -> Figure:
    """The snippets on the series, over a band of their regimes, over their shapes."""
    length = result.shapes.shape[1] if len(result) else 1
    rows = np.flatnonzero(trace.holds(result.start, result.start + length))
    marks = [Mark(result.start[at], result.start[at] + length, color(at), f"{at}") for at in rows]
    title = counted(len(result), "typical shape")
    title += f" of {length:,} points, and when each runs" * bool(len(result))
    below = 0.25 + 0.12 * min(len(result), NUMBERED) if marks else 0
    figure, strips, close_ups = _marked_series(ax, title, trace, marks, below, _MOST_SHAPES)
    if len(strips) > 1:
        _draw_regimes(strips[1], result, trace)
    elif marks:
        band = strips[0].inset_axes((0, 0, 1, 0.08), sharex=strips[0])
        _draw_regimes(band, result, trace)
        band.set_axis_off()
    for panel, mark, at in zip(close_ups, marks, rows, strict=False):
        draw_close_up(panel, trace, mark, f"covers {result.fraction[at]:.0%}", context=0)
        if panel is not close_ups[0]:
            panel.sharey(close_ups[0])
    if close_ups:
        close_ups[0].autoscale(axis="y")
    return figure


def _draw_regimes(ax: Axes, result: Snippets, trace: Trace) -> None:
    length = result.shapes.shape[1]
    runs = result.regimes(max(length, result.windows // _MOST_RUNS))
    # A window stands at its middle, so that a change shows where it happens in the series.
    starts, ends = (trace.x(edge + length // 2) for edge in (runs.start, runs.end))
    for number in range(len(result)):
        own = runs.snippet == number
        spans = list(zip(starts[own], (ends - starts)[own], strict=True))
        ax.broken_barh(spans, (number - 0.42, 0.84), color=color(number), lw=0)
    ax.set_ylim(len(result) - 0.5, -0.5)
    ax.set_yticks(range(0, len(result), 1 + len(result) // (NUMBERED + 1)))
    ax.tick_params(axis="y", length=0)
    ax.set_ylabel("regime")


def draw_pairs(result: Pairs, a: Trace, b: Trace, ax: Axes | None) -> Figure:
    """Both series with their pairs linked, over the best pairs laid on each other."""
    starts = (result.a_start, result.b_start)
    held = [trace.holds(at, at + result.length) for trace, at in zip((a, b), starts, strict=True)]
    rows = np.flatnonzero(held[0] & held[1])[:NUMBERED]
    title = counted(len(result), "shared stretch", "es")
    title += f", the best {len(rows)} linked" * (0 < len(rows) < len(result))
    figure, strips, close_ups = open_canvas(ax, title, [1.9, 1.9], min(len(rows), CLOSE_UPS))
    if ax is not None:
        strips.append(lower_half(ax))
    marks = [
        [Mark(at[row], at[row] + result.length[row], color(row), f"{row + 1}") for row in rows]
        for at in starts
    ]
    for strip, trace, side in zip(strips, (a, b), "ab", strict=True):
        trace.overview(strip)
        strip.set_ylabel(one_line(f"{side}: {trace.name}" if trace.name else side, 32), **AS_TEXT)
    strips[0].set_xlabel("")
    for label in strips[0].get_xticklabels():  # the links pass behind them
        label.set_path_effects([withStroke(linewidth=4, foreground=figure.get_facecolor())])
    draw_marks(strips[0], a, marks[0])
    draw_marks(strips[1], b, [mark._replace(number="") for mark in marks[1]])
    for upper, lower in zip(*marks, strict=True):
        link = ConnectionPatch(
            (upper.middle(a), 0),
            (lower.middle(b), 1),
            strips[0].get_xaxis_transform(),
            strips[1].get_xaxis_transform(),
            color=upper.color,
            linewidth=1.2,
            in_layout=False,
            zorder=-1,
        )
        figure.add_artist(link)
    for panel, row, *pair in zip(close_ups, rows, *marks, strict=False):
        for trace, mark, span in zip((a, b), pair, result.ranges, strict=True):
            low, high = span or (0, 1)
            line = {"color": mark.color, "lw": 1.5} if trace is a else _LAID_OVER
            panel.plot((trace.window(mark.start, mark.stop) - low) / (high - low), **line)
        panel.margins(x=0)
        set_caption(
            panel, pair[0], f"length {result.length[row]:,}, distance {result.distance[row]:.3g}"
        )
    if close_ups:
        close_ups[0].set_ylabel("share of range")
        _draw_key(figure, {"a": {"color": MUTED, "lw": 1.5}, "b": _LAID_OVER})
    return figure


def draw_alerts(result: Alerts, trace: Trace, ax: Axes | None) -> Figure:
    """The alerts on the series, over the strongest with the moment at which each was raised."""
    rows = np.flatnonzero(trace.holds(result.start, result.end))
    rows = _strongest_first(result, rows)
    marks = [
        Mark(result.start[row], result.end[row], color(0), f"{row + 1}" * (rank < NUMBERED))
        for rank, row in enumerate(rows)
    ]
    figure, _, close_ups = _marked_series(ax, counted(len(result), "alert"), trace, marks)
    strongest = sorted(zip(marks[:CLOSE_UPS], rows, strict=False))
    for panel, (mark, row) in zip(close_ups, strongest, strict=False):
        context = max(2, 100 / (mark.stop - mark.start))
        draw_close_up(
            panel, trace, mark, f"{result.cause[row]}, score {result.score[row]:.3g}", context
        )
        panel.axvline(float(trace.x(result.at[row])), **_LAID_OVER)
    if close_ups:
        _draw_key(
            figure, {"odd window": {"color": color(0), "lw": 1.5}, "alert raised": _LAID_OVER}
        )
    return figure


def _strongest_first(result: Alerts, rows: Ints) -> Ints:
    """Let shapes and the other causes take turns, as only the others' scores have units."""
    strength = result.score[rows] / np.sqrt(result.end[rows] - result.start[rows])
    rows = rows[np.argsort(-strength, kind="stable")]
    is_shape = result.cause[rows] == "shape"
    rank = np.where(is_shape, np.cumsum(is_shape), np.cumsum(~is_shape))
    return np.asarray(rows[np.lexsort((is_shape, rank))])
