"""What match and join share: how they describe queries, and keep their rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapewatch.feed import Feed
from shapewatch.kernels.arrays import Floats, Ints, Span
from shapewatch.kernels.protocol.dtw import Queries
from shapewatch.times import unknown_times

ROWS_KEPT = 10_000  # by an operator without `top`, whose stream may be endless

Rows = dict[str, NDArray[Any]]  # columns by name; those named "...time" are absent without times


def band_radius(band: float, lengths: Ints) -> Ints:
    return np.floor(band * lengths + 1e-9).astype(np.int64)


def spacings(lengths: Ints, spacing: int | None) -> Ints:
    return (lengths + 1) // 2 if spacing is None else np.full(len(lengths), spacing)


def make_queries(values: Floats, lengths: Ints, band: float, spacing: int | None) -> Queries:
    """Describe queries that lie end to end in `values`."""
    return Queries(
        values,
        np.concatenate(([0], lengths.cumsum())),
        band_radius(band, lengths),
        spacings(lengths, spacing),
    )


def ranked(values: Floats) -> Floats:
    """Round as `rank_value` does, to 32 significant bits."""
    return ((values.view(np.int64) + (1 << 20)) & -(1 << 21)).view(np.float64)


def provisional_span(feed: Feed, start: int) -> Span:
    """Return a feed's points from `start` on, as if its stream ended here."""
    points = feed.span(start)
    if feed.end == feed.stop:
        return points
    held = np.full(feed.end - max(feed.stop, start), np.nan)
    return Span(np.concatenate((points.values, held)), start)


def take_rows(rows: Rows, which: Any) -> Rows:
    return {name: column[which] for name, column in rows.items()}


def stack_rows(parts: Sequence[Rows]) -> Rows:
    """Put rows one after another. Those from before a stream had times get unknown ones."""
    dtypes = {name: column.dtype for part in parts for name, column in part.items()}
    return {
        name: np.concatenate(
            [
                part[name] if name in part else unknown_times(len(part["distance"]), dtype)
                for part in parts
            ]
        )
        for name, dtype in dtypes.items()
    }
