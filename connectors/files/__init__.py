"""Reading a series from the files that loggers and spreadsheets save.

`opening` tells the format. Text then goes through `lines` and `rows`, is studied by `separator`
and `layout`, and becomes points in `points`; `text` drives these steps, and `binary` reads the
other formats. For all of them, `plan` chooses the `columns` and reads their `numbers` and `dates`.
"""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from shapewatch.connectors.files.request import Request, ignore
from shapewatch.feed import Chunk

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["joined", "read_chunks", "read_series"]


def read_series(
    path: str | os.PathLike[str],
    column: str | int | None = None,
    *,
    time_column: str | int | None = None,
    missing: float | str | Iterable[float | str] = (),
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
) -> "pd.Series[float]":
    """Return a file's series, named after its column and indexed by its times if it has any.

    Parameters
    ----------
    path
        Text, perhaps compressed; a workbook; Parquet; or ``.npy``. ``"-"`` is standard input.
    column, time_column
        A name, or a number from 1. ``time_column="none"`` reads no times.
    missing
        Values that mark a missing point, such as -200.
    decimal, date_order
        ``"."`` or ``","``, and ``"dmy"``, ``"mdy"`` or ``"ymd"``, where the file leaves it open.
    sheet
        A workbook's sheet; by default the one with most rows of numbers.

    Cells that cannot be read become NaN, and are counted in a warning.
    """
    import pandas as pd

    names: list[str] = []
    notes: list[str] = []
    values, times = joined(
        read_chunks(
            path,
            column,
            time_column=time_column,
            missing=missing,
            decimal=decimal,
            date_order=date_order,
            sheet=sheet,
            warn=notes.append,
            named=names.append,
        )
    )
    for note in notes:
        warnings.warn(note, stacklevel=2)
    name = names[0] if names and names[0] else None
    return pd.Series(values.astype(np.float64), index=times, name=name, copy=False)


def read_chunks(
    path: str | os.PathLike[str],
    column: str | int | None = None,
    *,
    time_column: str | int | None = None,
    missing: Any = None,
    say: Callable[[str], None] = ignore,
    warn: Callable[[str], None] = warnings.warn,
    **options: Any,
) -> Iterator[Chunk]:
    """Yield a file's points in order, and a pipe's as they arrive.

    The options are those of `read_series`, and the listeners of `Request`.
    """
    from shapewatch.connectors.files.opening import read_source

    source = os.fspath(path)
    title = "standard input" if source == "-" else source
    request = Request(
        column=None if column is None else str(column),
        time_column=None if time_column is None else str(time_column),
        missing=tuple(
            map(str, [missing] if np.isscalar(missing) else () if missing is None else missing)
        ),
        say=lambda message: say(f"{title}: {message}"),
        warn=lambda message: warn(f"{title}: {message}"),
        **options,
    )
    try:
        yield from read_source(source, request)
    except ValueError as error:
        raise ValueError(f"{title}: {error}") from None


def joined(chunks: Iterable[Chunk]) -> Chunk:
    """Return chunks as one. A lone chunk is not copied, so a mapped file stays mapped."""
    parts = list(chunks)
    if len(parts) == 1:
        return parts[0]
    times = [part.times for part in parts if part.times is not None]
    values = np.concatenate([part.values for part in parts])
    return Chunk(values, np.concatenate(times) if times else None)
