"""Reading files, beside pandas told all that the reader must find out; and drawing."""

import io
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import shapewatch as sw
from harness import cpu_seconds, random_walk, show
from shapewatch.connectors import read_series

ROWS = 300_000


def _forms(rows: int) -> dict[str, tuple[pd.DataFrame, dict[str, object]]]:
    """Return tables with the options that `to_csv` and `read_csv` share for each."""
    values = random_walk(rows)
    index = pd.date_range("2024-01-11", periods=rows, freq="s", name="time")
    timed = pd.DataFrame({"x": values.round(3)}, index)
    gappy = timed.mask(np.random.default_rng(0).random((rows, 1)) < 0.05)
    wide = timed.assign(**{f"other{n}": values.round(2) for n in range(10)})
    iso = {"date_format": "%Y-%m-%d %H:%M:%S"}
    return {
        "one column, 17 digits": (pd.DataFrame({"x": values}), {}),
        "ISO times": (timed, iso),
        "ISO times, 5% empty": (gappy, iso),
        "ISO times, 12 columns": (wide, iso),
        "ISO times, all quoted": (timed, {**iso, "quoting": 1}),
        "day first, decimal commas": (
            timed,
            {"date_format": "%d.%m.%Y %H:%M:%S", "sep": ";", "decimal": ","},
        ),
        "month first, AM and PM": (timed, {"date_format": "%m/%d/%Y %I:%M:%S %p"}),
    }


def text() -> None:
    """Text files, against pandas.read_csv with exact floats and the format given."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, (table, options) in _forms(ROWS).items():
            timed = table.index.name == "time"
            table.to_csv(path, index=timed, **options)
            given = {"usecols": ["time", "x"], "parse_dates": ["time"]} if timed else {}
            ours = cpu_seconds(lambda: read_series(path, "x"), repeats=2)
            theirs = cpu_seconds(
                lambda: pd.read_csv(path, float_precision="round_trip", **given, **options),  # noqa: B023
                repeats=2,
            )
            show(f"{name}: rows a second", ROWS / ours / 1e6, "M")
            show(f"{name}: against pandas", theirs / ours)


def _child_seconds(*command: str, **options: object) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    subprocess.run([sys.executable, *command], check=True, capture_output=True, **options)
    return used() - before


def pipe() -> None:
    """A full pipe against the same bytes in a file, in CPU time with start-up."""
    script = (
        "import sys, shapewatch.connectors.files as f; sum(1 for _ in f.read_chunks(sys.argv[1]))"
    )
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder, "walk.txt"), random_walk(10 * ROWS), "%.4f")
        from_file = _child_seconds("-c", script, str(path))
        from_pipe = _child_seconds("-c", script, "-", input=path.read_bytes())
    show("3,000,000 lines through a pipe: rows a second", 10 * ROWS / from_pipe / 1e6, "M")
    show("time on a pipe over time on a file", from_pipe / from_file)


def picture() -> None:
    """Drawing and saving matches in 10,000,000 points with times."""
    from shapewatch.connectors.plots import plot

    index = pd.date_range("2024-01-01", periods=10_000_000, freq="s")
    series = pd.Series(random_walk(len(index)), index)
    result = sw.match(series, series.iloc[5000:5128], top=10)
    show("to a PNG", cpu_seconds(lambda: plot(result, series).savefig(io.BytesIO()), 2), "s")


PARTS = [text, pipe, picture]
