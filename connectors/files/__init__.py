"""Reading series from files."""

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from shapewatch.feed import Chunk

if TYPE_CHECKING:
    import pandas as pd


def read_chunks(path: str | os.PathLike[str], column: str | None = None) -> Iterator[Chunk]:
    """Yield a file's points in order."""
    if str(path).endswith(".npy"):
        yield Chunk(np.load(path, mmap_mode="r"))
    else:
        yield Chunk(np.loadtxt(sys.stdin if path == "-" else path, ndmin=1))


def read_series(path: str | os.PathLike[str], column: str | None = None) -> "pd.Series[float]":
    """Return a file's series, as the command line reads it."""
    import pandas as pd

    return pd.Series(np.concatenate([chunk.values for chunk in read_chunks(path, column)]))
