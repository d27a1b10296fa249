"""How the join maps a series to [0, 1] and cuts it into segments."""

import math
from typing import Any, NamedTuple

import numpy as np

from shapewatch.arguments import LARGEST_VALUE, as_series, check_sizes, real, whole
from shapewatch.filling import Filler
from shapewatch.kernels.arrays import Floats, Ints, Span

_DEVIATIONS = 1.5  # the default prominence, in standard deviations, as in the paper
_SOUND_SPANS = 3


class Scale(NamedTuple):
    """A series' range, and the prominence of its extrema in units of that range."""

    low: float
    high: float
    prominence: float

    def apply(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            mapped = (values - self.low) / (self.high - self.low)
        return mapped.clip(-LARGEST_VALUE, LARGEST_VALUE, out=mapped)


def measure_scale(
    values: Floats, given_range: list[float] | None, prominence: float | None
) -> Scale | None:
    """Take what is not given from the sound points. None if they are flat and no range is given."""
    sound = _sound_points(values)
    varies = len(sound) and sound.min() < sound.max()
    if not varies and not given_range:
        return None
    low, high = given_range or (float(sound.min()), float(sound.max()))
    if prominence is None:
        spread = float(Scale(low, high, 0).apply(sound).std()) if varies else 0
        prominence = _DEVIATIONS * spread or math.inf
    return Scale(low, high, prominence)


def _sound_points(values: Floats) -> Floats:
    """Leave out missing points and glitches, which would squeeze the rest into a sliver."""
    present: Floats = values[~np.isnan(values)]
    if not len(present):
        return present
    low, high = np.percentile(present, [1, 99])
    reach = _SOUND_SPANS * (high - low)
    return present[(low - reach <= present) & (present <= high + reach)] if reach else present


def check_prominence(prominence: Any) -> float:
    if not (checked := real("prominence", prominence)):
        raise ValueError("prominence must be above 0")
    return checked


def extrema(series: Any, prominence: float | None = None, *, fill: int = 0) -> Ints:
    """Return the positions of the major minima and maxima, which alternate.

    A major minimum is the lowest point of a stretch whose two ends are both at least `prominence`
    above it, in the series' own units. The default is the join's: 1.5 standard deviations.
    """
    from shapewatch.kernels.cpu.extrema.zigzag import RESTART, Zigzag, find_extrema

    given = as_series("series", series)
    check_sizes("series", given)
    values = Filler(whole("fill", fill, least=0)).settle(given.astype(np.float64), final=True)
    if prominence is not None:
        prominence = check_prominence(prominence)
    elif scale := measure_scale(values, None, None):
        values, prominence = scale.apply(values), scale.prominence
    found, _ = find_extrema(Span(values, 0), prominence or math.inf, Zigzag())
    return np.extract(found != RESTART, found)


class Segmenter:
    """Cuts a stream of mapped points into segments, from each extremum to the next but one."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        self.stop: int = state["stop"] if state else 0  # of the points seen
        self._zigzag: tuple[Any, ...] = tuple(state["zigzag"]) if state else ()
        self._recent: Ints = state["recent"] if state else np.empty(0, np.int64)

    def cut(self, points: Span, prominence: float) -> tuple[Ints, Ints]:
        """Take the next points; return the starts and lengths of the segments they confirm."""
        from shapewatch.kernels.cpu.extrema.zigzag import RESTART, Zigzag, find_extrema

        found, self._zigzag = find_extrema(points, prominence, Zigzag(*self._zigzag))
        found = np.concatenate((self._recent, found))
        self.stop, self._recent = points.stop, found[-2:].copy()
        first, middle, last = found[:-2], found[1:-1], found[2:]
        unbroken = (first != RESTART) & (middle != RESTART) & (last != RESTART)
        return first[unbroken], (last - first + 1)[unbroken]

    def unconfirmed(self) -> tuple[int, int] | None:
        """Return the start and length of the segment that ends if the series turns back now."""
        if len(self._recent) < 2 or self._recent.min() < 0:
            return None
        return int(self._recent[0]), self._zigzag[-1] - int(self._recent[0]) + 1

    def quiet(self) -> int:
        """Count the points since the last extremum, or since the start."""
        return self.stop - int(self._recent.max(initial=0))

    def state(self) -> dict[str, Any]:
        return {"stop": self.stop, "zigzag": list(self._zigzag), "recent": self._recent}
