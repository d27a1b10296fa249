"""Alerts: is something new happening now?"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapewatch.arguments import as_lengths, real, whole
from shapewatch.collective import collective
from shapewatch.events import Event
from shapewatch.kernels.arrays import Flags, Floats, Ints
from shapewatch.kernels.protocol.novelty import Novelty, NoveltySettings
from shapewatch.operators.base import SeriesOperator
from shapewatch.results import Result, why_no_windows

__all__ = ["Alert", "AlertOperator", "Alerts", "Stuck", "alerts"]

HISTORY = 4096
LENGTHS = (32, 64, 128)
MARGIN = 1.6
KEEP = 256

_LEAST_HISTORY, _MOST_HISTORY = 128, 1 << 20
_MOST_LENGTHS = 256
_MOST_MARGINS, _WIDEST_MARGIN = 16, 1e6


@dataclass(frozen=True, kw_only=True)
class Alert(Event):
    """The window `start:end` stood out, as the point at `at` showed. `time` is that point's."""

    event: str = field(default="alert", init=False)
    at: int
    start: int
    end: int
    score: float  # the window's distance to its nearest earlier neighbour; normalised for a shape
    cause: str  # what stood out: "shape", "raw", "high", "low" or "rough"
    spans_gap: bool = False  # whether the window holds a gap in the times


@dataclass(frozen=True, kw_only=True)
class Stuck(Event):
    """A sensor that used to vary has read `value` from `start` to `at`."""

    event: str = field(default="stuck", init=False)
    at: int
    start: int
    value: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Alerts(Result):
    """Alerts in order, with the fields of `Alert`. Windows are counted at the shortest length."""

    COLUMNS = ("at", "start", "end", "score", "cause", "time", "spans_gap")

    at: Ints
    start: Ints
    end: Ints
    score: Floats
    cause: NDArray[np.str_]
    spans_gap: Flags | None  # None without times
    by_margin: dict[float, int]  # alerts in the whole stream, at `margin` and `other_margins`


class AlertOperator(SeriesOperator[Alerts]):
    """Emits `alert` and `stuck` events; see `alerts` for the options.

    `result()` holds the last `keep` alerts, or all if that is None.
    """

    kind = "alerts"

    def __init__(
        self,
        *,
        history: int = HISTORY,
        lengths: int | Iterable[int] | None = None,
        margin: float | None = None,
        other_margins: Iterable[float] = (),
        keep: int | None = KEEP,
        fill: int = 0,
        batch: int = 64,
        device: str = "auto",
        threads: int | None = None,
        comm: Any = None,
    ) -> None:
        history = whole("history", history, _LEAST_HISTORY, _MOST_HISTORY)
        lengths = _fitting_lengths(lengths, history)
        margin = MARGIN if margin is None else real("margin", margin, 1, _WIDEST_MARGIN)
        others = _as_margins(other_margins)
        keep = None if keep is None else whole("keep", keep)
        options = {"history": history, "lengths": lengths, "margin": margin}
        options |= {"other_margins": others, "keep": keep}
        super().__init__(options, fill=fill, batch=batch, device=device, threads=threads, comm=comm)
        self._settings = NoveltySettings(history, tuple(lengths), (margin, *others))
        self._scan = self._backend.novelty_scan(self._settings)
        self._alerts: deque[Alert] = deque(maxlen=keep)

    def _advance(self) -> None:
        feed = self._feed
        points = feed.span()
        for found in self._scan.advance(points):
            at = feed.arrival(found.end - 1)
            if isinstance(found, Novelty):
                gaps = feed.clock.gaps.keys() if feed.clock else set()
                spans_gap = not gaps.isdisjoint(range(found.start + 1, found.end))
                alert = Alert(at=at, time=feed.time(at), spans_gap=spans_gap, **found._asdict())
                self._alerts.append(alert)
                self._emit(at, alert)
            else:
                self._emit(
                    at, Stuck(at=at, time=feed.time(at), start=found.start, value=found.value)
                )
        feed.release(points.stop - self._settings.history)

    def _result(self) -> Alerts:
        def column(name: str, dtype: Any) -> Any:
            return np.array([getattr(alert, name) for alert in self._alerts], dtype)

        clock = self._feed.clock
        windows = max(self._feed.end - self._settings.lengths[0] + 1, 0)
        missing = windows - self._scan.whole_windows()
        counts = zip(self._settings.margins, self._scan.alert_counts(), strict=True)
        return Alerts(
            at=column("at", np.int64),
            start=column("start", np.int64),
            end=column("end", np.int64),
            score=column("score", np.float64),
            cause=column("cause", "U5"),
            time=column("time", clock.ring.dtype) if clock else None,
            spans_gap=column("spans_gap", np.bool_) if clock else None,
            by_margin=dict(sorted(counts)),
            windows=windows,
            missing=missing,
            reason="" if self._alerts else why_no_windows(windows, missing, 0) or self._why_none(),
            **self._feed.counts(),
        )

    def _why_none(self) -> str:
        warmup = self._scan.warmup()
        if self._feed.end < warmup:
            return f"still learning: every length is watched from point {warmup:,} on"
        return "nothing stood out from this signal's own past"

    def _own_state(self) -> dict[str, Any]:
        return {"scan": self._scan.state(), "alerts": [alert.to_dict() for alert in self._alerts]}

    def _restore_own(self, state: dict[str, Any]) -> None:
        self._scan.restore(state["scan"])
        alerts: Any = map(Event.from_dict, state["alerts"])
        self._alerts.extend(alerts)


def _fitting_lengths(lengths: int | Iterable[int] | None, history: int) -> list[int]:
    if lengths is None:
        return [length for length in LENGTHS if 4 * length <= history]
    listed = as_lengths(lengths, least=4)
    if len(listed) > _MOST_LENGTHS:
        raise ValueError(f"lengths must hold at most {_MOST_LENGTHS}; a few far apart do best")
    if 4 * listed[-1] > history:
        raise ValueError(
            f"lengths must be at most a quarter of history ({history:,}), not {listed[-1]:,}"
        )
    return listed


def _as_margins(margins: Iterable[float]) -> list[float]:
    if not isinstance(margins, Iterable):
        raise TypeError(f"other_margins must be a list of numbers, not {margins!r}")
    checked = [real("other_margins", margin, 1, _WIDEST_MARGIN) for margin in margins]
    if len(checked) > _MOST_MARGINS:
        raise ValueError(f"other_margins must hold at most {_MOST_MARGINS} margins")
    return checked


@collective
def alerts(
    series: Any,
    *,
    history: int = HISTORY,
    lengths: int | Iterable[int] | None = None,
    margin: float | None = None,
    other_margins: Iterable[float] = (),
    fill: int = 0,
    device: str = "auto",
    threads: int | None = None,
    comm: Any = None,
) -> Alerts:
    """Find where a series did something new, judging each point by the points before it alone.

    Parameters
    ----------
    history : int
        How many points back a window's nearest neighbour is sought.
    lengths : int, range or list
        Window lengths; by default 32, 64 and 128.
    margin : float
        How far a score must stand out from the series' own past, from 1 up; by default 1.6.
    other_margins : list of float
        Margins whose alerts are only counted, in `by_margin`.
    fill : int
        Interpolate runs of up to this many missing points.
    """
    return AlertOperator(
        history=history,
        lengths=lengths,
        margin=margin,
        other_margins=other_margins,
        keep=None,
        fill=fill,
        device=device,
        threads=threads,
        comm=comm,
    )._run(series)
