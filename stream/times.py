"""Times: they label points and reveal gaps, but never move a point."""

import datetime
import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from shapewatch.events import Time
from shapewatch.kernels.arrays import Floats, Ints
from shapewatch.ring import Ring

Times = NDArray[Any]  # datetime64[ns] (UTC if they had a zone), timedelta64[ns] or float64

GAP_FACTOR = 10
GAP_MEMORY = 64  # positive steps whose median is the usual step
_STEPS_AT_ONCE = 4096
_DTYPES = frozenset(map(np.dtype, ("float64", "datetime64[ns]", "timedelta64[ns]")))
_NANOSECOND = np.timedelta64(1, "ns")


def as_times(times: Any, count: int) -> Times:
    """Return `count` times as one of the three dtypes of `Times`."""
    if type(times) is np.ndarray and times.shape == (count,) and times.dtype in _DTYPES:
        return times
    array = np.atleast_1d(getattr(times, "values", times))  # pandas gives zoned times as UTC
    if array.shape != (count,):
        raise ValueError(f"times must hold one time for each of {count} values, not {array.shape}")
    if array.dtype == object:
        array = np.array([_as_numpy_time(time) for time in array])
    if array.dtype.kind in "Mm":
        nanoseconds = array.astype(f"{array.dtype.kind}8[ns]", copy=False)
        if array.dtype != nanoseconds.dtype and _overflowed(array, nanoseconds):
            raise ValueError("times must lie between the years 1678 and 2262")
        return nanoseconds
    if array.dtype.kind not in "iuf":
        raise TypeError(f"times must be dates, durations or numbers, not {array[:1].tolist()}")
    if array.dtype.kind != "f" and count and array.max() > 2**53:
        raise ValueError("times above 2**53 would be rounded; pass them as datetime64[ns]")
    return array.astype(np.float64, copy=False)


def plain_time(time: Any, dtype: np.dtype[Any]) -> Any:
    """Return one time as `as_times` would, if it plainly fits `dtype`; else None."""
    if isinstance(time, np.datetime64 | np.timedelta64):
        fits = time.dtype.kind == dtype.kind and time.astype(dtype).astype(time.dtype) == time
        return time if fits else None
    if isinstance(time, datetime.datetime):
        return _as_numpy_time(time) if dtype.kind == "M" and 1678 < time.year < 2262 else None
    is_exact = isinstance(time, float) or (type(time) is int and abs(time) <= 2**53)
    return time if is_exact and dtype.kind == "f" else None


def _as_numpy_time(time: Any) -> Any:
    if hasattr(time, "to_numpy"):
        return time.to_numpy()
    if isinstance(time, datetime.datetime) and time.tzinfo:
        time = time.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(time, datetime.date):
        return np.datetime64(time)
    return np.timedelta64(time) if isinstance(time, datetime.timedelta) else time


def _overflowed(times: Times, nanoseconds: Times) -> bool:
    return bool(np.any(nanoseconds.astype(times.dtype).view(np.int64) != times.view(np.int64)))


def index_times(series: Any) -> Any:
    """Return a pandas Series' index if it holds times, else None."""
    index = getattr(series, "index", None)
    return index if getattr(getattr(index, "dtype", None), "kind", "") in ("M", "m") else None


def unknown_times(count: int, dtype: np.dtype[Any]) -> Times:
    return np.full(count, np.nan if dtype.kind == "f" else "NaT", dtype)


class Clock:
    """The times of a feed's points. A point pushed without one has NaT or NaN."""

    def __init__(self, dtype: np.dtype[Any], start: int) -> None:
        self.ring = Ring(dtype, start)
        self.disordered = 0  # times that repeated or went backward
        self.gaps: dict[int, float] = {}  # the step that led to each position after a gap
        self._last = unknown_times(1, dtype)
        self._steps: Floats = np.empty(0)

    def append(self, times: Times) -> None:
        """Add all the times or, if interrupted, none."""
        before = self._last, self._steps, self.disordered, self.ring.stop
        try:
            self._examine(times)
            self.ring.append(times)
        except BaseException:
            self._last, self._steps, self.disordered, self.ring.stop = before
            raise

    def _examine(self, times: Times) -> None:
        both = np.concatenate((self._last, times))
        steps = both[1:] - both[:-1]  # NaN beside an unknown time, which is then no gap
        if steps.dtype.kind == "m":
            steps = steps / _NANOSECOND
        if not self._take_usual(steps):
            self.disordered += int(np.count_nonzero(steps <= 0))
            forward = np.flatnonzero(steps > 0)
            for first in range(0, len(forward), _STEPS_AT_ONCE):
                block = forward[first : first + _STEPS_AT_ONCE]
                self._find_gaps(steps[block], self.ring.stop + block)
        self._last = both[-1:].copy()

    def _take_usual(self, steps: Floats) -> bool:
        """Take a few steps cheaply, if all go forward and none can be a gap."""
        if len(steps) > GAP_MEMORY or len(self._steps) < GAP_MEMORY:
            return False
        recent = np.concatenate((self._steps, steps))
        ordered = recent.copy()
        ordered.sort()  # NaN goes last; no 64 of these have a median below the 32nd
        if not (ordered[0] > 0 and ordered[-1] <= GAP_FACTOR * ordered[GAP_MEMORY // 2 - 1]):
            return False
        self._steps = recent[-GAP_MEMORY:]
        return True

    def _find_gaps(self, steps: Floats, positions: Ints) -> None:
        known = len(self._steps)
        recent = np.concatenate((self._steps, steps))
        self._steps = recent[-GAP_MEMORY:].copy()
        long = known + np.flatnonzero(steps > GAP_FACTOR * recent.min())
        if not len(long):
            return
        early, later = long[(long > 0) & (long < GAP_MEMORY)], long[long >= GAP_MEMORY]
        usual = [np.median(recent[:index]) for index in early]
        if len(later):
            usual.extend(np.median(sliding_window_view(recent, GAP_MEMORY)[later - GAP_MEMORY], 1))
        long = long[long > 0]
        unit = 1 if self.ring.dtype.kind == "f" else 1e9
        for index in long[recent[long] > GAP_FACTOR * np.array(usual)]:
            self.gaps[int(positions[index - known])] = float(recent[index] / unit)

    def release(self, before: int) -> None:
        self.ring.release(before)
        if self.gaps and next(iter(self.gaps)) < before:
            self.gaps = {at: step for at, step in self.gaps.items() if at >= before}

    def at(self, positions: Ints) -> Times:
        return self.ring.view()[positions - self.ring.start]

    def state(self) -> dict[str, Any]:
        return {
            "start": self.ring.start,
            "times": self.ring.view(),
            "disordered": self.disordered,
            "gaps": list(self.gaps.items()),
            "last": self._last,
            "steps": self._steps,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Clock":
        clock = cls(state["times"].dtype, state["start"])
        clock.ring.append(state["times"])
        clock.disordered, clock.gaps = state["disordered"], dict(state["gaps"])
        clock._last, clock._steps = state["last"], state["steps"]
        return clock


def as_event_time(time: Any) -> Time | None:
    """Return an item of `Times` as an event holds it: None if unknown."""
    if isinstance(time, np.datetime64 | np.timedelta64):
        return None if np.isnat(time) else time
    return None if math.isnan(time) else float(time)
