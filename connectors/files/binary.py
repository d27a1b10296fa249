"""Files that are not text: NumPy arrays, Parquet tables and workbooks."""

import csv
import io
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from shapewatch.arguments import as_numbers
from shapewatch.connectors.files.columns import Column
from shapewatch.connectors.files.lines import Lines
from shapewatch.connectors.files.plan import Plan
from shapewatch.connectors.files.request import Request, listed, quoted
from shapewatch.connectors.files.text import read_text
from shapewatch.feed import Chunk
from shapewatch.times import as_times

_SAMPLE_ROWS = 1000
_Cells = Callable[[int], NDArray[Any]]


def read_array(array: NDArray[Any], request: Request) -> Iterator[Chunk]:
    """Yield an array's points as a view of it, so that a mapped file stays mapped."""
    if not array.size:
        raise ValueError("found no numbers")
    array = np.atleast_1d(array.squeeze())
    fields = list(array.dtype.names or ())
    if fields and array.ndim == 1:
        yield _typed_table(fields, lambda at: array[fields[at]], request)
    elif array.ndim == 1:
        yield Chunk(as_numbers("the array", array))
    elif array.ndim == 2:
        table = array if array.shape[0] >= array.shape[1] else array.T  # a series is the long way
        yield _typed_table([""] * table.shape[1], lambda at: table[:, at], request)
    else:
        raise ValueError(f"the array has shape {array.shape}; save a series or a table")


def read_parquet(file: IO[bytes], request: Request) -> Iterator[Chunk]:
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise ValueError("reading Parquet needs pyarrow: install shapewatch[parquet]") from None

    table = ParquetFile(file)
    fields = table.schema_arrow.names
    head = next(table.iter_batches(_SAMPLE_ROWS), None)
    if head is None:
        raise ValueError("found no numbers")
    yield _typed_table(
        ["" if name.startswith("__index_level_") else name for name in fields],
        lambda at: table.read([fields[at]]).column(0).to_numpy(),
        request,
        lambda at: head.column(at).to_numpy(zero_copy_only=False),
    )


def _typed_table(
    names: list[str], column: _Cells, request: Request, head: _Cells | None = None
) -> Chunk:
    """Choose columns as for text, but take numbers and times as they are stored.

    `column` gives all the cells at an index, and `head` the first ones, where that is cheaper.
    """
    samples = (_as_text((head or column)(at)[:_SAMPLE_ROWS]) for at in range(len(names)))
    columns = [Column(at, names[at], sample) for at, sample in enumerate(samples)]
    plan = Plan(columns, request, mark=".")
    values = column(plan.signal.index)
    rows = range(1, len(values) + 1)
    if values.dtype.kind not in "biuf":
        cells = _as_text(values)
        values, unreadable = plan.numbers.read(cells, rows)
        if unreadable:
            request.warn(
                f"unreadable cells, taken as missing points: {len(unreadable):,}, the first "
                f"in row {rows[unreadable[0]]:,}: {quoted(cells[unreadable[0]])}"
            )
    stored = [column(each.index) for each in plan.time_columns]
    times = None
    if len(stored) == 1 and stored[0].dtype.kind in "Mm":
        times = as_times(stored[0], len(values))
    elif stored:
        texts = {each.index: _as_text(stored[at]) for at, each in enumerate(plan.time_columns)}
        plan.study_dates(texts.__getitem__, rows)
        if plan.doubt:
            raise plan.doubt
        times = plan.times(plan.time_cells(texts.__getitem__), rows)
    plan.announce()
    return Chunk(values, times)


def _as_text(cells: NDArray[Any]) -> list[str]:
    if cells.dtype.kind == "m":
        cells = cells / np.timedelta64(1, "s")
    if cells.dtype.kind == "b":
        cells = cells.astype(int)
    items = cells.astype(str) if cells.dtype.kind in "MS" else cells
    return ["" if item == "NaT" else str(item) for item in items.tolist()]


def read_workbook(file: IO[bytes], request: Request) -> Iterator[Chunk]:
    """Read a sheet as the text that a spreadsheet would save, with numbers in full."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        names = [name for name in book.sheet_names if request.sheet in (None, name)]
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in names
        }
    except CalamineError as error:
        raise ValueError(f"not a workbook: {error}") from None
    if not sheets:
        others = listed(map(quoted, book.sheet_names))
        raise ValueError(f"there is no sheet {quoted(request.sheet or '')}, only {others}")
    name = max(sheets, key=lambda each: sum(float in map(type, row) for row in sheets[each]))
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(map(_cell_text, row) for row in sheets[name])
    lines = Lines(io.BytesIO(text.getvalue().encode("utf-8-sig")), is_pipe=False)
    where = f" of sheet {quoted(name)}" if len(book.sheet_names) > 1 else ""
    yield from read_text(lines, request, where)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):  # 1.234 could be a thousand and more, which 1.2340 cannot
        text = repr(cell).removesuffix(".0")
        return f"{text}0" if text[-4:-3] == "." and "e" not in text else text
    if hasattr(cell, "total_seconds"):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return " ".join(str(cell).split())
