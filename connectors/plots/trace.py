"""A series on an axis: its real times, and a line that keeps every spike."""

import datetime
import re
from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from shapewatch.arguments import as_series
from shapewatch.connectors.plots.style import AS_TEXT, INK, MUTED, PALE, one_line
from shapewatch.kernels.arrays import Floats, Ints
from shapewatch.times import GAP_FACTOR, Times, as_times, index_times

dates: Any = matplotlib.dates  # which has no type annotations

_BINS = 3000  # about two a pixel
# For ticks a year, month, day, hour, minute or second apart: each, the corner, and a round one.
_DATE_FORMATS = (
    ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"],
    ["", "%Y", "%Y", "%d %b %Y", "%d %b %Y", "%d %b %Y %H:%M"],
    ["", "%b %Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
)
_CLOCK_STEPS = [2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400]  # s
_DAY = np.timedelta64(1, "D")
_UNITS = {"M": 86_400e9, "m": 1e9, "f": 1}  # the axis counts days for dates, seconds for durations


class Trace:
    """The points of a series from position `first` on."""

    def __init__(self, series: Any, times: Any = None, *, first: int = 0, name: str = "") -> None:
        self.values = as_series("series", series)
        if not len(self.values):
            raise ValueError("series must hold the points that were searched, but is empty")
        self.first, self.stop = first, first + len(self.values)
        self.name = name or str(getattr(series, "name", None) or "")
        times = index_times(series) if times is None else times
        self._zone = getattr(times, "tz", None) or datetime.UTC
        self._kind = ""  # of the times' dtype; empty if the axis shows positions
        self._x: Floats | None = None
        if times is not None:
            self._take_times(as_times(times, len(self.values)))

    def _take_times(self, times: Times) -> None:
        """Let a stray time stand at the one before it. If many stray, positions serve better."""
        rising = np.fmax.accumulate(times)
        known = np.flatnonzero(np.isfinite(rising))
        if len(known) and np.mean(rising == times) > 0.9 and rising[-1] > rising[known[0]]:
            rising[: known[0]] = rising[known[0]]
            self._kind = times.dtype.kind
            origin = (np.datetime64(0, "s") - np.datetime64(dates.get_epoch())) / _DAY
            ticks = rising if self._kind == "f" else rising.view(np.int64)
            self._x = ticks / _UNITS[self._kind] + (origin if self._kind == "M" else 0)

    def extent(self) -> tuple[float, float]:
        """Return where the axis begins and ends."""
        left, right = self.x([self.first, self.stop - 1])
        return left, right if right > left else left + 1

    def x(self, positions: ArrayLike) -> Floats:
        """Return where positions lie on the axis."""
        inside = np.clip(positions, self.first, self.stop - 1)
        return np.asarray(inside if self._x is None else self._x[inside - self.first], float)

    def positions(self, x: Floats) -> Ints:
        """Return the first position at or after each place on the axis."""
        found = np.ceil(x) if self._x is None else self.first + np.searchsorted(self._x, x)
        return np.asarray(found, np.int64)

    def window(self, start: int, stop: int) -> Floats:
        points = self.values[max(start - self.first, 0) : max(stop - self.first, 0)]
        return np.where(np.isfinite(points), points, np.nan).astype(float, copy=False)

    def holds(self, starts: Ints, stops: Ints) -> Any:
        """Tell which windows can be shown; refuse those that the series is too short to have."""
        if len(stops) and stops.max() > self.stop:
            raise ValueError(
                f"series must be the one that was searched: it ends at {self.stop:,}, "
                f"and the result reaches {stops.max():,}"
            )
        return starts >= self.first

    def draw(self, ax: Axes, start: int, stop: int, color: Any = INK, width: float = 0.7) -> None:
        """Draw the points from `start` to `stop`, with breaks at missing points and gaps."""
        start, stop = max(start, self.first), min(stop, self.stop)
        y = self.window(start, stop)
        if len(y) <= 2 * _BINS:
            x = self.x(np.arange(start, stop))
        else:
            left, right = self.x([start, stop - 1])
            edges = self.positions(np.linspace(left, right, _BINS, endpoint=False))
            edges = np.unique(np.clip(edges, start, stop - 1))
            x = self.x(edges).repeat(2)
            ends = [extreme.reduceat(y, edges - start) for extreme in (np.fmin, np.fmax)]
            y = np.column_stack(ends).ravel()
            distinct = np.column_stack((np.ones(len(edges), bool), ends[0] != ends[1])).ravel()
            x, y = x[distinct], y[distinct]
        if (steps := np.diff(x)).any():
            gaps = 1 + np.flatnonzero(steps > GAP_FACTOR * np.median(steps[steps > 0]))
            x, y = np.insert(x, gaps, x[gaps]), np.insert(y, gaps, np.nan)
        ax.plot(x, y, color=color, linewidth=width, solid_joinstyle="round")
        # A point with no neighbour makes no line, so it gets a dot.
        linked = np.pad(np.isfinite(np.diff(y)), 1)
        alone = np.isfinite(y) & ~linked[:-1] & ~linked[1:]
        if alone.any():
            ax.plot(x[alone], y[alone], ".", color=color, markersize=3)

    def overview(self, ax: Axes) -> None:
        """Draw the whole series, and label both axes."""
        self.draw(ax, self.first, self.stop, PALE)
        ax.margins(y=0.06)
        ax.set_xlim(self.extent())
        self.scale(ax)
        ax.set_ylabel(one_line(self.name), **AS_TEXT)
        if self._kind in ("", "f"):
            ax.set_xlabel("time" if self._kind else "position", color=MUTED, loc="right")

    def scale(self, ax: Axes, ticks: int = 9) -> None:
        """Give the horizontal axis about so many ticks, in the series' own times."""
        if self._kind == "M":
            locator = dates.AutoDateLocator(self._zone, minticks=ticks // 2 + 1, maxticks=ticks + 2)
            ax.xaxis_date(self._zone)
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(_DateLabels(locator, self._zone))
            return
        ax.xaxis.set_major_locator(
            ticker.MaxNLocator(ticks, integer=not self._kind, steps=[1, 2, 5])
        )
        if self._kind == "m":
            least = np.ptp(ax.get_xlim()) / ticks
            if 1 < least < _CLOCK_STEPS[-1]:
                step = next(step for step in _CLOCK_STEPS if step >= least)
                ax.xaxis.set_major_locator(ticker.MultipleLocator(step))
            ax.xaxis.set_major_formatter(_duration)
        else:
            ax.xaxis.set_major_formatter("{x:,.12g}")


class _DateLabels(matplotlib.dates.ConciseDateFormatter):
    """Labels whose corner holds for every tick, where matplotlib's is the date of the last."""

    def __init__(self, locator: ticker.Locator, zone: datetime.tzinfo) -> None:
        dates.ConciseDateFormatter.__init__(self, locator, zone, *_DATE_FORMATS)
        self._zone = zone
        self._years = ""  # of the ticks, if these name their days

    def format_ticks(self, values: Any) -> list[str]:
        labels: list[str] = dates.ConciseDateFormatter.format_ticks(self, values)
        self._years = ""
        if any(re.search("[A-Za-z]", label) for label in labels):
            years = (dates.num2date(values[at], self._zone).year for at in (0, -1))
            self._years = " to ".join(map(str, dict.fromkeys(years)))
        return labels

    def get_offset(self) -> str:
        corner: str = dates.ConciseDateFormatter.get_offset(self)
        return corner and (self._years or corner)


def _duration(seconds: float, _: Any) -> str:
    minutes, rest = divmod(round(abs(seconds), 6), 60)
    clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:09.6f}".rstrip("0").rstrip(".")
    return "−" * int(seconds < 0) + clock
