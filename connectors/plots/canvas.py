"""The panels of a picture, and the marks and close-ups that all pictures are made of."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import pyplot, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from shapewatch.connectors.plots.style import AS_TEXT, SETTINGS, one_line
from shapewatch.connectors.plots.trace import Trace

CLOSE_UPS = 4
NUMBERED = 10

_WIDTH, _CLOSE_UP_HEIGHT, _TITLE_HEIGHT = 10, 1.9, 0.4  # inches
_SHADES = 1500  # places across the axis at which a window may be shaded
_TRACED = 50  # windows whose points are drawn again in colour


class Canvas(NamedTuple):
    figure: Figure
    strips: list[Axes]  # as wide as the figure; only the first if the user gave the axes
    close_ups: list[Axes]


def open_canvas(ax: Axes | None, title: str, heights: Sequence[float], close_ups: int) -> Canvas:
    """Lay out strips of these heights over a row of close-ups, or take the user's axes alone."""
    if ax is not None:
        figure = ax.figure
        return Canvas(figure if isinstance(figure, Figure) else figure.figure, [ax], [])
    rows = [*heights, *[_CLOSE_UP_HEIGHT] * bool(close_ups)]
    with rc_context(SETTINGS):
        figure = pyplot.figure(figsize=(_WIDTH, sum(rows) + _TITLE_HEIGHT), layout="constrained")
        figure.suptitle(title, x=0.006, ha="left", size=12, weight="bold", **AS_TEXT)
        grid = figure.add_gridspec(len(rows), max(close_ups, 1), height_ratios=rows)
        strips = [figure.add_subplot(grid[row, :]) for row in range(len(heights))]
        return Canvas(figure, strips, [figure.add_subplot(grid[-1, at]) for at in range(close_ups)])


def lower_half(ax: Axes) -> Axes:
    """Shrink axes to their upper half, and return new ones below."""
    if place := ax.get_subplotspec():
        halves = place.subgridspec(2, 1)
        ax.set_subplotspec(halves[0])
        return ax.figure.add_subplot(halves[1])
    left, bottom, width, height = ax.get_position().bounds
    ax.set_position((left, bottom + 0.6 * height, width, 0.4 * height))
    return ax.figure.add_axes((left, bottom, width, 0.4 * height))


class Mark(NamedTuple):
    """A window that a result points at."""

    start: int
    stop: int
    color: str
    number: str = ""

    def middle(self, trace: Trace) -> float:
        return float(trace.x([self.start, self.stop - 1]).mean())


def draw_marks(ax: Axes, trace: Trace, marks: Sequence[Mark]) -> None:
    """Shade windows on the overview, best first, wide enough to be seen in any series."""
    left, right = trace.extent()
    least = (right - left) / 250
    places = np.linspace(left, right, _SHADES)
    taken = np.zeros(_SHADES, bool)  # by a better window, as mixed shades turn to mud
    for color in dict.fromkeys(mark.color for mark in marks):
        spans = trace.x([(mark.start, mark.stop - 1) for mark in marks if mark.color == color])
        spans += np.outer(np.maximum(least - np.diff(spans).ravel(), 0), [-0.5, 0.5])
        # Thousands of windows become a few runs.
        opened = np.searchsorted(np.sort(spans[:, 0]), places, "right")
        covered = ~taken & (opened > np.searchsorted(np.sort(spans[:, 1]), places))
        taken |= covered
        across = ax.get_xaxis_transform()
        ax.fill_between(places, 0, 1, covered.tolist(), transform=across, fc=color, alpha=0.2, lw=0)
    numbered = [mark for mark in marks if mark.number]
    for mark in reversed(marks if len(marks) <= _TRACED else numbered):
        trace.draw(ax, mark.start, mark.stop, mark.color, width=1.1)
    _draw_numbers(ax, trace, sorted(numbered))


def _draw_numbers(ax: Axes, trace: Trace, marks: Sequence[Mark]) -> None:
    """Put badges above marks that are in order, moved apart but not past the axis' end."""
    left, right = trace.extent()
    room = (right - left) / 50
    above = ax.get_xaxis_transform() + ScaledTranslation(0, 10 / 72, ax.figure.dpi_scale_trans)
    place = -np.inf
    for at, mark in enumerate(marks):
        middle = mark.middle(trace)
        place = min(max(place + room, middle), right - room * (len(marks) - 1 - at))
        ax.annotate(
            mark.number,
            (middle, 1),
            (place, 1),
            ax.get_xaxis_transform(),
            above,
            arrowprops={"arrowstyle": "-", "color": mark.color, "shrinkA": 0, "shrinkB": 0},
            ha="center",
            va="center",
            size=7,
            weight="bold",
            color="white",
            bbox={"boxstyle": "circle,pad=0.25", "fc": mark.color, "lw": 0},
            annotation_clip=False,
        )


def draw_close_up(ax: Axes, trace: Trace, mark: Mark, caption: str, context: float = 1.5) -> None:
    """Draw a window with `context` times its length on either side."""
    around = round(context * (mark.stop - mark.start))
    trace.draw(ax, mark.start - around, mark.stop + around, width=0.9)
    trace.draw(ax, mark.start, mark.stop, mark.color, width=1.5)
    ax.axvspan(*trace.x([mark.start, mark.stop - 1]), color=mark.color, alpha=0.08, lw=0)
    ax.margins(x=0)
    trace.scale(ax, ticks=3)
    set_caption(ax, mark, caption)


def set_caption(ax: Axes, mark: Mark, caption: str) -> None:
    text = one_line(f"{mark.number}  {caption}".strip())
    ax.set_title(text, loc="left", size=8, color=mark.color, weight="bold", **AS_TEXT)
